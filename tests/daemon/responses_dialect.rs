//! A Chat Completions client over a Responses upstream.

use crate::support::*;

fn start() -> Daemon {
    Daemon::trusting("upstreams.up.api = 'responses'")
}

fn response(output: &[Value]) -> Value {
    let usage = json!({"input_tokens": 10, "output_tokens": 5, "total_tokens": 15, "output_tokens_details": {"reasoning_tokens": 3}});
    json!({"status": "completed", "error": null, "output": output, "usage": usage})
}

fn message(text: &str) -> Value {
    json!({"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
}

fn function_call(name: &str, arguments: &str) -> Value {
    json!({"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": name, "arguments": arguments})
}

fn step(output: &[Value], stream: bool) -> Step {
    if !stream {
        return Step::json(200, response(output));
    }
    let events = output.iter().flat_map(|item| {
        let text = item["content"][0]
            .get("text")
            .map(|text| json!({"type": "response.output_text.delta", "delta": text}));
        let thought = item["summary"][0]
            .get("text")
            .map(|text| json!({"type": "response.reasoning_summary_text.delta", "delta": text}));
        [
            Some(json!({"type": "response.output_item.added"})),
            text,
            thought,
            Some(json!({"type": "response.output_item.done", "item": item})),
        ]
    });
    Step::events(
        events
            .flatten()
            .chain([json!({"type": "response.completed", "response": response(output)})]),
    )
}

#[test]
fn a_tool_round_hands_the_reasoning_back_whole() {
    let daemon = start();
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Think."}], "encrypted_content": "opaque"});
    let unsendable = json!({"type": "reasoning", "id": "rs_2", "summary": []});
    let made = function_call("mcp__s__echo", r#"{"n":1}"#);
    for stream in [false, true] {
        daemon.model.script([
            step(&[reasoning.clone(), made.clone(), unsendable.clone()], stream),
            step(&[message("One.")], stream),
        ]);

        let reply =
            daemon.chat(json!({"stream": stream, "stream_options": {"include_usage": true}})).ok();

        assert_eq!(
            *reply.message(),
            json!({"role": "assistant", "content": "One.", "reasoning_content": "Think."})
        );
        let usage = json!({"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30, "completion_tokens_details": {"reasoning_tokens": 6}});
        assert_eq!(reply.json["usage"], usage);
        let (sent, result) = (
            daemon.model.last(),
            json!({"type": "function_call_output", "call_id": "call_1", "output": r#"{"n":1}"#}),
        );
        assert_eq!(
            sent["input"],
            json!([{"type": "message", "role": "user", "content": "go"}, reasoning, made, result])
        );
        assert_eq!((&sent["store"], &sent["stream_options"]), (&json!(false), &Value::Null));
        assert_eq!(
            sent["tools"][0],
            json!({"type": "function", "name": "mcp__s__act", "parameters": {"type": "object", "properties": {}}, "strict": false})
        );
    }
    assert_eq!(daemon.model.requests()[0].path, "/v1/responses");
}

#[test]
fn options_tools_and_history_keep_their_meaning() {
    let daemon = start();
    daemon.model.script([step(&[function_call("mine", "{}")], false)]);
    let request = json!({
        "max_tokens": 50, "temperature": 0.5, "reasoning_effort": "high", "verbosity": "low", "n": 1, "stop": null, "presence_penalty": 0,
        "response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "object"}, "strict": true}},
        "tools": [{"type": "function", "function": {"name": "mine"}}],
        "tool_choice": {"type": "function", "function": {"name": "mine"}},
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": "data:x"}}]},
            {"role": "assistant", "content": [{"type": "text", "text": "Wait."}], "tool_calls": [call("k", "/mine", &json!({}))]},
            {"role": "tool", "tool_call_id": "k", "content": "42"},
        ],
    });

    let reply = Reply::to(daemon.chatting(request).header("x-toolmux-servers", "none")).ok();

    assert_eq!(reply.message()["tool_calls"], json!([call("call_1", "/mine", &json!({}))]));
    let expected = json!({
        "model": "m", "max_output_tokens": 50, "temperature": 0.5, "reasoning": {"effort": "high"}, "store": false,
        "text": {"verbosity": "low", "format": {"type": "json_schema", "name": "x", "schema": {"type": "object"}, "strict": true}},
        "tools": [{"type": "function", "name": "mine", "strict": false, "parameters": {"type": "object", "properties": {}}}],
        "tool_choice": {"type": "function", "name": "mine"},
        "input": [
            {"type": "message", "role": "system", "content": "Be brief."},
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "See"}, {"type": "input_image", "image_url": "data:x", "detail": "auto"}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
            {"type": "function_call", "call_id": "k", "name": "mine", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "k", "output": "42"},
        ],
    });
    assert_eq!(daemon.model.last(), expected);
}

#[test]
fn what_cannot_be_kept_is_refused_by_name() {
    let daemon = start();
    let audio = json!([{"role": "user", "content": [{"type": "input_audio"}]}]);
    for (param, value) in [
        ("stop", json!(["END"])),
        ("seed", json!(1)),
        ("n", json!(2)),
        ("logit_bias", json!({"1": 5})),
        ("messages", audio),
    ] {
        assert_holds(
            daemon.chat(json!({param: value})).error(400, "unsupported_parameter"),
            &format!("`{param}`"),
        );
    }
    assert!(daemon.model.requests().is_empty());
}

#[test]
fn an_incomplete_response_ends_with_length_and_runs_nothing() {
    let daemon = start();
    let mut cut = response(&[message("So"), function_call("mcp__s__write", "{\"pa")]);
    (cut["status"], cut["incomplete_details"]) =
        (json!("incomplete"), json!({"reason": "max_output_tokens"}));
    daemon.model.script([Step::json(200, cut)]);

    let reply = daemon.chat(json!({})).ok();

    assert_eq!((reply.text(), reply.finish_reason()), ("So", &json!("length")));
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn a_failed_response_is_an_error_in_its_own_words() {
    let daemon = start();
    let error = json!({"code": "invalid_prompt", "message": "No."});
    let failed =
        json!({"type": "response.failed", "response": {"status": "failed", "error": error}});
    daemon.model.script([
        Step::events([failed]),
        Step::events([json!({"type": "error", "code": "bad", "message": "Never."})]),
    ]);

    assert_eq!(daemon.chat(json!({"stream": true})).error(200, "invalid_prompt"), "No.");
    assert_eq!(daemon.chat(json!({"stream": true})).error(200, "bad"), "Never.");
}

#[test]
fn an_image_travels_inside_its_result() {
    let daemon = start();
    let result = json!({"result": {"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]}});
    daemon.model.script([
        step(&[function_call("mcp__s__act", &result.to_string())], false),
        step(&[message("A dot.")], false),
    ]);

    daemon.chat(json!({})).ok();

    assert_eq!(
        daemon.model.last()["input"][2]["output"][1],
        json!({"type": "input_image", "image_url": "data:image/png;base64,AAAA"})
    );
}
