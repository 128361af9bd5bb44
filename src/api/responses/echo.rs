//! The members of a response that repeat its request.

use bytes::Bytes;

use crate::json::{Object, Raw, Writer};

/// With what each means when it is left out. Strict clients want every one of them.
const ECHOED: [(&str, &str); 21] = [
    ("model", "null"),
    ("instructions", "null"),
    ("previous_response_id", "null"),
    ("tool_choice", r#""auto""#),
    ("parallel_tool_calls", "true"),
    ("text", r#"{"format":{"type":"text"}}"#),
    ("reasoning", "null"),
    ("temperature", "1"),
    ("top_p", "1"),
    ("presence_penalty", "0"),
    ("frequency_penalty", "0"),
    ("top_logprobs", "0"),
    ("max_output_tokens", "null"),
    ("max_tool_calls", "null"),
    ("truncation", r#""disabled""#),
    ("store", "true"),
    ("background", "false"),
    ("service_tier", r#""default""#),
    ("metadata", "{}"),
    ("safety_identifier", "null"),
    ("prompt_cache_key", "null"),
];

/// Joined, for [`Writer::splice`].
pub fn members(request: &Object) -> Bytes {
    let members = Writer::build(|out| {
        for (key, default) in ECHOED {
            out.field(key, &request.get(key).map_or(Raw::literal(default), Raw::on_one_line));
        }
        out.key("tools").list(|out| {
            for mut tool in request.objects("tools") {
                // A hosted server's credentials are not to be stored or sent back.
                tool.take("authorization");
                tool.take("headers");
                out.value(&tool.into_raw().on_one_line());
            }
        });
    });
    members.into_bytes()
}
