//! Decides who answers what a server asks in the middle of a call.
//!
//! Elicitation goes to the client that made the call if it can take it, and otherwise to a
//! person. Anything else goes to that client or nowhere.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::time::timeout_at;

use super::approvals::{Elicitation, UNWATCHED_WAIT};
use super::{Answer, Caller, Entry, Form, Toolbox};
use crate::json::{Object, Raw};
use crate::mcp::message::{METHOD_NOT_FOUND, Outcome};
use crate::mcp::{Asker, ClientTraits, Question, RpcError};

pub struct Switchboard<'a> {
    pub toolbox: &'a Toolbox,
    pub entry: &'a Arc<Entry>,
    pub caller: &'a Arc<Caller>,
    pub client: Option<&'a dyn Asker>,
    /// For a caller that is no MCP client.
    pub no_traits: ClientTraits,
}

impl Asker for Switchboard<'_> {
    fn traits(&self) -> &ClientTraits {
        self.client.map_or(&self.no_traits, Asker::traits)
    }

    fn note(&self, method: &str, params: Object) {
        self.client.into_iter().for_each(|client| client.note(method, params.clone()));
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Outcome> {
        match self.client.filter(|client| client.traits().can_answer(&question)) {
            Some(client) => client.ask(question),
            None if question.method == Question::ELICITATION => {
                Box::pin(async move { Ok(self.ask_a_person(&question).await) })
            }
            None => Box::pin(async {
                Err(RpcError::new(
                    METHOD_NOT_FOUND,
                    "The caller cannot answer this kind of request.",
                ))
            }),
        }
    }
}

impl Switchboard<'_> {
    async fn ask_a_person(&self, Question { params, .. }: &Question) -> Raw {
        let schema = params.get("requestedSchema").cloned();
        let elicitation = Elicitation {
            message: params.read("message").unwrap_or_default(),
            schema: schema.clone(),
            url: params.read("url"),
        };
        Raw::of(&match (self.answer_to(elicitation).await, schema) {
            (None, _) => json!({"action": "cancel"}),
            (Some((Answer::Deny, _)), _) => json!({"action": "decline"}),
            (Some(_), None) => json!({"action": "accept"}),
            (Some((_, content)), Some(schema)) => {
                json!({"action": "accept", "content": with_defaults(content, &schema.parse().unwrap_or_default())})
            }
        })
    }

    /// `None` if nobody gives one in time.
    async fn answer_to(&self, elicitation: Elicitation) -> Option<(Answer, Form)> {
        let Self { toolbox, entry, caller, .. } = self;
        let mut question =
            toolbox.approvals.ask(entry, &Raw::EMPTY_OBJECT, caller, Some(elicitation), None)?;
        tracing::info!(
            server = entry.server.name,
            "a server has a question; answer it with `toolmux approve`"
        );
        let longest = toolbox.catalog().config.settings.permissions.timeout_secs.duration();
        let asked_at = question.asked_at;
        let mut answer =
            timeout_at(asked_at + longest.min(UNWATCHED_WAIT), &mut question.answer).await;
        if answer.is_err() && question.is_watched() {
            answer = timeout_at(asked_at + longest, &mut question.answer).await;
        }
        answer.ok()?.ok()
    }
}

fn with_defaults(mut content: Form, schema: &Value) -> Form {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if let Some(default) = field.get("default") {
            content.entry(name).or_insert_with(|| default.clone());
        }
    }
    content
}
