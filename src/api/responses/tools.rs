//! Sorts a request's tools into the client's, the provider's and ours.

use std::collections::HashSet;

use super::{namespaces::Namespaces, servers::Servers};
use crate::api::ApiError;
use crate::json::{Object, Raw};
use crate::transcript::{ClientTool, Lost, ToolChoice};
use crate::wording::excerpt;

/// What makes an `mcp` tool the provider's to reach. We never connect to an address in a request.
const ADDRESSES: [&str; 3] = ["server_url", "connector_id", "tunnel_id"];

pub struct Tools {
    pub theirs: Vec<ClientTool>,
    pub original: Vec<Raw>,
    pub choice: ToolChoice,
    pub servers: Servers,
    pub namespaces: Namespaces,
    pub lost: Option<Lost>,
}

impl Tools {
    pub fn read(tools: Option<Raw>, choice: Option<Raw>) -> Result<Self, ApiError> {
        let invalid = || {
            ApiError::invalid(
                "tools",
                "`tools` must be a list of tool objects, each with a `type`.",
            )
        };
        let mut all = Self {
            theirs: Vec::new(),
            original: Vec::new(),
            choice: ToolChoice::Unset,
            servers: Servers::default(),
            namespaces: Namespaces::default(),
            lost: None,
        };
        let listed = tools.map_or(Some(Vec::new()), |tools| tools.list()).ok_or_else(invalid)?;
        let opened: Vec<_> =
            listed.iter().map(Raw::object).collect::<Option<_>>().ok_or_else(invalid)?;
        let is_function = |tool: &&Object| matches!(tool.read("type"), Some("function" | "custom"));
        let mut taken: HashSet<_> =
            opened.iter().filter(is_function).filter_map(|tool| tool.read("name")).collect();
        let is_free =
            choice.as_ref().is_none_or(|choice| matches!(choice.parse(), Ok("auto" | "none")));
        for (raw, tool) in listed.into_iter().zip(opened) {
            match tool.read("type").ok_or_else(invalid)? {
                "mcp" if ADDRESSES.iter().all(|key| tool.get(key).is_none()) => {
                    all.servers.add(&raw)?;
                    continue;
                }
                "function" | "custom" => all.add_function(tool)?,
                "namespace" => {
                    let tools = all.namespaces.flatten(&tool, &mut taken);
                    tools.into_iter().try_for_each(|tool| all.add_function(tool))?;
                }
                // It asks for the provider's cache and not for the web, and others have none.
                "web_search" if is_free && tool.read("external_web_access") == Some(false) => {}
                kind => all.add_built_in(kind, &tool, &raw),
            }
            all.original.push(raw);
        }
        if let Some(choice) = choice {
            all.choice = all.read_choice(choice).ok_or_else(|| {
                ApiError::invalid("tool_choice", r#"`tool_choice` must be "none", "auto", "required", a tool or `allowed_tools`."#)
            })?;
        }
        Ok(all)
    }

    fn add_function(&mut self, tool: Object) -> Result<(), ApiError> {
        let nameless =
            || ApiError::invalid("tools", "A function needs a `name`, beside its `type`.");
        self.theirs
            .push(ClientTool { name: tool.read("name").ok_or_else(nameless)?, raw: nested(tool) });
        Ok(())
    }

    fn add_built_in(&mut self, kind: &str, tool: &Object, raw: &Raw) {
        let why = match kind {
            "mcp" => "it reaches no MCP server by its address; a `server_label` alone names one of toolmux's".into(),
            kind => format!("it has no built-in tool `{}`", excerpt(kind, 100)),
        };
        self.lost = Some(Lost { param: "tools".into(), why });
        self.servers.hosted.extend(tool.read("server_label"));
        self.theirs.push(ClientTool { name: String::new(), raw: raw.clone() });
    }

    fn read_choice(&mut self, raw: Raw) -> Option<ToolChoice> {
        let Some(choice) = raw.object() else { return raw.parse().ok().map(ToolChoice::Mode) };
        Some(match choice.read("type")? {
            "function" | "custom" => {
                ToolChoice::Named { name: choice.read("name")?, raw: nested(choice) }
            }
            "allowed_tools" => {
                let (ours, theirs): (Vec<_>, Vec<_>) =
                    choice.objects("tools").partition(|tool| self.servers.is_ours(tool));
                self.servers.chosen.extend(
                    ours.iter()
                        .filter_map(|tool| Some((tool.read("server_label")?, tool.read("name")))),
                );
                let names =
                    theirs.iter().map(|tool| tool.read("name").unwrap_or_default()).collect();
                let tools = Raw::of(&theirs.into_iter().map(nested).collect::<Vec<_>>());
                ToolChoice::Among { mode: choice.read("mode")?, names, tools }
            }
            "mcp" if self.servers.is_ours(&choice) => {
                self.servers.chosen.push((choice.read("server_label")?, choice.read("name")));
                ToolChoice::Unset
            }
            _ => ToolChoice::Named { name: String::new(), raw },
        })
    }
}

/// `{"type": "x", …}` becomes `{"type": "x", "x": {…}}`, as Chat Completions has its tools,
/// choices and formats.
pub fn nested(mut flat: Object) -> Raw {
    let kind: String = flat.read("type").unwrap_or_default();
    if !["function", "custom", "json_schema", "grammar"].contains(&&*kind) {
        return flat.into_raw();
    }
    if let Some(format) = flat.object("format") {
        flat.set("format", nested(format));
    }
    let shared =
        ["name", "description", "parameters", "schema", "strict", "format", "definition", "syntax"];
    let inner = flat.iter().filter(|(key, value)| shared.contains(key) && !value.is_null());
    let inner = Object::of(inner.map(|(key, value)| (key, value.clone())));
    Object::of([("type", Raw::of(&kind)), (&*kind, inner.into_raw())]).into_raw()
}
