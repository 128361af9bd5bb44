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

/// The tasks that work on the client's messages.
struct Work {
    tasks: JoinSet<()>,
    /// By the text of their ids.
    requests: HashMap<String, (Raw, AbortHandle)>,
    output: Output,
}

/// Until standard input closes. A task whose request is cancelled is dropped.
pub async fn serve<F>(mut handle: impl FnMut(Message, Output) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let (output, said) = mpsc::channel(64);
    let writer = tokio::spawn(write(said));
    let mut work = Work { tasks: JoinSet::new(), requests: HashMap::new(), output };
    let mut lines = Lines::new(tokio::io::stdin(), MAX_MESSAGE_BYTES);
    while let Some(line) = lines.next().await {
        match messages_in(line) {
            Ok(messages) => {
                for message in messages {
                    work.take(message, &mut handle).await;
                }
            }
            Err(error) => refuse(&work.output, Raw::NULL, error).await,
        }
    }
    let unanswered = work.wind_up().await;
    let farewell = async move {
        for id in unanswered {
            let why = "Standard input closed, which cancelled this request.";
            refuse(&work.output, id, RpcError::new(INVALID_REQUEST, why)).await;
        }
        drop(work);
        writer.await
    };
    let _ = timeout(LAST_ANSWERS, farewell).await;
}

impl Work {
    async fn take<F>(&mut self, message: Message, handle: impl FnOnce(Message, Output) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.forget_finished();
        match &message {
            Message::Request { id, .. } if self.requests.len() >= MOST_AT_ONCE => {
                let error = RpcError::new(INVALID_REQUEST, "Too many requests at once.");
                refuse(&self.output, id.clone(), error).await;
            }
            Message::Request { id, .. } => {
                let id = id.clone();
                let task = self.tasks.spawn(handle(message, self.output.clone()));
                self.requests.insert(id.as_str().into(), (id, task));
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let id = params.get("requestId").map_or("", Raw::as_str);
                if let Some((_, task)) = self.requests.get(id) {
                    task.abort();
                }
            }
            _ => drop(self.tasks.spawn(handle(message, self.output.clone()))),
        }
    }

    /// Ends every task, after a short wait, and gives the ids of the requests that this cut off.
    async fn wind_up(&mut self) -> Vec<Raw> {
        let _ =
            timeout(LAST_ANSWERS, async { while self.tasks.join_next().await.is_some() {} }).await;
        self.forget_finished();
        self.tasks.shutdown().await;
        self.requests.drain().map(|(_, (id, _))| id).collect()
    }

    fn forget_finished(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        self.requests.retain(|_, (_, task)| !task.is_finished());
    }
}

fn messages_in(line: Line) -> Result<Vec<Message>, RpcError> {
    let Line::Whole(line) = line else {
        return Err(RpcError::new(INVALID_REQUEST, "The message is over 64 MiB."));
    };
    let line = utf8(line);
    let messages = message::parse(&line);
    if messages.is_empty() && !line.trim().is_empty() {
        return Err(RpcError::new(PARSE_ERROR, "The line is not a JSON-RPC message."));
    }
    Ok(messages)
}

pub async fn refuse(output: &Output, id: Raw, error: RpcError) {
    let _ = output.send(Message::Reply { id, outcome: Err(error) }).await;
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
