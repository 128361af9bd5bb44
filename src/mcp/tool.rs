//! A tool, as its server describes it.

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
