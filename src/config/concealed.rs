//! The keys that no tool's result may carry to a model: the owner's and the upstreams'.

use memchr::memmem::Finder;

use super::{Launch, OwnerKey, UpstreamEntry, sounds_secret};

/// A shorter one is a placeholder such as `ollama`, which a result may well hold.
const SHORTEST: usize = 16;

pub struct Concealed(Vec<Finder<'static>>);

impl Concealed {
    pub(super) fn new<'a>(
        owner: &OwnerKey,
        upstreams: impl Iterator<Item = &'a UpstreamEntry>,
    ) -> Self {
        let endpoints = upstreams.filter_map(|upstream| upstream.endpoint.as_ref().ok());
        let credentials = endpoints.flat_map(|endpoint| {
            let headers = endpoint.headers.iter().filter(|(name, _)| sounds_secret(name.as_str()));
            headers.map(|(_, value)| value).chain(&endpoint.key)
        });
        let keys = credentials.filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        // With quotes or backslashes in it, a key would be spelled otherwise in JSON.
        let is_key = |key: &&str| key.len() >= SHORTEST && !key.contains(['"', '\\']);
        let keys = keys.chain([owner.expose()]).filter(is_key);
        Self(keys.map(|key| Finder::new(key).into_owned()).collect())
    }

    /// `text` without the keys, if it holds any that its server was not given on purpose.
    pub fn mask(&self, text: &str, launch: &Launch) -> Option<String> {
        let found = self.0.iter().filter(|key| key.find(text.as_bytes()).is_some());
        let keys = found.filter_map(|key| str::from_utf8(key.needle()).ok());
        keys.filter(|key| !launch.env.values().any(|value| value == key))
            .fold(None, |masked, key| Some(masked.as_deref().unwrap_or(text).replace(key, "***")))
    }
}

impl std::fmt::Debug for Concealed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Concealed(..)")
    }
}
