//! Finds the upstream that a model's name refers to.
//!
//! Invariant: it never guesses, because a wrong guess sends private text to the wrong provider.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use indexmap::IndexMap;

use super::Upstream;
use crate::config::Config;
use crate::net::Via;
use crate::wording::excerpt;

pub struct Upstreams(IndexMap<String, Arc<Upstream>>);

#[derive(Clone)]
pub struct Route {
    pub upstream: Arc<Upstream>,
    /// The upstream's own name for it.
    pub model: String,
}

#[derive(Debug, thiserror::Error)]
pub enum UnknownModel {
    #[error(
        "No upstream is known to serve the model `{model}`. Name one of {upstreams}, as in `UPSTREAM/{model}`; /v1/models lists what there is."
    )]
    Unlisted { model: String, upstreams: String },
    #[error("More than one upstream serves the model `{model}`. Choose among {choices}.")]
    Ambiguous { model: String, choices: String },
    #[error(
        "The model `{model}` is not among the `models` of the upstream `{upstream}` in config.toml."
    )]
    Excluded { model: String, upstream: String },
}

impl Route {
    /// Who sees what is sent this way. A name alone could be pointed at another provider.
    pub fn reader(&self) -> String {
        [&self.upstream.name, self.upstream.origin().unwrap_or_default()].join(" ")
    }

    /// Who can read the reasoning and signatures that come back this way.
    pub fn maker(&self) -> String {
        let path =
            self.upstream.dialect().map_or("", |dialect| super::dialect::codec(dialect).path);
        [&self.reader(), path, &self.model].join(" ")
    }

    pub fn takes_tools(&self) -> bool {
        !self.upstream.entry.models_without_tools.iter().any(|pattern| pattern.matches(&self.model))
    }
}

impl Upstreams {
    pub fn new(config: &Config) -> Self {
        let upstream = |name, entry| Arc::new(Upstream::new(name, entry, &config.variables));
        Self(
            config
                .upstreams
                .iter()
                .map(|(name, entry)| (name.clone(), upstream(name, entry)))
                .collect(),
        )
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        self.0.values()
    }

    pub async fn route(&self, name: &str, via: &Via) -> Result<Route, UnknownModel> {
        let named =
            name.split_once('/').and_then(|(upstream, model)| Some((self.0.get(upstream)?, model)));
        let only =
            self.0.first().filter(|_| self.0.len() == 1).map(|(_, upstream)| (upstream, name));
        let (upstream, model) = match named.or(only) {
            Some(found) => found,
            None => (Box::pin(self.lister_of(name, via)).await?, name),
        };
        if !upstream.admits(model) {
            return Err(UnknownModel::Excluded {
                model: shown(model),
                upstream: upstream.name.clone(),
            });
        }
        Ok(Route { upstream: upstream.clone(), model: model.into() })
    }

    async fn lister_of(&self, model: &str, via: &Via) -> Result<&Arc<Upstream>, UnknownModel> {
        // The second look finds a model that was installed a moment ago.
        for max_age in [Duration::from_secs(300), Duration::from_secs(2)] {
            let answers =
                join_all(self.iter().map(|upstream| lists(upstream, model, max_age, via))).await;
            let listers: Vec<_> = self
                .iter()
                .zip(answers)
                .filter_map(|(upstream, lists)| lists.then_some(upstream))
                .collect();
            match listers[..] {
                [] => {}
                [upstream] => return Ok(upstream),
                _ => {
                    let choices = quoted(
                        listers
                            .iter()
                            .map(|upstream| format!("{}/{}", upstream.name, shown(model))),
                    );
                    return Err(UnknownModel::Ambiguous { model: shown(model), choices });
                }
            }
        }
        Err(UnknownModel::Unlisted {
            model: shown(model),
            upstreams: quoted(self.0.keys().cloned()),
        })
    }
}

async fn lists(upstream: &Upstream, model: &str, max_age: Duration, via: &Via) -> bool {
    if upstream.entry.models.is_some() {
        return upstream.admits(model);
    }
    let listed = upstream.models(max_age, via).await.unwrap_or_default();
    listed.iter().any(|listed| listed.answers_to(model))
}

fn shown(model: &str) -> String {
    excerpt(model, 200).into()
}

fn quoted(names: impl Iterator<Item = String>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
