//! What is known of an upstream's ways: from its entry, its replies and its refusals.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use super::{Fault, Route};
use crate::config::UpstreamEntry;
use crate::json::Object;
use crate::provider::{Quirks, SchemaRules};

/// No context is smaller than this, even at one byte a token.
const SURE_TO_FIT_BYTES: usize = 2048;

pub struct Manners {
    quirks: OnceLock<Arc<Quirks>>,
    /// Whether it has refused our schemas, and then taken their plainest form.
    needs_plain_schemas: AtomicBool,
}

impl Manners {
    pub fn new(entry: &UpstreamEntry) -> Self {
        let known = entry.endpoint.as_ref().ok().and_then(|endpoint| endpoint.quirks.clone());
        Self {
            quirks: known.map_or_else(OnceLock::new, OnceLock::from),
            needs_plain_schemas: false.into(),
        }
    }

    /// Local servers run on any port, but sign their replies.
    pub fn recognise<'a>(&self, signature: impl FnOnce() -> Option<&'a str>) {
        if self.quirks.get().is_none()
            && let Some(quirks) = signature().and_then(Quirks::signed)
        {
            tracing::info!(
                provider = quirks.like.as_deref(),
                "recognised an upstream by its reply"
            );
            self.quirks.get_or_init(|| quirks);
        }
    }
}

/// A round that was sent before its upstream was recognised.
pub struct Stranger<'a> {
    pub route: &'a Route,
    pub sent_bytes: usize,
}

impl Stranger<'_> {
    /// Fails if the reply shows a provider that may have cut the prompt, so that it is sized anew.
    pub fn check(self, first: &Object) -> Result<(), Fault> {
        self.route.upstream.manners.recognise(|| first.read("system_fingerprint"));
        match self.route.quirks().cuts_prompts && self.sent_bytes > SURE_TO_FIT_BYTES {
            true => Err(Fault::Unusable("it may have cut the prompt".into())),
            false => Ok(()),
        }
    }
}

impl Route {
    pub fn is_recognised(&self) -> bool {
        self.upstream.manners.quirks.get().is_some()
    }

    pub fn quirks(&self) -> &Quirks {
        static NONE: LazyLock<Quirks> = LazyLock::new(Quirks::default);
        self.upstream.manners.quirks.get().map_or(&NONE, |quirks| quirks)
    }

    pub fn schema_rules(&self, plainest: bool) -> &SchemaRules {
        static PLAINEST: LazyLock<SchemaRules> = LazyLock::new(SchemaRules::strictest);
        match plainest || self.upstream.manners.needs_plain_schemas.load(Ordering::Relaxed) {
            true => &PLAINEST,
            false => &self.quirks().schema,
        }
    }

    pub fn keep_schemas_plain(&self) {
        if !self.upstream.manners.needs_plain_schemas.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                upstream = self.upstream.name,
                "it refused a tool's schema, and gets plainer ones from now on; its `quirks` may spare that"
            );
        }
    }
}
