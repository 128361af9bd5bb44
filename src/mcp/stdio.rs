//! Carries a [`Peer`]'s messages over a pair of pipes, one message to a line.

use bytes::Buf;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::{Line, Lines, MAX_MESSAGE_BYTES, McpError, Peer, message};
use crate::config::Secrets;
use crate::json::utf8;
use crate::wording::{excerpt, visible};

const LOGGED_BYTES: usize = 4096;

/// Reads until the server closes its output. Lines that are not messages go to `on_stray`.
pub async fn read(
    peer: &Peer,
    output: impl AsyncRead + Unpin,
    secrets: &Secrets,
    on_stray: impl Fn(&str),
) {
    let mut lines = Lines::new(output, MAX_MESSAGE_BYTES);
    while let Some(line) = lines.next().await {
        // A flood of short lines must not keep the thread from serving.
        tokio::task::consume_budget().await;
        let (start, end, fault) = match line {
            Line::Whole(line) => {
                let line = utf8(line);
                log_traffic("received", line.as_bytes(), secrets);
                let messages = message::parse(&line);
                if !messages.is_empty() || line.is_empty() {
                    messages.into_iter().for_each(|message| peer.receive(message, None));
                    continue;
                }
                (line.clone(), line, "is not valid JSON".to_owned())
            }
            Line::TooLong { start, end } => (
                utf8(start),
                utf8(end),
                format!("is over the limit of {} MiB", MAX_MESSAGE_BYTES >> 20),
            ),
        };
        match message::intended_id(&start, &end) {
            Some(id) => peer.fail(id, McpError::Unusable(format!("sent a reply that {fault}"))),
            None => on_stray(&start),
        }
    }
}

/// Writes until the server closes its input.
pub async fn write(peer: &Peer, mut input: impl AsyncWrite + Unpin, secrets: &Secrets) {
    loop {
        let outgoing = peer.outgoing().await;
        let batch =
            outgoing.iter().flat_map(|message| message.line.pieces()).collect::<Vec<_>>().concat();
        if tracing::enabled!(tracing::Level::DEBUG) {
            let lines = batch.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
            lines.for_each(|line| log_traffic("sent", line, secrets));
        }
        let mut rest = batch.as_slice();
        while rest.has_remaining() {
            match input.write_buf(&mut rest).await {
                Ok(written @ 1..) => peer.wrote(written),
                _ => return,
            }
        }
    }
}

fn log_traffic(direction: &str, line: &[u8], secrets: &Secrets) {
    tracing::debug!(
        "{direction} {}",
        visible(excerpt(&secrets.mask(&String::from_utf8_lossy(line)), LOGGED_BYTES))
    );
}
