//! A tool, as its server describes it.

use serde_json::Value;

use crate::config::Secrets;
use crate::json::{Raw, Text, Writer};

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    pub name: String,
    pub description: Option<Text>,
    pub input_schema: Raw,
    /// The server's own claim.
    pub read_only: bool,
    /// All of it, for clients of our own endpoint.
    pub raw: Raw,
}

impl Tool {
    /// Needs only a name, so that one sloppy tool does not cost the whole list.
    pub fn read(raw: Raw) -> Option<Self> {
        let tool = raw.object()?;
        let schema = tool.get("inputSchema").filter(|schema| schema.is_object());
        Some(Self {
            name: tool.read("name").filter(|name: &String| !name.is_empty())?,
            description: tool.text("description").map(Text::repaired),
            input_schema: schema.cloned().unwrap_or(Raw::literal(r#"{"type":"object"}"#)),
            read_only: tool.object("annotations").and_then(|hints| hints.read("readOnlyHint"))
                == Some(true),
            raw,
        })
    }

    /// Servers do put their connection strings into descriptions. Names and values have to stay.
    pub fn without(self, secrets: &Secrets) -> Self {
        let suspect = secrets.are_in(self.raw.as_str()).then(|| self.raw.parse().ok()).flatten();
        let masked =
            suspect.and_then(|mut tool| mask_descriptions(&mut tool, secrets).then_some(tool));
        masked.and_then(|tool| Self::read(Raw::of(&tool))).unwrap_or(self)
    }

    /// What a model and a person go by.
    pub fn write(&self, out: &mut Writer) {
        out.object(|out| {
            out.field("name", &self.name);
            out.optional("description", self.description.as_ref());
            out.field("inputSchema", &self.input_schema);
            out.key("annotations").object(|out| out.field("readOnlyHint", &self.read_only));
        });
    }
}

/// Says whether there was anything to mask.
fn mask_descriptions(value: &mut Value, secrets: &Secrets) -> bool {
    let member = |(key, value): (&String, &mut Value)| match value {
        Value::String(text) if key == "description" && secrets.are_in(text) => {
            *text = secrets.mask(text);
            true
        }
        _ => mask_descriptions(value, secrets),
    };
    match value {
        Value::Object(members) => members.iter_mut().fold(false, |any, it| member(it) | any),
        Value::Array(items) => {
            items.iter_mut().fold(false, |any, it| mask_descriptions(it, secrets) | any)
        }
        _ => false,
    }
}
