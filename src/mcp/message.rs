//! Reads JSON-RPC messages out of whatever a server prints.

use bytestring::ByteString;

use crate::json::{Object, Raw};

pub const METHOD_NOT_FOUND: i64 = -32601;

#[derive(Clone, Debug)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
}

pub enum Message {
    Reply { id: u64, outcome: Result<Raw, RpcError> },
    Request { id: Raw, method: String },
    Notification { method: String },
}

/// The messages on one line: none in a log line, several in a batch.
pub fn parse(line: &ByteString) -> Vec<Message> {
    if let Ok(object) = Object::parse(line) {
        return Message::read(object).into_iter().collect();
    }
    if let Ok(batch) = Raw::checked(line) {
        return batch.objects().filter_map(Message::read).collect();
    }
    // A `print` without a newline leaves its text in front of the next message.
    let starts = line.match_indices("{\"").map(|(at, _)| at).filter(|&at| at > 0).take(4);
    let mut objects = starts.filter_map(|at| Object::parse(&line.slice_ref(&line[at..])).ok());
    objects.find_map(Message::read).into_iter().collect()
}

impl Message {
    fn read(mut object: Object) -> Option<Self> {
        // A log line in JSON has an `id` and an `error` too.
        object.get("jsonrpc").or(object.get("result").filter(|result| result.is_object()))?;
        let id = object.take("id");
        if let Some(method) = object.read::<String>("method") {
            // A server that prints what it reads would otherwise have us answer our own request.
            let is_ours = ["tools/", "server/", "subscriptions/", "initialize"]
                .iter()
                .any(|start| method.starts_with(start));
            return match id {
                Some(id) => (!is_ours).then_some(Self::Request { id, method }),
                None => Some(Self::Notification { method }),
            };
        }
        let outcome = match object.get("error") {
            Some(error) => Err(RpcError::read(error)),
            None => Ok(object.take("result").unwrap_or(Raw::NULL)),
        };
        // Some servers answer our `7` as `"7"`.
        Some(Self::Reply { id: id?.as_str().trim_matches('"').parse().ok()?, outcome })
    }
}

impl RpcError {
    fn read(error: &Raw) -> Self {
        let fields = error.object().unwrap_or_default();
        let message = fields.text("message").or_else(|| error.text());
        Self {
            code: fields.read("code").unwrap_or_default(),
            message: message.map_or_else(|| error.as_str().to_owned(), |text| text.decode()),
        }
    }
}

/// The request that an unreadable line was meant to answer, so that it fails instead of hanging.
/// SDKs write `id` either before the result or last of all.
pub fn intended_id(start: &str, end: &str) -> Option<u64> {
    let (before_result, _) = start.split_once("\"result\"").or(start.split_once("\"error\""))?;
    let first =
        before_result.split_once("\"id\"").filter(|_| before_result.contains("\"jsonrpc\""));
    let last = || end.rsplit_once("\"jsonrpc\"")?.1.split_once("\"id\"");
    let digits = first.or_else(last)?.1.trim_start_matches([':', ' ', '"']);
    digits.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}
