//! Puts waiting calls to the person at the terminal that runs `serve`.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::cli::prompt::Terminal;
use crate::daemon::Daemon;
use crate::toolbox::Approvals;

/// Nothing announces that a job has come to the foreground.
const FOREGROUND_CHECK: Duration = Duration::from_secs(1);

pub async fn ask_for_approvals(daemon: Arc<Daemon>) {
    let Some(terminal) = Terminal::open() else { return };
    loop {
        if terminal.is_in_foreground() {
            attend(&terminal, &daemon.toolbox.approvals).await;
        }
        sleep(FOREGROUND_CHECK).await;
    }
}

/// Counts as watching until the terminal cannot be read.
async fn attend(terminal: &Terminal, approvals: &Approvals) -> Option<()> {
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
