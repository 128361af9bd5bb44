//! How much a model can read: from its entry, from its server, or from a refusal.

use std::{sync::Mutex, time::Duration};

use http::Method;
use indexmap::IndexMap;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{Fault, Route, models::answers_to};
use crate::json::Rope;
use crate::net::Via;
use crate::provider::ContextSource;
use crate::sync::lock;

const MOST_MODELS: usize = 256;
/// A local server can be started again with another size.
const TRUSTED_FOR: Duration = Duration::from_secs(60);
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const MOST_REPLY_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub struct Context {
    pub tokens: usize,
    /// Whether a longer prompt might be cut without a word, and so must not be sent.
    pub is_binding: bool,
}

#[derive(Default)]
pub struct Contexts(Mutex<IndexMap<String, (Option<usize>, Instant)>>);

impl Route {
    pub async fn context(&self, via: &Via) -> Option<Context> {
        let quirks = self.quirks();
        if let Some(tokens) = self.upstream.entry.context_tokens {
            let is_binding = quirks.cuts_prompts || !self.is_recognised();
            return Some(Context { tokens: tokens.get() as usize, is_binding });
        }
        let known = lock(&self.upstream.contexts.0).get(&self.model).copied();
        let tokens = match known {
            Some((tokens, since)) if since.elapsed() < TRUSTED_FOR => tokens,
            _ if quirks.context == ContextSource::None => None,
            _ => self.note_context(Box::pin(self.ask_for_context(via)).await),
        };
        tokens.map(|tokens| Context { tokens, is_binding: quirks.cuts_prompts })
    }

    pub fn note_context(&self, tokens: Option<usize>) -> Option<usize> {
        let (mut known, tokens) =
            (lock(&self.upstream.contexts.0), tokens.filter(|tokens| *tokens > 0));
        known.insert(self.model.clone(), (tokens, Instant::now()));
        if known.len() > MOST_MODELS {
            known.shift_remove_index(0);
        }
        tokens
    }

    async fn ask_for_context(&self, via: &Via) -> Option<usize> {
        let get =
            async |path: &str| timeout(ANSWER_WITHIN, self.fetch(path, None, via)).await.ok()?.ok();
        let listed = async |path, list: &str, name: &str, size: &str| {
            let is_this = |id: &str| answers_to(id, &self.model);
            get(path).await?[list]
                .as_array()?
                .iter()
                .find(|model| model[name].as_str().is_some_and(is_this))?[size]
                .as_u64()
        };
        let tokens = match self.quirks().context {
            ContextSource::None => None,
            ContextSource::Models => listed("models", "data", "id", "max_model_len").await,
            ContextSource::LmStudio => {
                listed("/api/v0/models", "data", "id", "loaded_context_length").await
            }
            ContextSource::LlamaCpp => {
                get("/props").await?["default_generation_settings"]["n_ctx"].as_u64()
            }
            // Only a loaded model has a size, and the round would have to wait for that anyway.
            ContextSource::Ollama => {
                match listed("/api/ps", "models", "name", "context_length").await {
                    None => {
                        self.fetch("/api/generate", Some(json!({"model": self.model})), via)
                            .await
                            .ok()?;
                        listed("/api/ps", "models", "name", "context_length").await
                    }
                    loaded => loaded,
                }
            }
        };
        tokens?.try_into().ok()
    }

    async fn fetch(&self, path: &str, body: Option<Value>, via: &Via) -> Result<Value, Fault> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let body =
            body.map_or_else(Rope::default, |body| bytes::Bytes::from(body.to_string()).into());
        let reply = self.upstream.send(method, path, &body, via).await?;
        Ok(serde_json::from_slice(&reply.into_body().read(MOST_REPLY_BYTES).await?)
            .unwrap_or_default())
    }
}

impl Fault {
    pub fn is_about_length(&self) -> bool {
        let Self::Refused(refusal) = self else { return false };
        let is_named = |name| {
            ["context_length_exceeded", "exceed_context_size_error", "request_too_large"]
                .contains(&name)
        };
        refusal.status.is_some_and(|status| status == 413)
            || refusal.details.values().filter_map(Value::as_str).any(is_named)
            || self.is_about_request() && self.mentions(&["too many tokens"])
            || self.mentions(&[
                "context length",
                "context size",
                "context window",
                "context limit",
                "prompt is too long",
                "input is too long",
                "maximum number of tokens",
                "maximum model length",
                "reduce the length",
                "request too large",
            ])
    }

    /// The model's context, if a refusal names it.
    pub fn context_tokens(&self) -> Option<usize> {
        let Self::Refused(refusal) = self else { return None };
        let marks = [
            "context length is ",
            "context length of only ",
            "context size (",
            "tokens > ",
            "tokens allowed (",
            "model with ",
        ];
        let stated = refusal.details.get("n_ctx").and_then(Value::as_u64);
        stated.and_then(|tokens| tokens.try_into().ok()).or_else(|| refusal.number_after(&marks))
    }
}
