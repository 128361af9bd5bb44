//! Puts waiting calls, and a project's untrusted servers, to the person at the terminal that runs `serve`.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::cli::prompt::Terminal;
use crate::cli::trust;
use crate::daemon::{Daemon, Reload};
use crate::toolbox::{Selection, Toolbox};

/// Nothing announces that a job has come to the foreground.
const FOREGROUND_CHECK: Duration = Duration::from_secs(1);

pub async fn attend(daemon: Arc<Daemon>) {
    let Some(terminal) = Terminal::open() else { return };
    let config = daemon.snapshot().config.clone();
    if !config.sources.untrusted.is_empty() {
        // Or the lines that servers log as they start would bury the question.
        daemon.toolbox.settled_catalog(&Selection::ALL).await;
        sleep(Duration::from_millis(200)).await;
    }
    for file in &config.sources.untrusted {
        match trust::offer(&config.paths, file, Some(&terminal)).await {
            Ok(true) => drop(daemon.reload(Reload::Asked).await),
            Ok(false) => {}
            Err(error) => tracing::warn!("{error:#}"),
        }
    }
    loop {
        if terminal.is_in_foreground() {
            ask_for_approvals(&terminal, &daemon.toolbox).await;
        }
        sleep(FOREGROUND_CHECK).await;
    }
}

/// Counts as watching until the terminal cannot be read.
async fn ask_for_approvals(terminal: &Terminal, toolbox: &Toolbox) -> Option<()> {
    let approvals = &toolbox.approvals;
    let mut changes = approvals.watch();
    loop {
        let Some(approval) = approvals.waiting().into_iter().next() else {
            changes.changed().await.ok()?;
            continue;
        };
        let (answer, form) = tokio::select! {
            answer = terminal.ask(&approval) => answer?,
            _ = changes.wait_for(|()| !approvals.is_waiting(&approval.id)) => {
                terminal.say_settled();
                continue;
            }
        };
        if let Err(error) = toolbox.answer(&approval.id, answer, form).await {
            tracing::error!("allowed this call only: {error}");
        }
    }
}
