//! Globs, checked when the file is read.

use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

/// A glob over names and other plain text, where `*` matches anything.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Pattern {
    text: String,
    /// Most patterns are plain names, and need no compiled matcher.
    glob: Option<GlobMatcher>,
    /// How many bytes every match starts with, which rules most texts out cheaply.
    fixed: usize,
}

impl Pattern {
    fn new(text: String, star_stops_at_slash: bool) -> Result<Self, globset::Error> {
        let compile = || GlobBuilder::new(&text).literal_separator(star_stops_at_slash).build();
        let glob = text.contains(SPECIAL).then(compile).transpose()?;
        let fixed = text.split(SPECIAL).next().unwrap_or_default().trim_end_matches('/').len();
        Ok(Self { glob: glob.map(|glob| glob.compile_matcher()), fixed, text })
    }

    /// The pattern for a name from another client's file, where only `*` is a wildcard.
    pub fn from_foreign(name: &str) -> String {
        name.split('*')
            .map(|part| globset::escape(part).replace('\\', r"\\"))
            .collect::<Vec<_>>()
            .join("*")
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The one name that it matches, if it has no wildcard.
    pub fn literal(&self) -> Option<&str> {
        self.glob.is_none().then_some(&self.text)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.glob.as_ref().map_or(self.text == text, |glob| {
            text.starts_with(&self.text[..self.fixed]) && glob.is_match(text)
        })
    }

    /// Greater for the pattern that pins more down; a plain name beats every glob.
    pub fn specificity(&self) -> (bool, usize) {
        (self.glob.is_none(), self.text.chars().filter(|c| !SPECIAL.contains(c)).count())
    }
}

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::new(text, false)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// What a rule asks of one argument.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value")]
pub enum ValuePattern {
    Text(Pattern),
    /// Split at the first wildcard, so that links in `folder` can be resolved like the argument's.
    /// In `below`, `*` stays within one folder and `**` crosses them.
    Path {
        folder: String,
        below: Pattern,
    },
}

impl ValuePattern {
    pub fn specificity(&self) -> usize {
        match self {
            Self::Text(pattern) => pattern.specificity().1,
            Self::Path { folder, below } => folder.len() + below.specificity().1,
        }
    }
}

impl TryFrom<Value> for ValuePattern {
    type Error = Box<dyn std::error::Error>;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = match value {
            Value::String(text) => text,
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            _ => return Err("an argument's pattern is a string, a number or a boolean".into()),
        };
        if !(text.starts_with('/') || text.starts_with("~/")) {
            return Ok(Self::Text(text.try_into()?));
        }
        let wildcard = text.find(SPECIAL);
        let cut =
            wildcard.and_then(|at| text[..at].rfind('/')).map_or(text.len(), |slash| slash + 1);
        Ok(Self::Path {
            folder: text[..cut].into(),
            below: Pattern::new(text[cut..].into(), true)?,
        })
    }
}
