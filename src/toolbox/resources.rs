//! Resources and prompts come to the door as if they were tools, so that the same rules, profiles
//! and audit hold. Models reach resources through two tools of our own.

use std::sync::Arc;

use serde_json::json;

use super::{Catalog, Entry, Selection};
use crate::json::{Object, Raw, Text};
use crate::mcp::Tool;
use crate::transcript::ToolDefinition;

const LIST_TOOL: &str = "toolmux_list_resources";
const READ_TOOL: &str = "toolmux_read_resource";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tool,
    ListResources,
    ReadResource,
    GetPrompt,
}

impl Kind {
    pub const BESIDES_TOOLS: [Self; 3] = [Self::ListResources, Self::ReadResource, Self::GetPrompt];

    pub fn method(self) -> &'static str {
        match self {
            Self::Tool => "tools/call",
            Self::ListResources => "resources/list",
            Self::ReadResource => "resources/read",
            Self::GetPrompt => "prompts/get",
        }
    }

    pub(super) fn capability(self) -> &'static str {
        self.method().split('/').next().unwrap_or_default()
    }

    /// Rules spell it `mcp__SERVER__resources_read`.
    pub(super) fn as_tool(self) -> Tool {
        Tool {
            name: self.method().into(),
            description: None,
            input_schema: Raw::EMPTY_OBJECT,
            read_only: true,
            raw: Raw::EMPTY_OBJECT,
        }
    }
}

/// The two tools. Their schemas name the `servers`, if any are given.
pub(super) fn tools(servers: &[String]) -> Vec<Arc<ToolDefinition>> {
    let server = match servers {
        [] => json!({"type": "string"}),
        _ => json!({"type": "string", "enum": servers}),
    };
    let tools = [
        (
            LIST_TOOL,
            "Lists the resources (files, documents, data) of an MCP server, and its URI templates.",
            json!({"server": server}),
        ),
        (
            READ_TOOL,
            "Reads one resource of an MCP server.",
            json!({"server": server, "uri": {"type": "string"}}),
        ),
    ];
    let define = |(name, description, properties): (&str, &str, serde_json::Value)| {
        let required: Vec<_> =
            properties.as_object().into_iter().flatten().map(|(key, _)| key).collect();
        let parameters =
            Raw::of(&json!({"type": "object", "properties": properties, "required": required}));
        Arc::new(ToolDefinition {
            name: name.into(),
            description: Some(Text::new(description)),
            parameters,
        })
    };
    tools.map(define).into()
}

impl Catalog {
    /// The chosen servers that have resources which may be read.
    pub(super) fn servers_with_resources(&self, selection: &Selection) -> Vec<String> {
        let readable = self.besides_tools(Kind::ReadResource, selection);
        let holders = readable.filter(|entry| entry.about.has_resources());
        holders.map(|entry| entry.server.name.clone()).collect()
    }

    /// What a call of one of the two stands for, and its arguments there.
    pub fn resource_call(
        &self,
        selection: &Selection,
        name: &str,
        arguments: &Raw,
    ) -> Option<Result<(&Arc<Entry>, Raw), String>> {
        let kind = [(LIST_TOOL, Kind::ListResources), (READ_TOOL, Kind::ReadResource)]
            .into_iter()
            .find(|(tool, _)| *tool == name)?
            .1;
        let arguments = arguments.object().unwrap_or_default();
        let server: String = arguments.read("server").unwrap_or_default();
        let entry = self.besides_tools(kind, selection).find(|entry| entry.server.name == server);
        let uri = Object::of(arguments.get("uri").map(|uri| ("uri", uri.clone())));
        Some(
            entry
                .map(|entry| (entry, uri.into_raw()))
                .ok_or("`server` is none of the servers that have resources".into()),
        )
    }
}
