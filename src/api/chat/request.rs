//! Reads the few members of a request that the loop acts on, and leaves the rest as bytes.

use bytestring::ByteString;

use crate::api::{ApiError, extract::not_json, passthrough};
use crate::json::{Object, Raw};
use crate::transcript::{ClientTool, Message, Prompt, ToolChoice};

pub struct ChatRequest {
    pub model: String,
    pub prompt: Prompt,
    pub messages: Vec<Message>,
    /// Whether a stream ends with a chunk of usage.
    pub wants_usage: bool,
    /// Whether `n` is above 1.
    pub wants_several: bool,
}

impl ChatRequest {
    pub fn parse(body: &ByteString) -> Result<Self, ApiError> {
        let (mut options, messages) =
            Object::parse_with_list(body, "messages").map_err(not_json)?;
        let model = passthrough::model(&options)?;
        options.take("model");
        if options.take("messages").is_some() {
            return Err(not_json("`messages` is not a list"));
        }
        if messages.is_empty() || !messages.iter().all(Raw::is_object) {
            return Err(ApiError::invalid(
                "messages",
                "`messages` must be a list of one or more message objects.",
            ));
        }
        let stream = options.get("stream").map_or(Ok(false), Raw::parse);
        let stream =
            stream.map_err(|_| ApiError::invalid("stream", "`stream` must be true or false."))?;
        let tools = options
            .take("tools")
            .map_or(Some(Vec::new()), |tools| tools.list()?.into_iter().map(tool).collect());
        let tools = tools
            .ok_or_else(|| ApiError::invalid("tools", "`tools` must be a list of tool objects."))?;
        let tool_choice = options.take("tool_choice").map_or(Some(ToolChoice::Unset), tool_choice).ok_or_else(|| {
            ApiError::invalid("tool_choice", r#"`tool_choice` must be "none", "auto", "required", a named tool or `allowed_tools`."#)
        })?;
        let format = options.object("response_format").unwrap_or_default();
        let wants_json = matches!(format.read("type"), Some("json_object" | "json_schema"));
        Ok(Self {
            model,
            messages: messages.into_iter().map(Message::from).collect(),
            wants_usage: options
                .object("stream_options")
                .and_then(|stream| stream.read("include_usage"))
                == Some(true),
            wants_several: options.read::<f64>("n").is_some_and(|choices| choices > 1.0),
            prompt: Prompt { options, tools, tool_choice, stream, wants_json, foreign: None },
        })
    }
}

/// A provider's built-in tool has no name, and is passed on all the same.
fn tool(raw: Raw) -> Option<ClientTool> {
    Some(ClientTool { name: name(&raw.object()?).unwrap_or_default(), raw })
}

fn name(tool: &Object) -> Option<String> {
    tool.object("function").or_else(|| tool.object("custom"))?.read("name")
}

fn tool_choice(raw: Raw) -> Option<ToolChoice> {
    let Some(choice) = raw.object() else { return raw.parse().ok().map(ToolChoice::Mode) };
    let Some(mut allowed) = choice.object("allowed_tools") else {
        return Some(ToolChoice::Named { name: name(&choice)?, raw });
    };
    let names = allowed.objects("tools").filter_map(|tool| name(&tool)).collect();
    Some(ToolChoice::Among { mode: allowed.read("mode")?, names, tools: allowed.take("tools")? })
}
