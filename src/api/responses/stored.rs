//! Responses that are kept, so that a client need not send its conversation again.
//!
//! Invariant: only the key that made a response finds it, and each holds only its own turn.

use std::collections::HashMap;
use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::api::{ApiError, Code};
use crate::json::{Object, Raw, Writer};
use crate::memory::Memory;
use crate::store::Stamp;
use crate::toolbox::Caller;
use crate::wording::excerpt;

/// Of a whole conversation. It is as much as a request may be by default.
const MOST_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct ResponseId {
    pub run: Stamp,
    pub shelf: Stamp,
}

/// A stored format, so a change here needs a migration.
pub struct Stored {
    previous: Option<ResponseId>,
    model: String,
    pub input: Vec<Raw>,
    pub response: Raw,
}

/// One key's responses.
pub struct Shelf {
    memory: Arc<Memory>,
    owner: String,
}

/// All of a stored response but the response.
pub struct Draft {
    shelf: Shelf,
    previous: Option<ResponseId>,
    model: String,
    input: Vec<Raw>,
}

impl ResponseId {
    pub fn new(run: Stamp) -> Self {
        Self { run, shelf: Stamp::unique() }
    }
}

impl fmt::Display for ResponseId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "resp_{}_{}", self.run, self.shelf)
    }
}

impl FromStr for ResponseId {
    type Err = ApiError;

    fn from_str(id: &str) -> Result<Self, ApiError> {
        let read = || {
            let (run, shelf) = id.strip_prefix("resp_")?.split_once('_')?;
            Some(Self { run: Stamp(run.parse().ok()?), shelf: Stamp(shelf.parse().ok()?) })
        };
        read().ok_or_else(|| not_found("response", id))
    }
}

impl Shelf {
    pub fn new(memory: &Arc<Memory>, caller: &Caller) -> Self {
        Self { memory: memory.clone(), owner: caller.id.clone() }
    }

    pub fn draft(self, previous: Option<ResponseId>, model: String, input: Vec<Raw>) -> Draft {
        Draft { shelf: self, previous, model, input }
    }

    pub async fn get(&self, id: ResponseId) -> Result<Stored, ApiError> {
        let stored = self.read(id.shelf).await.filter(|(run, _)| *run == id.run);
        stored.map(|(_, stored)| stored).ok_or_else(|| not_found("response", &id.to_string()))
    }

    pub async fn delete(&self, id: ResponseId) -> Result<(), ApiError> {
        self.get(id).await?;
        self.memory.erase(&[id.shelf, id.run]).await;
        Ok(())
    }

    /// Every item up to the end of `last`, oldest first.
    pub async fn conversation(
        &self,
        mut last: Option<ResponseId>,
        model: &str,
    ) -> Result<Vec<Raw>, ApiError> {
        let (mut turns, mut bytes) = (Vec::new(), 0);
        while let Some(id) = last {
            let stored = self.get(id).await.map_err(ApiError::about_previous)?;
            let mut output = stored.output();
            // Only its maker can read it.
            if stored.model != model {
                output.iter_mut().for_each(empty_if_reasoning);
            }
            bytes +=
                stored.input.iter().chain(&output).map(|item| item.as_str().len()).sum::<usize>();
            if bytes > MOST_BYTES {
                let message = "The conversation is over 64 MiB. Start a new one.";
                return Err(
                    ApiError::new(Code::RequestTooLarge, message).about("previous_response_id")
                );
            }
            turns.extend([output, stored.input]);
            last = stored.previous;
        }
        Ok(turns.into_iter().rev().flatten().collect())
    }

    pub async fn tools_of(&self, id: Option<ResponseId>) -> Vec<Raw> {
        let stored = async { self.get(id?).await.ok()?.response.object() };
        stored.await.unwrap_or_default().take_list("tools")
    }

    /// Replaces each `item_reference` with the item.
    pub async fn resolve(&self, mut items: Vec<Raw>) -> Result<Vec<Raw>, ApiError> {
        let mut known = HashMap::new();
        for item in &mut items {
            let Some(id) = referred_to(item) else { continue };
            self.memory.loaded().await;
            if !known.contains_key(&id)
                && let Some(shelf) = self.memory.document_named(&self.owner, &id)
                && let Some((_, stored)) = self.read(shelf).await
            {
                known.extend(
                    stored
                        .output()
                        .into_iter()
                        .filter_map(|item| Some((item.object()?.read::<String>("id")?, item))),
                );
            }
            *item = known.get(&id).cloned().ok_or_else(|| not_found("item", &id).about("input"))?;
        }
        Ok(items)
    }

    async fn read(&self, shelf: Stamp) -> Option<(Stamp, Stored)> {
        let mut members = self.memory.bodies(&[shelf]).await.pop()??.object()?;
        members.read::<String>("owner").filter(|owner| *owner == self.owner)?;
        let stored = Stored {
            previous: members.read("previous"),
            model: members.read("model")?,
            input: members.take_list("input"),
            response: members.take("response")?,
        };
        Some((members.read("run")?, stored))
    }
}

impl Stored {
    fn output(&self) -> Vec<Raw> {
        self.response.object().unwrap_or_default().take_list("output")
    }
}

impl Draft {
    pub fn has_seen(&self, item_id: &str) -> bool {
        self.shelf.memory.document_named(&self.shelf.owner, item_id).is_some()
    }

    pub fn store<'a>(
        self,
        id: ResponseId,
        response: &Raw,
        item_ids: impl Iterator<Item = &'a String>,
    ) {
        let Shelf { memory, owner } = self.shelf;
        let body = Writer::raw_object(|out| {
            out.field("owner", &owner);
            out.field("run", &Raw::of(&id.run));
            out.field("previous", &Raw::of(&self.previous));
            out.field("model", &self.model);
            out.key("input").list(|out| self.input.iter().for_each(|item| out.value(item)));
            out.field("response", response);
        });
        memory.keep_document(id.shelf, body, &owner, item_ids.map(String::as_str));
    }
}

impl ApiError {
    /// Under the code that clients look for before they send the whole conversation instead.
    pub(super) fn about_previous(self) -> Self {
        Self::new(Code::PreviousResponseNotFound, self.body.error.message)
            .about("previous_response_id")
    }
}

/// It stays as a bare id, which tells that the items after it have lost their reasoning.
fn empty_if_reasoning(raw: &mut Raw) {
    if let Some(mut item) = raw.object().filter(|item| item.read("type") == Some("reasoning")) {
        item.take("encrypted_content");
        item.take("content");
        *raw = item.into_raw();
    }
}

fn referred_to(item: &Raw) -> Option<String> {
    // A reference is short, and most other items need not be opened for this.
    let item: Object = (item.as_str().len() < 400).then(|| item.object())??;
    let is_bare = item.get("type").is_none() && item.get("role").is_none();
    (is_bare || item.read("type") == Some("item_reference")).then(|| item.read("id"))?
}

fn not_found(what: &str, id: &str) -> ApiError {
    let message = format!(
        "This key has no stored {what} `{}`. It was made with `store: false`, has been deleted, or has expired.",
        excerpt(id, 200)
    );
    ApiError::new(Code::ResponseNotFound, message)
}
