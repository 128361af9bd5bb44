//! The models that an upstream serves.

use std::{sync::Arc, time::Duration};

use http::Method;
use tokio::time::{Instant, timeout};

use super::{Fault, Upstream, UpstreamError};
use crate::json::{Object, Raw, Rope, utf8};
use crate::net::Via;
use crate::sync::lock;

const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LIST_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Model {
    pub id: String,
    /// Everything else that the upstream says about it.
    pub details: Object,
}

impl Model {
    pub fn answers_to(&self, name: &str) -> bool {
        answers_to(&self.id, name)
    }
}

/// Ollama lists `qwen3:latest` and answers to `qwen3`.
pub(super) fn answers_to(id: &str, name: &str) -> bool {
    id == name || id.strip_suffix(":latest") == Some(name)
}

pub struct Listing {
    models: Arc<[Model]>,
    at: Instant,
}

impl Upstream {
    /// Whether the entry's `models` let this one through.
    pub(super) fn admits(&self, model: &str) -> bool {
        self.entry
            .models
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(model)))
    }

    /// What the upstream lists, asked again if the last answer is older than `max_age`. Models
    /// that the entry names outright are there even if it lists nothing.
    pub async fn models(
        &self,
        max_age: Duration,
        via: &Via,
    ) -> Result<Arc<[Model]>, UpstreamError> {
        if let Some(listing) =
            lock(&self.listing).as_ref().filter(|listing| listing.at.elapsed() < max_age)
        {
            return Ok(listing.models.clone());
        }
        let named: Vec<_> =
            self.entry.models.iter().flatten().filter_map(|pattern| pattern.literal()).collect();
        let mut models = match self.listed_models(via).await {
            Err(error) if named.is_empty() => return Err(error),
            listed => listed.unwrap_or_default(),
        };
        models.retain(|model| self.admits(&model.id));
        for id in named {
            if !models.iter().any(|model| model.id == id) {
                models.push(Model { id: id.into(), details: Object::default() });
            }
        }
        let models: Arc<[Model]> = models.into();
        *lock(&self.listing) = Some(Listing { models: models.clone(), at: Instant::now() });
        Ok(models)
    }

    pub async fn listed_models(&self, via: &Via) -> Result<Vec<Model>, UpstreamError> {
        let listed = timeout(LIST_TIMEOUT, self.list(via)).await;
        listed.unwrap_or(Err(Fault::Silent(LIST_TIMEOUT))).map_err(|fault| self.blame(fault))
    }

    async fn list(&self, via: &Via) -> Result<Vec<Model>, Fault> {
        let response = self
            .send(
                Method::GET,
                super::dialect::codec(self.link()?.dialect).models_path,
                &Rope::default(),
                via,
            )
            .await?;
        let reply = Raw::checked(&utf8(response.into_body().read(MAX_LIST_BYTES).await?));
        let reply = reply.map_err(|_| Fault::Unusable("its list of models is not JSON".into()))?;
        let object = reply.object().unwrap_or_default();
        if let Some(error) = object.get("error") {
            return Err(Fault::in_band(error));
        }
        let models = object.get("data").unwrap_or(&reply).objects();
        Ok(models
            .filter_map(|mut details| {
                Some(Model { id: details.take("id")?.parse().ok()?, details })
            })
            .collect())
    }
}
