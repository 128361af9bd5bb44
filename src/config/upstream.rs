//! The entries of `upstreams`, and the upstream to use when there are none.

use std::{num::NonZeroU32, path::Path, sync::Arc, time::Duration};

use http::{HeaderMap, HeaderValue};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{OwnerKey, Pattern, Secrets, Settings, Variables, reader::Reader, settings::Seconds};

use crate::provider::{Dialect, Quirks, WrittenQuirks};

const OPENAI_URL: &str = "https://api.openai.com/v1";
const OLLAMA_URL: &str = "http://127.0.0.1:11434/v1";

/// A provider of models.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Upstream")]
pub struct Written {
    /// Usually ends in `/v1`.
    base_url: String,
    /// The default is `responses` for OpenAI, `anthropic` for Anthropic, and `chat` for all others.
    api: Option<Dialect>,
    /// May be `$VARIABLE`.
    api_key: Option<String>,
    #[serde(default)]
    headers: IndexMap<String, String>,
    /// Serves only the models that match.
    models: Option<Vec<Pattern>>,
    /// The models that are offered no MCP tools.
    #[serde(default)]
    models_without_tools: Vec<Pattern>,
    /// The longest silence. The default is 600.
    timeout_secs: Option<Seconds>,
    /// What it refuses. Known hosts need none.
    quirks: Option<WrittenQuirks>,
    /// How much its models can read. Ollama, llama.cpp, LM Studio and vLLM are asked.
    context_tokens: Option<NonZeroU32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UpstreamEntry {
    /// Where to send requests, or what is wrong with the entry.
    pub endpoint: Result<Endpoint, String>,
    /// The models that it serves; whatever it lists when absent.
    pub models: Option<Vec<Pattern>>,
    pub models_without_tools: Vec<Pattern>,
    /// The longest silence. A local model can think for minutes before its first byte.
    pub timeout: Duration,
    pub context_tokens: Option<NonZeroU32>,
    pub secrets: Secrets,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub base_url: Url,
    pub dialect: Dialect,
    pub key: Option<HeaderValue>,
    pub headers: HeaderMap,
    /// `None` until the provider is known.
    pub quirks: Option<Arc<Quirks>>,
}

pub fn resolve(
    written: IndexMap<String, Written>,
    variables: &Variables,
    owner_key: &OwnerKey,
    folder: &Path,
) -> IndexMap<String, UpstreamEntry> {
    let is_own_key = |value: &str| owner_key.is_ours(value);
    let entries = written.into_iter().map(|(name, written)| {
        let mut reader = Reader::new(variables, &is_own_key, folder);
        let entry = UpstreamEntry {
            endpoint: written.endpoint(&mut reader),
            models: written.models,
            models_without_tools: written.models_without_tools,
            timeout: written.timeout_secs.unwrap_or(Seconds::new(600)).duration(),
            context_tokens: written.context_tokens,
            secrets: reader.secrets,
        };
        (name, entry)
    });
    entries.collect()
}

pub fn implied(
    settings: &Settings,
    variables: &Variables,
    owner_key: &OwnerKey,
) -> (String, Written) {
    // A shell that is set up to be our client has our own key in this variable.
    let has_openai_key = variables
        .get("OPENAI_API_KEY")
        .is_some_and(|key| !key.is_empty() && !owner_key.is_ours(key));
    let (name, base_url) = match &settings.upstream {
        Some(url) => ("default", url.as_str()),
        None if has_openai_key => ("openai", OPENAI_URL),
        None => ("ollama", OLLAMA_URL),
    };
    let key_belongs_there = has_openai_key && Url::parse(base_url).is_ok_and(|url| is_openai(&url));
    let api_key = match variables.get("TOOLMUX_UPSTREAM_KEY") {
        Some(_) if settings.upstream.is_some() => Some("$TOOLMUX_UPSTREAM_KEY".into()),
        _ => key_belongs_there.then(|| "$OPENAI_API_KEY".into()),
    };
    (name.into(), Written { base_url: base_url.into(), api_key, ..Written::default() })
}

fn is_openai(url: &Url) -> bool {
    url.scheme() == "https"
        && url
            .host_str()
            .is_some_and(|host| host == "api.openai.com" || host.ends_with(".api.openai.com"))
}

impl Written {
    fn endpoint(&self, reader: &mut Reader) -> Result<Endpoint, String> {
        let key = self.api_key.as_ref().map(|key| reader.header("api_key", key)).transpose()?;
        let key = key.filter(|key| !key.is_empty());
        let headers = reader.headers(self.headers.clone().into_iter())?;
        let headers = headers.iter().filter(|(_, value)| !value.is_empty());
        let headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
        let base_url = reader.url("base_url", &self.base_url)?;
        let base_url = base_url.ok_or(format!("`base_url` is not a URL such as {OLLAMA_URL}"))?;
        if !base_url.username().is_empty() || base_url.password().is_some() {
            return Err(
                "`base_url` holds a user name; give credentials as `api_key` or `headers`".into()
            );
        }
        let quirks = Quirks::of(self.quirks.as_ref(), &base_url)
            .map_err(|why| format!("`quirks`: {why}"))?;
        let dialect = self.api.or(quirks.as_ref().map(|quirks| quirks.api)).unwrap_or_default();
        Ok(Endpoint { base_url, dialect, key, headers, quirks })
    }
}
