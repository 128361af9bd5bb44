//! The entries of `upstreams`, and the upstream to use when there are none.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{OwnerKey, Pattern, Secrets, Settings, Variables, settings::Seconds};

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
) -> IndexMap<String, UpstreamEntry> {
    let entries = written.into_iter().map(|(name, written)| {
        let mut secrets = Secrets::default();
        let entry = UpstreamEntry {
            endpoint: written.endpoint(variables, owner_key, &mut secrets),
            models: written.models,
            models_without_tools: written.models_without_tools,
            timeout: written.timeout_secs.unwrap_or(Seconds::new(600)).duration(),
            context_tokens: written.context_tokens,
            secrets,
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
    fn endpoint(
        &self,
        variables: &Variables,
        owner_key: &OwnerKey,
        secrets: &mut Secrets,
    ) -> Result<Endpoint, String> {
        let mut headers = HeaderMap::new();
        let mut read = |key: &str, name: &str, written: &str| {
            let value = variables
                .expand_secret(written, secrets)
                .map_err(|error| format!("`{key}`: {error}"))?;
            let value = value.trim();
            if owner_key.is_ours(value) {
                return Err(format!("`{key}` is toolmux's own key, which is never sent upstream"));
            }
            secrets.add_named(name, value);
            let mut header = HeaderValue::try_from(value)
                .map_err(|_| format!("`{key}` holds a character that a header cannot carry"))?;
            header.set_sensitive(true);
            Ok(Some(header).filter(|header| !header.is_empty()))
        };
        let key = self
            .api_key
            .as_ref()
            .map(|key| read("api_key", "authorization", key))
            .transpose()?
            .flatten();
        for (name, value) in &self.headers {
            let header: HeaderName =
                name.parse().map_err(|_| format!("`{name}` is not a header name"))?;
            headers.extend(
                read(&format!("headers.{name}"), header.as_str(), value)?
                    .map(|value| (header, value)),
            );
        }
        let base_url = self.url(variables, secrets)?;
        let quirks = Quirks::of(self.quirks.as_ref(), &base_url)
            .map_err(|why| format!("`quirks`: {why}"))?;
        let dialect = self.api.or(quirks.as_ref().map(|quirks| quirks.api)).unwrap_or_default();
        Ok(Endpoint { base_url, dialect, key, headers, quirks })
    }

    fn url(&self, variables: &Variables, secrets: &mut Secrets) -> Result<Url, String> {
        let text = variables.expand_secret(&self.base_url, &mut Secrets::default());
        let text = text.map_err(|error| format!("`base_url`: {error}"))?;
        secrets.add_from_url(&text);
        let url =
            Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or(format!("`base_url` is not a URL such as {OLLAMA_URL}"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                "`base_url` holds a user name; give credentials as `api_key` or `headers`".into()
            );
        }
        Ok(url)
    }
}
