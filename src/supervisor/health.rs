//! Notices a server that is running but no longer answers.
//!
//! Invariant: any message counts as an answer, and a server that may be busy with a call that
//! somebody still wants is never judged.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::mcp::Session;

const INTERVAL: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(10);

/// Resolves once the server has stopped answering.
pub async fn until_silent(session: &Session, call_timeout: Duration) {
    let (peer, patience) = (session.peer(), PATIENCE.min(call_timeout));
    loop {
        // Some servers live on after a cancellation but read nothing more.
        let suspect = tokio::select! {
            () = peer.call_abandoned() => true,
            () = sleep(INTERVAL) => false,
        };
        if !suspect && (peer.has_calls() || timeout(patience, session.ping()).await.is_ok()) {
            continue;
        }
        // A single-threaded server answers nothing while it works, so its work comes first.
        let asked = peer.mark();
        let mut probes = None;
        let silence = async {
            while peer.has_calls() && !suspect {
                peer.calls_ended(peer.mark()).await;
            }
            peer.calls_ended(asked).await;
            // Both, because some healthy servers ignore `ping`.
            probes = Some((session.ping(), session.list_page(None)));
            sleep(patience).await;
        };
        tokio::select! {
            () = peer.heard_since(asked) => {}
            () = silence => return,
        }
    }
}
