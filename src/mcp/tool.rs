//! A tool, as its server describes it.

use crate::json::{Object, Raw, Text};

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    pub name: String,
    pub description: Option<Text>,
    pub input_schema: Raw,
    /// The server's own claim.
    pub read_only: bool,
}

impl Tool {
    /// Needs only a name, so that one sloppy tool does not cost the whole list.
    pub(super) fn read(tool: &Object) -> Option<Self> {
        let schema = tool.get("inputSchema").filter(|schema| schema.is_object());
        Some(Self {
            name: tool.read("name").filter(|name: &String| !name.is_empty())?,
            description: tool.text("description").map(Text::repaired),
            input_schema: schema.cloned().unwrap_or(Raw::literal(r#"{"type":"object"}"#)),
            read_only: tool.object("annotations").and_then(|hints| hints.read("readOnlyHint"))
                == Some(true),
        })
    }
}
