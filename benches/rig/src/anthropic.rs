//! The model's script in the shape of Anthropic's Messages API.

use crate::Result;
use crate::model::{Answer, Chat, Frames, respond, script, whole};
use hyper::Response;
use serde_json::{Value, json};
use std::time::Duration;

pub fn create(body: &[u8]) -> Result<Response<Frames>> {
    let chat: Chat = serde_json::from_slice(body)?;
    let usage = json!({"input_tokens": 10, "output_tokens": 5});
    // Each block, with the deltas in which it is streamed.
    let (blocks, stop_reason, gap): (Vec<(Value, Vec<Value>)>, _, _) = match script(&chat)? {
        Answer::Text(chunks, gap) => {
            let deltas = chunks.iter().map(|text| json!({"type": "text_delta", "text": text}));
            let block = json!({"type": "text", "text": chunks.concat()});
            (vec![(block, deltas.collect())], "end_turn", gap)
        }
        Answer::Calls(calls) => (calls.iter().map(tool_use).collect(), "tool_use", Duration::ZERO),
    };
    if chat.stream != Some(true) {
        let content: Vec<_> = blocks.into_iter().map(|(block, _)| block).collect();
        let message = json!({"content": content, "stop_reason": stop_reason, "usage": usage});
        return Ok(whole(200, message.to_string()));
    }

    let mut events = vec![("message_start", json!({"message": {"content": [], "usage": usage}}))];
    for (index, (mut block, deltas)) in blocks.into_iter().enumerate() {
        block.get_mut("text").into_iter().for_each(|text| *text = "".into());
        block.get_mut("input").into_iter().for_each(|input| *input = json!({}));
        events.push(("content_block_start", json!({"index": index, "content_block": block})));
        let delta = |delta| ("content_block_delta", json!({"index": index, "delta": delta}));
        events.extend(deltas.into_iter().map(delta));
        events.push(("content_block_stop", json!({"index": index})));
    }
    events.push(("message_delta", json!({"delta": {"stop_reason": stop_reason}, "usage": usage})));
    events.push(("message_stop", json!({})));
    let frames = events.into_iter().map(|(name, mut data)| {
        data["type"] = name.into();
        format!("event: {name}\ndata: {data}\n\n").into()
    });
    Ok(respond(200, "text/event-stream", frames.collect(), gap))
}

fn tool_use(call: &Value) -> (Value, Vec<Value>) {
    let (name, arguments) = (&call["function"]["name"], &call["function"]["arguments"]);
    let input: Value = arguments.as_str().and_then(|text| text.parse().ok()).unwrap_or_default();
    let block = json!({"type": "tool_use", "id": call["id"], "name": name, "input": input});
    (block, vec![json!({"type": "input_json_delta", "partial_json": arguments})])
}
