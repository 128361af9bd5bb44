//! Reads a request twice over: as it came, for a Responses upstream, and in the terms of Chat
//! Completions, for the loop and every other upstream.

use bytes::Bytes;
use bytestring::ByteString;

use super::namespaces::Namespaces;
use super::servers::Servers;
use super::stored::ResponseId;
use super::tools::{Tools, nested};
use crate::api::{ApiError, Code, extract::not_json, passthrough};
use crate::json::{Object, Raw, Text};
use crate::provider::Dialect;
use crate::transcript::{ForeignPrompt, Lost, Prompt};

pub struct Request {
    pub model: String,
    pub prompt: Prompt,
    pub instructions: Option<Text>,
    pub items: Vec<Raw>,
    pub previous: Option<ResponseId>,
    pub servers: Servers,
    pub namespaces: Namespaces,
    pub echo: Bytes,
    pub stores: bool,
    pub max_calls: Option<usize>,
}

impl Request {
    pub fn parse(body: &ByteString) -> Result<Self, ApiError> {
        let (mut options, mut items) = Object::parse_with_list(body, "input").map_err(not_json)?;
        let (model, echo) = (passthrough::model(&options)?, super::echo::members(&options));
        options.take("model");
        if let Some(text) = options.take("input") {
            text.text().ok_or_else(|| {
                ApiError::invalid("input", "`input` must be a text, or a list of items.")
            })?;
            items.push(Object::of([("role", Raw::of("user")), ("content", text)]).into_raw());
        }
        if take::<bool>(&mut options, "background")? == Some(true) {
            return Err(unsupported("background", "Stream the response instead."));
        }
        if options.take("conversation").is_some() {
            return Err(unsupported("conversation", "Use `previous_response_id` instead."));
        }
        let previous = take::<String>(&mut options, "previous_response_id")?;
        let previous =
            previous.map(|id| id.parse()).transpose().map_err(ApiError::about_previous)?;
        let instructions =
            take::<Text>(&mut options, "instructions")?.filter(|text| !text.is_empty());
        let stores = take(&mut options, "store")?.unwrap_or(true);
        let stream = read(&options, "stream")?.unwrap_or(false);
        let max_calls = read(&options, "max_tool_calls")?;

        let Tools { theirs, original, choice, servers, namespaces, mut lost } =
            Tools::read(options.take("tools"), options.take("tool_choice"))?;
        let chat = chat_options(&options, stream, &mut lost);
        let format = chat.object("response_format").unwrap_or_default();
        // We are the store, and send the whole conversation in every round.
        options.push("store", Raw::literal("false"));
        let foreign = ForeignPrompt {
            api: Dialect::Responses,
            options,
            tools: original,
            has_instructions: instructions.is_some(),
            lost,
        };
        let prompt = Prompt {
            wants_json: matches!(format.read("type"), Some("json_object" | "json_schema")),
            options: chat,
            tools: theirs,
            tool_choice: choice,
            stream,
            foreign: Some(foreign.into()),
        };
        Ok(Self {
            model,
            prompt,
            instructions,
            items,
            previous,
            servers,
            namespaces,
            echo,
            stores,
            max_calls,
        })
    }
}

fn chat_options(given: &Object, stream: bool, lost: &mut Option<Lost>) -> Object {
    let mut chat = Object::default();
    for (key, value) in given.iter().filter(|(_, value)| !value.is_null()) {
        let inner = |member| value.object().and_then(|mut object| object.take(member));
        let mut set =
            |key, value: Option<Raw>| value.into_iter().for_each(|value| chat.set(key, value));
        match key {
            "max_output_tokens" => set("max_tokens", Some(value.clone())),
            "reasoning" => set("reasoning_effort", inner("effort")),
            "text" => {
                let format = inner("format").and_then(|format| format.object());
                set(
                    "response_format",
                    format.filter(|format| format.read("type") != Some("text")).map(nested),
                );
                set("verbosity", inner("verbosity"));
            }
            "include" => set(
                "logprobs",
                value.as_str().contains("output_text.logprobs").then(|| Raw::of(&true)),
            ),
            "top_logprobs" if value.as_str() == "0" => {}
            "top_logprobs" => {
                set("logprobs", Some(Raw::of(&true)));
                set(key, Some(value.clone()));
            }
            "prompt" | "context_management" => {
                *lost =
                    Some(Lost { param: key.into(), why: "only the Responses API has it".into() });
            }
            // These are ours to honour.
            "metadata" | "truncation" | "max_tool_calls" | "stream_options" | "client_metadata" => {
            }
            _ => set(key, Some(value.clone())),
        }
    }
    // A response always has its usage.
    if stream {
        chat.push("stream_options", Raw::literal(r#"{"include_usage":true}"#));
    }
    chat
}

fn read<T: serde::de::DeserializeOwned>(
    options: &Object,
    key: &str,
) -> Result<Option<T>, ApiError> {
    let value = options.get(key).map(Raw::parse).transpose();
    value.map_err(|_| ApiError::invalid(key, format!("`{key}` has a value of the wrong type.")))
}

fn take<T: serde::de::DeserializeOwned>(
    options: &mut Object,
    key: &str,
) -> Result<Option<T>, ApiError> {
    read(options, key).inspect(|_| _ = options.take(key))
}

fn unsupported(param: &str, advice: &str) -> ApiError {
    ApiError::new(Code::UnsupportedParameter, format!("toolmux has no `{param}`. {advice}"))
        .about(param)
}
