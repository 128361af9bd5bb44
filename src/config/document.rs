//! Parses a JSON or TOML file.
//!
//! Invariant: a number that would be spelled otherwise once read, such as the version `3.10`,
//! becomes the text that was written. So does a date.

use std::path::Path;

use jsonc_parser::cst::{CstObject, CstObjectProp, CstRootNode};
use jsonc_parser::{JsonValue, ParseOptions};
use serde::de::DeserializeOwned;
use serde_json::{Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::ConfigError;

/// Comments and trailing commas are what editors allow. Anything else is a mistake to point out.
pub const JSON_WITH_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// In the format that the file's name says.
pub fn parse(path: &Path, text: &str) -> Result<Value, ConfigError> {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("toml") => parse_toml(path, text),
        Some("yaml" | "yml") => {
            Err(ConfigError::at(path, text, 0, "toolmux reads JSON and TOML, not YAML"))
        }
        _ => match jsonc_parser::parse_to_value(text, &JSON_WITH_COMMENTS) {
            Ok(document) => Ok(document.map(from_json).unwrap_or_default()),
            Err(error) => {
                Err(ConfigError::at(path, text, error.range().start, &error.kind().to_string()))
            }
        },
    }
}

pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, ConfigError> {
    let parsed = DeTable::parse(text).and_then(|mut table| {
        table.get_mut().iter_mut().for_each(|(_, value)| keep_spelling(value, text));
        T::deserialize(Deserializer::from(table))
    });
    parsed.map_err(|error| {
        ConfigError::at(path, text, error.span().map_or(0, |span| span.start), error.message())
    })
}

pub fn members_named(
    object: &CstObject,
    key: &str,
) -> impl DoubleEndedIterator<Item = CstObjectProp> {
    let name = |member: &CstObjectProp| member.name()?.decoded_value().ok();
    object.properties().into_iter().filter(move |member| name(member).as_deref() == Some(key))
}

/// The first of `keys` that stands more than once at the top of a JSON file.
pub fn repeated<'a>(text: &str, mut keys: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let document = CstRootNode::parse(text, &JSON_WITH_COMMENTS).ok()?;
    let top = document.object_value()?;
    keys.find(|key| members_named(&top, key).count() > 1)
}

fn from_json(value: JsonValue) -> Value {
    match value {
        JsonValue::Null => Value::Null,
        JsonValue::Boolean(flag) => flag.into(),
        JsonValue::String(text) => text.into(),
        JsonValue::Number(written) => exact(written).map_or_else(|| written.into(), Value::Number),
        JsonValue::Array(items) => items.into_iter().map(from_json).collect(),
        JsonValue::Object(members) => {
            members.into_iter().map(|(key, value)| (key, from_json(value))).collect()
        }
    }
}

fn keep_spelling(value: &mut Spanned<DeValue>, text: &str) {
    let written = || text.get(value.span()).unwrap_or_default();
    let written = written();
    match value.get_mut() {
        DeValue::Array(items) => items.iter_mut().for_each(|item| keep_spelling(item, text)),
        DeValue::Table(table) => table.iter_mut().for_each(|(_, item)| keep_spelling(item, text)),
        value @ (DeValue::Float(_) | DeValue::Datetime(_)) if exact(written).is_none() => {
            *value = DeValue::String(written.to_owned().into());
        }
        _ => {}
    }
}

fn exact(written: &str) -> Option<Number> {
    written.parse().ok().filter(|number: &Number| number.to_string() == written)
}
