//! What we answer as a server, whatever it is that we serve.

use serde_json::json;

use super::message::{INVALID_PARAMS, UNSUPPORTED_VERSION, meta};
use super::{LEGACY, MODERN, RpcError, client_info};
use crate::json::{Object, Raw};

fn supported() -> Vec<&'static str> {
    [MODERN].into_iter().chain(LEGACY).collect()
}

/// Whether a request is of the era without sessions. `header` is its `MCP-Protocol-Version`.
pub fn is_modern(params: &Object, header: Option<&str>) -> Result<bool, RpcError> {
    let meta = params.object("_meta").unwrap_or_default();
    let named = meta.read::<String>(meta::VERSION);
    match named.as_deref().or(header) {
        Some(MODERN) if named.is_some() && meta.object(meta::CAPABILITIES).is_some() => Ok(true),
        Some(MODERN) => Err(RpcError::new(
            INVALID_PARAMS,
            format!("`_meta` has to hold {} and {}.", meta::VERSION, meta::CAPABILITIES),
        )),
        revision => check_revision(revision).map(|()| false),
    }
}

pub fn check_revision(revision: Option<&str>) -> Result<(), RpcError> {
    match revision {
        Some(unknown) if unknown != MODERN && !LEGACY.contains(&unknown) => Err(RpcError {
            code: UNSUPPORTED_VERSION,
            message: "Unsupported protocol version".into(),
            data: Some(Raw::of(&json!({"requested": unknown, "supported": supported()}))),
        }),
        _ => Ok(()),
    }
}

/// For the params of `initialize`.
pub fn agreed_revision(params: &Object) -> &'static str {
    let asked = params.read::<&str>("protocolVersion");
    LEGACY.into_iter().find(|known| asked == Some(known)).unwrap_or(LEGACY[0])
}

/// The result of `initialize`.
pub fn welcome(revision: &str, capabilities: Raw, instructions: Option<Raw>) -> Raw {
    let members = [
        ("protocolVersion", Raw::of(revision)),
        ("capabilities", capabilities),
        ("serverInfo", client_info()),
    ];
    Object::of(members.into_iter().chain(instructions.map(|text| ("instructions", text))))
        .into_raw()
}

/// The result of `server/discover`.
pub fn discovery(capabilities: Raw, instructions: Option<Raw>) -> Raw {
    let members = [
        ("resultType", Raw::of("complete")),
        ("supportedVersions", Raw::of(&supported())),
        ("capabilities", capabilities),
        ("_meta", Object::of([(meta::SERVER_INFO, client_info())]).into_raw()),
    ];
    Object::of(members.into_iter().chain(instructions.map(|text| ("instructions", text))))
        .into_raw()
        .after(uncached())
}

pub fn list(key: &str, items: &[Raw], revision: &str) -> Raw {
    let mut result = Object::default();
    if revision == MODERN {
        result = uncached();
        result.push("resultType", Raw::of("complete"));
    }
    result.push(key, Raw::of(items));
    result.into_raw()
}

/// What we say depends on the key and on a config that can change at any time.
pub fn uncached() -> Object {
    Object::of([("ttlMs", Raw::literal("0")), ("cacheScope", Raw::of("private"))])
}

/// A tool result of our own, which suits every revision.
pub fn text_result(text: &str, structured: Option<Raw>, is_error: bool) -> Raw {
    let result = json!({
        "resultType": "complete",
        "content": [{"type": "text", "text": text}],
        "isError": is_error,
    });
    Raw::of(&result).after(Object::of(structured.map(|value| ("structuredContent", value))))
}

/// Those whose changes a client can hear of.
pub const LISTS: [&str; 3] = ["tools", "prompts", "resources"];
