//! JSON-RPC messages: reading them out of whatever a program prints, and writing them.

use bytestring::ByteString;
use serde::de::IgnoredAny;

use crate::json::{Object, Raw, Writer};

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
pub const HEADER_MISMATCH: i64 = -32020;
pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;

/// Each costs a pass over the line.
const MOST_FALSE_STARTS: usize = 5;

/// Keys of a modern message's `_meta`.
pub mod meta {
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
}

#[derive(Clone, Debug)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    pub data: Option<Raw>,
}

pub type Outcome = Result<Raw, RpcError>;

#[derive(Clone)]
pub enum Message {
    Reply { id: Raw, outcome: Outcome },
    Request { id: Raw, method: String, params: Object },
    Notification { method: String, params: Object },
}

/// The messages on one line: none in a log line, several in a batch.
pub fn parse(line: &ByteString) -> Vec<Message> {
    if let Ok(object) = Object::parse(line) {
        return Message::read(object).into_iter().collect();
    }
    if let Ok(batch) = Raw::checked(line) {
        return batch.objects().filter_map(Message::read).collect();
    }
    among_text(line)
}

/// A `print` without a newline leaves its text before a message, or from another thread after it.
fn among_text(line: &ByteString) -> Vec<Message> {
    let (mut messages, mut rest, mut failures) = (Vec::new(), &line[..], 0);
    let opens_object = |text: &str| text[1..].trim_start().starts_with('"');
    while failures < MOST_FALSE_STARTS
        && let Some(start) =
            rest.match_indices('{').map(|(at, _)| &rest[at..]).find(|text| opens_object(text))
    {
        let mut values = serde_json::Deserializer::from_str(start).into_iter::<IgnoredAny>();
        let is_json = values.next().is_some_and(|value| value.is_ok());
        let (json, after) = start.split_at(if is_json { values.byte_offset() } else { 1 });
        // What stands inside a broken message is its data, however it looks.
        if is_json && (failures == 0 || after.trim().is_empty()) {
            messages.extend(Object::parse(&line.slice_ref(json)).ok().and_then(Message::read));
        }
        (rest, failures) = (after, failures + usize::from(!is_json));
    }
    messages
}

impl Message {
    pub fn notification(method: &str, params: Object) -> Self {
        Self::Notification { method: method.into(), params }
    }

    pub fn read(mut object: Object) -> Option<Self> {
        // A log line in JSON has an `id` and an `error` too.
        object.get("jsonrpc").or(object.get("result").filter(|result| result.is_object()))?;
        let (id, params) = (object.take("id"), object.object("params").unwrap_or_default());
        Some(match (object.read("method"), id) {
            (Some(method), Some(id)) => Self::Request { id, method, params },
            (Some(method), None) => Self::Notification { method, params },
            (None, id) => {
                let error = object.get("error").map(RpcError::read);
                Self::Reply {
                    id: id.unwrap_or(Raw::NULL),
                    outcome: error
                        .map_or_else(|| Ok(object.take("result").unwrap_or(Raw::NULL)), Err),
                }
            }
        })
    }

    /// On one line.
    pub fn write(&self, out: &mut Writer) {
        let call = |method: &str, params: &Object, out: &mut Writer| {
            out.field("method", method);
            out.key("params").object(|out| {
                params.iter().for_each(|(key, value)| out.field(key, &value.on_one_line()))
            });
        };
        out.object(|out| {
            out.field("jsonrpc", "2.0");
            match self {
                Self::Notification { method, params } => call(method, params, out),
                Self::Request { id, method, params } => {
                    out.field("id", id);
                    call(method, params, out);
                }
                Self::Reply { id, outcome } => {
                    out.field("id", id);
                    match outcome {
                        Ok(result) => out.field("result", &result.on_one_line()),
                        Err(error) => out.key("error").object(|out| error.write_members(out)),
                    }
                }
            }
        });
    }
}

/// One of our own ids, which some servers answer as `"7"` or `7.0` for `7`.
pub fn own_id(id: &Raw) -> Option<u64> {
    id.as_str().trim_matches('"').trim_end_matches(".0").parse().ok()
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn no_such_method() -> Self {
        Self::new(METHOD_NOT_FOUND, "Method not found")
    }

    fn read(error: &Raw) -> Self {
        let mut fields = error.object().unwrap_or_default();
        let message = fields.text("message").or_else(|| error.text());
        Self {
            code: fields.read("code").unwrap_or_default(),
            message: message.map_or_else(|| error.as_str().to_owned(), |text| text.decode()),
            data: fields.take("data"),
        }
    }

    fn write_members(&self, out: &mut Writer) {
        out.field("code", &Raw::of(&self.code));
        out.field("message", &self.message);
        out.optional("data", self.data.as_ref().map(Raw::on_one_line).as_ref());
    }
}

/// The request that an unreadable line was meant to answer, so that it fails instead of hanging.
/// SDKs write `id` either before the result or last of all.
pub(super) fn intended_id(start: &str, end: &str) -> Option<u64> {
    let (before_result, _) = start.split_once("\"result\"").or(start.split_once("\"error\""))?;
    let first =
        before_result.split_once("\"id\"").filter(|_| before_result.contains("\"jsonrpc\""));
    let last = || end.rsplit_once("\"jsonrpc\"")?.1.split_once("\"id\"");
    let digits = first.or_else(last)?.1.trim_start_matches([':', ' ', '"']);
    digits.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}
