//! The model's script in the Responses API's shape, for gateways whose tool loop is only there.

use crate::Result;
use crate::model::{Answer, Chat, Frames, respond, script, whole};
use hyper::Response;
use serde_json::{Value, json};
use std::time::Duration;

pub fn create(body: &[u8]) -> Result<Response<Frames>> {
    let chat: Chat = serde_json::from_slice(body)?;
    // Each output item, with the pieces in which it is streamed.
    let (items, kind, gap): (Vec<(Value, Vec<String>)>, _, _) = match script(&chat)? {
        Answer::Text(chunks, gap) => (vec![(message(&chunks), chunks)], "output_text", gap),
        Answer::Calls(calls) => {
            let items = calls.iter().map(function_call).collect();
            (items, "function_call_arguments", Duration::ZERO)
        }
    };
    let response = |status: &str, output: Vec<&Value>| {
        json!({
            "id": "resp_rig", "object": "response", "created_at": 1700000000, "model": "rig",
            "status": status, "output": output,
            "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15},
        })
    };
    let completed = response("completed", items.iter().map(|(item, _)| item).collect());
    if chat.stream != Some(true) {
        return Ok(whole(200, completed.to_string()));
    }

    let mut events = vec![("created".into(), json!({"response": response("in_progress", vec![])}))];
    for (index, (item, pieces)) in items.iter().enumerate() {
        let mut empty = item.clone();
        empty["status"] = "in_progress".into();
        let done_field = if kind == "output_text" {
            empty["content"] = json!([]);
            "text"
        } else {
            empty["arguments"] = "".into();
            "arguments"
        };
        let piece = |field: &str, text: &str| json!({"item_id": item["id"], "output_index": index, "content_index": 0, field: text});
        events.push(("output_item.added".into(), json!({"output_index": index, "item": empty})));
        events.extend(pieces.iter().map(|p| (format!("{kind}.delta"), piece("delta", p))));
        events.push((format!("{kind}.done"), piece(done_field, &pieces.concat())));
        events.push(("output_item.done".into(), json!({"output_index": index, "item": item})));
    }
    events.push(("completed".into(), json!({"response": completed})));
    let frames = events.into_iter().enumerate().map(|(number, (name, mut data))| {
        data["type"] = format!("response.{name}").into();
        data["sequence_number"] = number.into();
        format!("event: response.{name}\ndata: {data}\n\n").into()
    });
    Ok(respond(200, "text/event-stream", frames.collect(), gap))
}

fn message(chunks: &[String]) -> Value {
    json!({
        "type": "message", "id": "msg_rig", "role": "assistant", "status": "completed",
        "content": [{"type": "output_text", "text": chunks.concat(), "annotations": []}],
    })
}

fn function_call(call: &Value) -> (Value, Vec<String>) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let arguments = text(&call["function"]["arguments"]);
    let item = json!({
        "type": "function_call", "id": format!("fc_{}", text(&call["id"])), "call_id": call["id"],
        "name": call["function"]["name"], "arguments": arguments, "status": "completed",
    });
    (item, vec![arguments])
}
