//! The server's side of the stdio transport: a task for each message, and one writer.

use std::{collections::HashMap, time::Duration};

use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

use crate::json::{Raw, Writer, utf8};
use crate::mcp::MAX_MESSAGE_BYTES;
use crate::mcp::message::{self, INVALID_REQUEST, Message, PARSE_ERROR};
use crate::mcp::{Line, Lines, RpcError};

const MOST_AT_ONCE: usize = 1000;
/// For `echo … | toolmux mcp`, whose input ends before the answer has come.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

pub type Output = mpsc::Sender<Message>;

/// Until standard input closes. A task whose request is cancelled is dropped.
pub async fn serve<F>(mut handle: impl FnMut(Message, Output) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let (output, said) = mpsc::channel(64);
    let writer = tokio::spawn(write(said));
    let mut lines = Lines::new(tokio::io::stdin(), MAX_MESSAGE_BYTES);
    let (mut tasks, mut requests) = (JoinSet::new(), HashMap::<String, (Raw, AbortHandle)>::new());
    while let Some(line) = lines.next().await {
        let refuse = |id, code, why: &str| {
            output.send(Message::Reply { id, outcome: Err(RpcError::new(code, why)) })
        };
        let Line::Whole(line) = line else {
            let _ = refuse(Raw::NULL, INVALID_REQUEST, "The message is over 64 MiB.").await;
            continue;
        };
        let line = utf8(line);
        let messages = message::parse(&line);
        if messages.is_empty() && !line.trim().is_empty() {
            let _ = refuse(Raw::NULL, PARSE_ERROR, "The line is not a JSON-RPC message.").await;
        }
        for message in messages {
            while tasks.try_join_next().is_some() {}
            requests.retain(|_, (_, task)| !task.is_finished());
            match &message {
                Message::Request { id, .. } if requests.len() >= MOST_AT_ONCE => {
                    let _ = refuse(id.clone(), INVALID_REQUEST, "Too many requests at once.").await;
                }
                Message::Request { id, .. } => {
                    let id = id.clone();
                    requests.insert(
                        id.as_str().into(),
                        (id, tasks.spawn(handle(message, output.clone()))),
                    );
                }
                Message::Notification { method, params } if method == "notifications/cancelled" => {
                    let cancelled =
                        params.get("requestId").and_then(|id| requests.get(id.as_str()));
                    cancelled.into_iter().for_each(|(_, task)| task.abort());
                }
                _ => drop(tasks.spawn(handle(message, output.clone()))),
            }
        }
    }
    let _ = timeout(LAST_ANSWERS, async { while tasks.join_next().await.is_some() {} }).await;
    requests.retain(|_, (_, task)| !task.is_finished());
    tasks.shutdown().await;
    let farewell = async move {
        for (id, _) in requests.into_values() {
            let error = RpcError::new(
                INVALID_REQUEST,
                "Standard input closed, which cancelled this request.",
            );
            let _ = output.send(Message::Reply { id, outcome: Err(error) }).await;
        }
        drop(output);
        writer.await
    };
    let _ = timeout(LAST_ANSWERS, farewell).await;
}

async fn write(mut said: mpsc::Receiver<Message>) -> std::io::Result<()> {
    let mut stdout = BufWriter::new(tokio::io::stdout());
    while let Some(message) = said.recv().await {
        let mut line = Writer::build(|out| message.write(out));
        line.framing("\n");
        stdout.write_all(&line.into_bytes()).await?;
        stdout.flush().await?;
    }
    Ok(())
}
