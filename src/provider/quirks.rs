//! Reads the table of quirks, and finds an upstream's row.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::{Dialect, SchemaRules};
use crate::wording::did_you_mean;

static TABLE: LazyLock<IndexMap<String, Map<String, Value>>> =
    LazyLock::new(|| toml::from_str(include_str!("quirks.toml")).expect("a test reads every row"));

/// The defaults are for a provider that we know nothing about.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    /// The row of the table to start from.
    pub like: Option<String>,
    /// Its domains, its usual port, and what its replies have in `Server` or `system_fingerprint`.
    #[schemars(skip)]
    hosts: Vec<String>,
    #[schemars(skip)]
    port: Option<u16>,
    #[schemars(skip)]
    signature: Option<String>,
    #[schemars(skip)]
    pub api: Dialect,
    /// The header that takes `api_key`, where that is not the API's usual one.
    pub key_header: Option<String>,
    pub usage: Usage,
    /// Members of a request that it refuses, and that do not change the answer.
    pub drop_options: Vec<String>,
    /// Members of a chat that it knows under another name.
    pub rename_options: BTreeMap<String, String>,
    /// Members of a message that it refuses.
    pub drop_from_messages: Vec<String>,
    /// What Responses' `max_output_tokens` becomes.
    pub max_tokens_name: String,
    pub call_ids: CallIdForm,
    /// Whether it takes a tool's images after the results.
    pub result_images: bool,
    /// Whether it calls tools while JSON is asked for. If not, the format comes in a last round.
    pub tools_with_json: bool,
    pub context: ContextSource,
    /// Whether it cuts a prompt that is too long, rather than refuse it.
    pub cuts_prompts: bool,
    /// Whether it may say that an answer is complete when its tokens ran out.
    pub hides_length: bool,
    pub schema: SchemaRules,
}

/// Whether a stream is asked for its usage.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Usage {
    IfClientDoes,
    Ask,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CallIdForm {
    Any,
    /// Up to 40 letters, digits, `_` and `-`.
    Plain,
    /// Exactly nine letters or digits.
    Nine,
}

/// Where it says how large a model's context is.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ContextSource {
    None,
    Ollama,
    #[serde(rename = "llama.cpp")]
    LlamaCpp,
    LmStudio,
    /// In its list of models.
    Models,
}

/// A provider's name, or a table of quirks with the name as `like`.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`quirks` is a provider's name, or a table")]
pub enum WrittenQuirks {
    Name(String),
    #[schemars(with = "Quirks")]
    Table(Map<String, Value>),
}

impl Default for Quirks {
    fn default() -> Self {
        Self {
            like: None,
            hosts: Vec::new(),
            port: None,
            signature: None,
            api: Dialect::Chat,
            key_header: None,
            usage: Usage::IfClientDoes,
            drop_options: Vec::new(),
            rename_options: BTreeMap::new(),
            drop_from_messages: Vec::new(),
            max_tokens_name: "max_tokens".into(),
            call_ids: CallIdForm::Any,
            result_images: true,
            tools_with_json: true,
            context: ContextSource::None,
            cuts_prompts: false,
            hides_length: false,
            schema: SchemaRules::default(),
        }
    }
}

impl Quirks {
    /// `None` if nothing is written and the address says nothing.
    pub fn of(written: Option<&WrittenQuirks>, url: &Url) -> Result<Option<Arc<Self>>, String> {
        let by_address = || Self::rows().find(|row| row.is_at(url));
        let mut changes = match written {
            None => return Ok(by_address().map(Arc::new)),
            Some(WrittenQuirks::Name(name)) => Map::from_iter([("like".into(), (&**name).into())]),
            Some(WrittenQuirks::Table(changes)) => changes.clone(),
        };
        changes.entry("like").or_insert_with(|| by_address().and_then(|row| row.like).into());
        Self::read(changes).map(|quirks| Some(quirks.into()))
    }

    /// Of the provider that signs its replies so.
    pub fn signed(signature: &str) -> Option<Arc<Self>> {
        let signs =
            |row: &Map<String, Value>| row.get("signature").is_some_and(|its| its == signature);
        Self::row(TABLE.iter().find(|(_, row)| signs(row))?.0).map(Arc::new)
    }

    pub fn rows() -> impl Iterator<Item = Self> {
        TABLE.keys().filter_map(|name| Self::row(name))
    }

    fn row(name: &str) -> Option<Self> {
        Self::read(Map::from_iter([("like".into(), name.into())])).ok()
    }

    fn read(changes: Map<String, Value>) -> Result<Self, String> {
        let mut row = match changes["like"].as_str() {
            None | Some("none") => Map::new(),
            Some(name) => {
                let folded = name.to_lowercase().replace([' ', '-', '_', '.'], "");
                let found = TABLE.iter().find(|(known, _)| known.replace('.', "") == folded);
                found.map(|(_, row)| row.clone()).ok_or_else(|| {
                    let names: Vec<_> = TABLE.keys().map(String::as_str).collect();
                    let hint = did_you_mean(name, names.iter().copied());
                    format!("`{name}` is none of {} and none{hint}", names.join(", "))
                })?
            }
        };
        for (key, change) in changes {
            match (row.entry(key).or_insert(Value::Null), change) {
                (Value::Object(rules), Value::Object(changes)) => rules.extend(changes),
                (value, change) => *value = change,
            }
        }
        serde_json::from_value(row.into()).map_err(|error| error.to_string())
    }

    fn is_at(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let is_under = |domain: &String| {
            host.strip_suffix(domain)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with(['.', '-']))
        };
        self.hosts.iter().any(is_under) || self.port.is_some() && self.port == url.port()
    }
}

impl CallIdForm {
    /// The id to send in place of one that does not fit, the same every time.
    pub fn substitute(self, id: &str) -> Option<String> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        let fits = match self {
            Self::Any => true,
            Self::Plain => (1..=40).contains(&id.len()) && id.bytes().all(is_plain),
            Self::Nine => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        };
        (!fits).then(|| {
            let mut letters = fastrand::Rng::with_seed(xxhash_rust::xxh3::xxh3_64(id.as_bytes()));
            std::iter::repeat_with(|| letters.alphanumeric()).take(9).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_reads_and_known_addresses_need_no_line() {
        assert_eq!(Quirks::rows().count(), TABLE.len());
        for (url, name) in [
            ("https://eu.api.openai.com/v1", Some("openai")),
            ("https://mine.openai.azure.com/openai/v1", Some("azure")),
            ("https://api.anthropic.com/v1", Some("anthropic")),
            ("https://europe-west4-aiplatform.googleapis.com/v1", Some("gemini")),
            ("https://codestral.mistral.ai/v1", Some("mistral")),
            ("http://box.lan:11434/v1", Some("ollama")),
            ("https://notmistral.ai/v1", None),
            ("https://example.com/v1", None),
        ] {
            let quirks = Quirks::of(None, &url.parse().unwrap()).unwrap();
            assert_eq!(quirks.as_ref().and_then(|quirks| quirks.like.as_deref()), name, "{url}");
        }
    }
}
