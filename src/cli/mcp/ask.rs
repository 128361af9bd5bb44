//! `toolmux mcp --ask`: the whole tool loop as one tool.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::settings::Settings;
use super::stdio;
use super::turn::{Progress, Turn};
use crate::config::{Paths, random_token};
use crate::json::{Object, Raw};
use crate::mcp::message::{INVALID_PARAMS, Message, Outcome};
use crate::mcp::{LEGACY, MODERN, RpcError, serving};
use crate::sync::lock;
use crate::wording::excerpt;

const TOOL: &str = "ask_toolmux";
const CAPABILITIES: Raw = Raw::literal(r#"{"tools":{}}"#);
const MOST_THREADS: usize = 1000;
/// A person at the daemon's terminal, or a script, often answers at once.
const WAIT_FOR_APPROVAL: Duration = Duration::from_secs(1);

struct Agent {
    settings: Arc<Settings>,
    /// The least recently used comes first.
    threads: Mutex<IndexMap<String, SharedThread>>,
}

/// Locked for as long as a question is being answered.
type SharedThread = Arc<tokio::sync::Mutex<Thread>>;

struct Thread {
    messages: Vec<Value>,
    waiting: Option<Turn>,
}

pub async fn run(paths: &Paths) -> Result<()> {
    let settings = Arc::new(Settings::from_environment(paths).await?);
    let agent = Arc::new(Agent { settings, threads: Mutex::default() });
    stdio::serve(|message, output| {
        let agent = agent.clone();
        async move {
            if let Message::Request { id, method, params } = message {
                let outcome = agent.answer(&method, &params).await;
                let _ = output.send(Message::Reply { id, outcome }).await;
            }
        }
    })
    .await;
    Ok(())
}

impl Agent {
    async fn answer(&self, method: &str, params: &Object) -> Outcome {
        let is_modern = serving::is_modern(params, None)?;
        match (method, is_modern) {
            ("server/discover", true) => Ok(serving::discovery(CAPABILITIES, None)),
            ("initialize", false) => {
                Ok(serving::welcome(serving::agreed_revision(params), CAPABILITIES, None))
            }
            ("ping", false) => Ok(Raw::EMPTY_OBJECT),
            ("tools/list", _) => Ok(serving::list(
                "tools",
                &[description()],
                if is_modern { MODERN } else { LEGACY[0] },
            )),
            ("tools/call", _) if params.read("name") == Some(TOOL) => {
                let asked = self.ask(&params.object("arguments").unwrap_or_default()).await;
                Ok(asked.unwrap_or_else(|why| serving::text_result(&why, None, true)))
            }
            ("tools/call", _) => {
                Err(RpcError::new(INVALID_PARAMS, format!("The only tool is {TOOL}.")))
            }
            _ => Err(RpcError::no_such_method()),
        }
    }

    async fn ask(&self, arguments: &Object) -> Result<Raw, String> {
        let question = arguments.read::<String>("question").filter(|text| !text.trim().is_empty());
        let question = question.ok_or("`question` has to be some text.")?;
        let (id, thread) = self.thread(arguments.get("conversationId"))?;
        let mut thread = thread
            .try_lock()
            .map_err(|_| "This conversation is still busy with another question.")?;
        let mut turn = thread.waiting.take().unwrap_or_else(|| {
            Turn::start(self.settings.clone(), &id, &thread.messages, &question)
        });
        let progress = self.follow(&mut turn).await?;
        let text = match (&progress.end, &progress.waiting) {
            (Some(end), _) => {
                end.clone()?;
                thread.messages.extend([
                    turn.question,
                    json!({"role": "assistant", "content": progress.text}),
                ]);
                progress.text.clone()
            }
            (None, notice) => {
                thread.waiting = Some(turn);
                format!(
                    "toolmux is {}. Once the owner has answered, call {TOOL} again with the conversationId {id} to get the answer to this question.",
                    notice.as_deref().unwrap_or_default()
                )
            }
        };
        Ok(serving::text_result(&text, Some(structured(&id, &progress)), false))
    }

    /// Until the turn ends, or has been waiting for approval for a moment.
    async fn follow(&self, Turn { progress, .. }: &mut Turn) -> Result<Progress, String> {
        let deadline = Instant::now() + self.settings.timeout;
        loop {
            let stopped = progress.wait_for(|now| now.end.is_some() || now.waiting.is_some());
            if timeout_at(deadline, stopped).await.is_err() {
                return Err(format!(
                    "No answer came within {} ms (TOOLMUX_TIMEOUT_MS), so the question was stopped. Tools may have run.",
                    self.settings.timeout.as_millis()
                ));
            }
            let moved = progress.wait_for(|now| now.end.is_some() || now.waiting.is_none());
            let _ = timeout_at(deadline.min(Instant::now() + WAIT_FOR_APPROVAL), moved).await;
            let now = progress.borrow();
            if now.end.is_some() || now.waiting.is_some() {
                return Ok(now.clone());
            }
        }
    }

    fn thread(&self, id: Option<&Raw>) -> Result<(String, SharedThread), String> {
        let mut threads = lock(&self.threads);
        let id = id.map(|id| id.parse().unwrap_or_else(|_| id.as_str().to_owned()));
        let (id, thread) = match id.filter(|id: &String| !id.is_empty()) {
            Some(id) => threads.shift_remove_entry(&id).ok_or_else(|| {
                format!(
                    "There is no conversation `{}`. Leave conversationId out to start one.",
                    excerpt(&id, 100)
                )
            })?,
            None => {
                let prompt = self.settings.system_prompt.iter();
                let messages =
                    prompt.map(|text| json!({"role": "system", "content": text})).collect();
                (random_token(), Arc::new(Thread { messages, waiting: None }.into()))
            }
        };
        if threads.len() >= MOST_THREADS {
            threads.shift_remove_index(0);
        }
        threads.insert(id.clone(), Arc::clone(&thread));
        Ok((id, thread))
    }
}

/// As the `outputSchema` of [`description`] has it.
fn structured(conversation: &str, progress: &Progress) -> Raw {
    let [input, output, total] = ["prompt_tokens", "completion_tokens", "total_tokens"]
        .map(|key| progress.usage[key].as_u64().unwrap_or(0));
    Raw::of(&json!({
        "conversationId": conversation,
        "messageId": progress.id,
        "tokenUsage": {"input": input, "output": output, "total": total},
        "turnState": if progress.waiting.is_some() { "awaiting_approval" } else { "idle" },
    }))
}

fn description() -> Raw {
    let count = json!({"type": "integer"});
    Raw::of(&json!({
        "name": TOOL,
        "description": "Asks toolmux, an agent that has the user's own tools, and returns its answer. \
            For a follow-up, pass the conversationId of an earlier answer. After the turnState awaiting_approval, \
            the next call in that conversation only resumes the question that waits, whatever it asks.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "question": {"type": "string", "description": "What to ask, or to have done."},
                "conversationId": {"type": "string", "description": "Leave it out to start a conversation."},
            },
            "required": ["question"],
        },
        "outputSchema": {
            "type": "object",
            "properties": {
                "conversationId": {"type": "string"},
                "messageId": {"type": "string"},
                "tokenUsage": {"type": "object", "properties": {"input": count, "output": count, "total": count}},
                "turnState": {"type": "string", "enum": ["idle", "awaiting_approval"]},
            },
            "required": ["conversationId", "messageId", "tokenUsage", "turnState"],
        },
    }))
}
