//! Asks `features.embedding_model` how alike a query and each tool are.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_128;

use super::Corpus;
use super::vectors::{Cache, MOST_DIMENSIONS, Vector};
use crate::config::Config;
use crate::json::{Raw, Writer};
use crate::net::Via;
use crate::sync::{lock, unblock};
use crate::upstream::{Route, UnknownModel, UpstreamError, Upstreams};
use crate::wording::{visible, with_causes};

/// How long a search waits for meaning. The tools' vectors are still made after that.
const PATIENCE: Duration = Duration::from_secs(5);
const BATCH_PATIENCE: Duration = Duration::from_secs(120);
/// After a failure, so that an upstream that is down does not slow every search.
const PAUSE: Duration = Duration::from_secs(20);
const BATCH: usize = 32;
const REPLY_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Meaning(ArcSwapOption<Embedder>);

struct Embedder {
    model: String,
    upstreams: Arc<Upstreams>,
    cache_file: PathBuf,
    failure: Mutex<Option<(Instant, String)>>,
}

/// The vectors of a corpus, made or in the making.
#[derive(Default)]
pub(super) struct Embedded(Mutex<Option<Making>>);

struct Making {
    space: String,
    vectors: Awaited,
    _task: AbortOnDropHandle<()>,
}

type Awaited = watch::Receiver<Option<Arc<[Vector]>>>;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    UnknownModel(#[from] UnknownModel),
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
    #[error("its reply is not one embedding for each text")]
    Unusable,
    #[error("it did not answer in time")]
    Slow(#[from] tokio::time::error::Elapsed),
}

impl Meaning {
    pub fn reconfigure(&self, config: &Config, upstreams: &Arc<Upstreams>) {
        self.0.store(config.settings.features.embedding_model.clone().map(|model| {
            Arc::new(Embedder {
                model,
                upstreams: upstreams.clone(),
                cache_file: config.paths.state.join("tool-vectors"),
                failure: Mutex::default(),
            })
        }));
    }

    /// Why the last search had to do without.
    pub fn trouble(&self) -> Option<String> {
        lock(&self.0.load_full()?.failure).as_ref().map(|(_, why)| why.clone())
    }

    /// For each of the documents at the positions `among`.
    pub(super) async fn likeness(
        &self,
        corpus: &Arc<Corpus>,
        query: &str,
        among: &[usize],
    ) -> Option<Vec<f32>> {
        let embedder = self.0.load_full().filter(|_| !query.is_empty() && !among.is_empty())?;
        if lock(&embedder.failure).as_ref().is_some_and(|(when, _)| when.elapsed() < PAUSE) {
            return None;
        }
        let deadline = Instant::now() + PATIENCE;
        let asking = Box::pin(async {
            let route = embedder.upstreams.route(&embedder.model, &Via::default()).await?;
            let query = embed(&route, &[query]).await?.remove(0);
            Ok((route, query))
        });
        let asked = timeout_at(deadline, asking).await.unwrap_or_else(|late| Err(late.into()));
        let (route, query) = asked.inspect_err(|failure| embedder.note(failure)).ok()?;
        let mut awaited = embedder.vectors(corpus, route, query.dimensions());
        let made = timeout_at(deadline, awaited.wait_for(Option::is_some)).await;
        let vectors = made.ok()?.ok()?.clone()?;
        lock(&embedder.failure).take();
        Some(among.iter().map(|&at| vectors[at].cosine(&query)).collect())
    }
}

impl Embedder {
    /// Starts making them, unless that is done or under way.
    fn vectors(self: &Arc<Self>, corpus: &Arc<Corpus>, route: Route, dimensions: usize) -> Awaited {
        let space = format!("{} {} {dimensions}", route.reader(), route.model);
        let mut making = lock(&corpus.embedded.0);
        if let Some(Making { space: theirs, vectors, .. }) = &*making
            && *theirs == space
            && (vectors.has_changed().is_ok() || vectors.borrow().is_some())
        {
            return vectors.clone();
        }
        let (sender, vectors) = watch::channel(None);
        // Weak, so that the work ends with the corpus that it is for.
        let (embedder, corpus, its_space) = (self.clone(), Arc::downgrade(corpus), space.clone());
        let task = tokio::spawn(async move {
            let gists = unblock(move || {
                Some(corpus.upgrade()?.documents.iter().map(|tool| tool.gist()).collect::<Vec<_>>())
            });
            let Some(gists) = gists.await else { return };
            match embedder.make(&route, &its_space, dimensions, &gists).await {
                Ok(made) => drop(sender.send(Some(made))),
                Err(failure) => embedder.note(&failure),
            }
        });
        *making =
            Some(Making { space, vectors: vectors.clone(), _task: AbortOnDropHandle::new(task) });
        vectors
    }

    async fn make(
        &self,
        route: &Route,
        space: &str,
        dimensions: usize,
        texts: &[String],
    ) -> Result<Arc<[Vector]>, Failure> {
        let key = |text: &str| xxh3_128(format!("{space}\0{text}").as_bytes());
        let file = self.cache_file.clone();
        let Cache(mut known) = unblock(move || Cache::load(&file)).await;
        let missing: Vec<_> =
            texts.iter().map(String::as_str).filter(|t| !known.contains_key(&key(t))).collect();
        let outcome: Result<(), Failure> = async {
            for batch in missing.chunks(BATCH) {
                let vectors = timeout(BATCH_PATIENCE, embed(route, batch)).await??;
                if vectors.iter().any(|vector| vector.dimensions() != dimensions) {
                    return Err(Failure::Unusable);
                }
                known.extend(batch.iter().map(|text| key(text)).zip(vectors));
            }
            Ok(())
        }
        .await;
        let ours = texts.iter().map(|text| key(text));
        let ours: Vec<_> = ours.filter_map(|key| Some((key, known.get(&key)?.clone()))).collect();
        let made = ours.iter().map(|(_, vector)| vector.clone()).collect();
        // Also after a failure: the next try goes on from there.
        if !missing.is_empty() {
            let (cache, file) = (ours.into_iter().chain(known), self.cache_file.clone());
            if let Err(error) = unblock(move || Cache(cache.collect()).store(&file)).await {
                tracing::warn!("the tools' embeddings were not saved: {error}");
            }
        }
        outcome.map(|()| made)
    }

    fn note(&self, failure: &Failure) {
        let (model, why) = (&self.model, with_causes(failure));
        let why = format!("tool search ranks by words alone, because `{model}` failed: {why}");
        if lock(&self.failure).replace((Instant::now(), why.clone())).is_none() {
            tracing::warn!("{}", visible(&why));
        }
    }
}

/// One vector for each text.
async fn embed(route: &Route, texts: &[&str]) -> Result<Vec<Vector>, Failure> {
    #[derive(Deserialize)]
    struct Reply {
        data: Vec<Item>,
    }
    #[derive(Deserialize)]
    struct Item {
        index: Option<usize>,
        embedding: Vec<f32>,
    }

    let request = Raw::of(&serde_json::json!({"model": route.model, "input": texts}));
    let body = Writer::build(|out| out.value(&request)).into_rope();
    let reply = route.upstream.forward("embeddings", &body, &Via::default()).await?;
    let reply = reply.into_body().read(REPLY_BYTES).await.map_err(|_| Failure::Unusable)?;
    let vectors = unblock(move || {
        let Reply { mut data } = serde_json::from_slice(&reply).ok()?;
        data.sort_by_key(|item| item.index);
        let vector = |Item { embedding, .. }: &Item| {
            (1..=MOST_DIMENSIONS).contains(&embedding.len()).then(|| Vector::new(embedding))
        };
        data.iter().map(vector).collect::<Option<Vec<_>>>()
    });
    vectors.await.filter(|vectors| vectors.len() == texts.len()).ok_or(Failure::Unusable)
}
