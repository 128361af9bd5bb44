//! Notices a server that is running but no longer answers.
//!
//! Invariant: any reply to a later request means alive, and a server that may be busy with a call
//! that somebody still wants is never judged.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::json::Object;
use crate::mcp::Session;

const INTERVAL: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(10);

/// Resolves once the server has stopped answering.
pub async fn until_silent(session: &Session, call_timeout: Duration) {
    let (peer, patience) = (session.peer(), PATIENCE.min(call_timeout));
    loop {
        // Some servers live on after a cancellation but read nothing more.
        let is_suspect = timeout(INTERVAL, peer.call_abandoned()).await.is_ok();
        if !is_suspect && (peer.has_calls() || timeout(patience, session.ping()).await.is_ok()) {
            continue;
        }
        let since = peer.mark();
        let silence = async {
            // A single-threaded server answers nothing while it works, so its work comes first.
            peer.calls_ended(since).await;
            // Both, because some healthy servers ignore `ping`.
            let _probes = (session.ping(), session.request("tools/list", Object::default()));
            sleep(patience).await;
        };
        tokio::select! {
            () = peer.answered_since(since) => {}
            () = silence => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, duplex};
    use tokio::time::Instant;

    use super::*;

    use crate::mcp::{Asker, ClientTraits, Opening, Peer, Question, Work, message::Outcome, stdio};

    #[derive(Default)]
    struct Nobody(ClientTraits);

    impl Asker for Nobody {
        fn traits(&self) -> &ClientTraits {
            &self.0
        }

        fn note(&self, _: &str, _: Object) {}

        fn ask(&self, _: Question) -> futures_util::future::BoxFuture<'_, Outcome> {
            Box::pin(std::future::pending())
        }
    }

    const HOUR: Duration = Duration::from_secs(3600);

    /// A session with a server that refuses these methods, and is silent on all others.
    async fn answering(methods: &'static [&str]) -> Session {
        let (peer, (ours, theirs)) = (Arc::new(Peer::default()), duplex(1 << 16));
        let ((output, input), (requests, mut replies)) =
            (tokio::io::split(ours), tokio::io::split(theirs));
        let pipes = peer.clone();
        tokio::spawn(async move {
            let secrets = Default::default();
            tokio::join!(
                stdio::read(&pipes, output, &secrets, |_| {}),
                stdio::write(&pipes, input, &secrets)
            )
        });
        tokio::spawn(async move {
            let mut lines = BufReader::new(requests).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                let request: serde_json::Value = serde_json::from_str(&line).unwrap();
                let mut reply = json!({"jsonrpc": "2.0", "id": request["id"]});
                match request["method"].as_str().unwrap() {
                    "initialize" => reply["result"] = json!({}),
                    method if methods.contains(&method) => reply["error"] = json!({"code": -32601}),
                    _ => continue,
                }
                replies.write_all(format!("{reply}\n").as_bytes()).await.unwrap();
            }
        });
        Session::open(&peer, Opening::LEGACY).await.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_answers_either_probe_is_kept_even_if_it_refuses() {
        for methods in [&["ping"], &["tools/list"]] {
            assert!(timeout(HOUR, until_silent(&answering(methods).await, HOUR)).await.is_err());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_frozen_server_is_noticed_within_a_minute() {
        let (session, started) = (answering(&[]).await, Instant::now());

        until_silent(&session, HOUR).await;

        assert_eq!(started.elapsed(), INTERVAL + 2 * PATIENCE);
    }

    fn call() -> Work {
        Work { method: "tools/call", params: Object::default(), headers: Vec::new() }
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_is_not_probed_while_it_has_a_call() {
        let session = answering(&["ping", "tools/list"]).await;
        let (call, nobody, before) = (call(), Nobody::default(), session.peer().mark());

        tokio::select! {
            _ = timeout(HOUR, session.work(&call, &nobody)) => {}
            () = until_silent(&session, HOUR) => panic!("it was judged"),
            () = session.peer().answered_since(before) => panic!("it was probed"),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_is_not_judged_while_it_has_a_call() {
        let session = answering(&[]).await;
        let (call, nobody) = (call(), Nobody::default());
        let mut silent = std::pin::pin!(until_silent(&session, HOUR));

        tokio::select! {
            _ = timeout(HOUR, session.work(&call, &nobody)) => {}
            () = &mut silent => panic!("it was judged during the call"),
        }

        assert!(timeout(2 * PATIENCE, silent).await.is_ok());
    }
}
