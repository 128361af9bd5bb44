//! How providers of models differ: in the API that they speak, and in what they refuse.
//!
//! Invariant: no code asks which provider it is talking to. It asks for a quirk, and
//! `quirks.toml` says who has it.

mod quirks;
mod schema;

use schemars::JsonSchema;
use serde::Deserialize;

pub use quirks::{CallIdForm, ContextSource, Quirks, Usage, WrittenQuirks};
pub use schema::SchemaRules;

/// The API that an upstream speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    Chat,
    Responses,
    Anthropic,
}
