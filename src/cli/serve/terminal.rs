//! Puts waiting calls, and a project's untrusted servers, to the person at the terminal that runs `serve`.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::cli::prompt::Terminal;
use crate::cli::trust;
use crate::daemon::{Daemon, Reload};
use crate::toolbox::Approvals;

/// Nothing announces that a job has come to the foreground.
const FOREGROUND_CHECK: Duration = Duration::from_secs(1);

pub async fn attend(daemon: Arc<Daemon>) {
    let Some(terminal) = Terminal::open() else { return };
    let config = daemon.snapshot().config.clone();
    for file in &config.sources.untrusted {
        match trust::offer(&config.paths, file, Some(&terminal)).await {
            Ok(true) => drop(daemon.reload(Reload::Asked).await),
            Ok(false) => {}
            Err(error) => tracing::warn!("{error:#}"),
        }
    }
    loop {
        if terminal.is_in_foreground() {
            ask_for_approvals(&terminal, &daemon.toolbox.approvals).await;
        }
        sleep(FOREGROUND_CHECK).await;
    }
}

/// Counts as watching until the terminal cannot be read.
async fn ask_for_approvals(terminal: &Terminal, approvals: &Approvals) -> Option<()> {
    let mut changes = approvals.watch();
    loop {
        let Some(approval) = approvals.waiting().into_iter().next() else {
            changes.changed().await.ok()?;
            continue;
        };
        tokio::select! {
            answer = terminal.ask(&approval) => drop(approvals.answer(&approval.id, answer?)),
            _ = changes.wait_for(|()| !approvals.is_waiting(&approval.id)) => terminal.say_settled(),
        }
    }
}
