//! A Chat Completions client over an Anthropic upstream.

use crate::support::*;

fn start() -> Daemon {
    Daemon::trusting("upstreams.up.api = 'anthropic'\nupstreams.up.api_key = 'sk-ant-upstream'")
}

fn reply(content: Value, stop_reason: &str) -> Step {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 7});
    Step::json(
        200,
        json!({"type": "message", "content": content, "stop_reason": stop_reason, "usage": usage}),
    )
}

fn text(text: &str) -> Step {
    reply(json!([{"type": "text", "text": text}]), "end_turn")
}

fn tool_use(tool: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": "toolu_1", "name": format!("mcp__s__{tool}"), "input": input})
}

#[test]
fn thinking_goes_back_whole_and_the_growing_prompt_is_cached() {
    let daemon = start();
    let thoughts = [
        json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}),
        json!({"type": "redacted_thinking", "data": "b3Bh"}),
    ];
    let content = json!([thoughts[0], thoughts[1], tool_use("echo", json!({"zebra": "z"}))]);
    daemon.model.script([reply(content.clone(), "tool_use"), text("Done.")]);

    let messages =
        json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}]);
    let answer = daemon.chat(json!({"messages": messages, "reasoning_effort": "high"})).ok();

    assert_eq!((answer.text(), &answer.message()["reasoning_content"]), ("Done.", &json!("Hm.")));
    assert_eq!(answer.json["usage"]["prompt_tokens"], 250);
    assert_eq!(
        answer.json["usage"]["prompt_tokens_details"],
        json!({"cached_tokens": 200, "cache_write_tokens": 40})
    );
    let (sent, last) = (&daemon.model.requests()[1], daemon.model.last());
    assert_eq!((&*sent.path, &*sent.headers["x-api-key"]), ("/v1/messages", "sk-ant-upstream"));
    assert!(!sent.headers.contains_key("authorization"));
    assert_eq!(
        (&last["thinking"]["type"], &last["output_config"]["effort"]),
        (&json!("adaptive"), &json!("high"))
    );
    assert_eq!(last["messages"][1]["content"], content);
    assert_eq!(last["tools"], daemon.model.request(0)["tools"]);
    for place in ["/tools/3", "/system/0", "/messages/0/content/0", "/messages/2/content/0"] {
        assert_eq!(last.pointer(place).unwrap()["cache_control"]["type"], "ephemeral", "{place}");
    }
    assert_eq!(sent.body.matches("cache_control").count(), 4);
}

#[test]
fn images_reach_it_from_the_user_and_from_tools() {
    let daemon = start();
    let image = json!({"result": {"isError": true, "content": [{"type": "image", "mimeType": "image/png", "data": "aGk="}]}});
    daemon.model.script([reply(json!([tool_use("act", image)]), "tool_use"), text("Seen.")]);
    let part = |url: &str| json!({"type": "image_url", "image_url": {"url": url}});
    let content = json!([part("data:image/jpeg;base64,/9j/"), part("https://example.com/a.png"), {"type": "text", "text": " \n"}]);

    daemon.chat(json!({"messages": [{"role": "user", "content": content}]})).ok();

    let messages = &daemon.model.last()["messages"];
    assert_eq!(
        pluck(&messages[0]["content"], "/source"),
        [
            json!({"type": "base64", "media_type": "image/jpeg", "data": "/9j/"}),
            json!({"type": "url", "url": "https://example.com/a.png"})
        ]
    );
    let result = &messages[2]["content"][0];
    assert_eq!(
        (&result["is_error"], &result["content"][1]["source"]["data"]),
        (&json!(true), &json!("aGk="))
    );
}

#[test]
fn options_keep_their_meaning_or_are_refused_by_name() {
    let daemon = start();
    daemon.model.script([text("{}")]);
    let format =
        json!({"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}});
    daemon.chat(json!({"model": "claude-haiku-4-5", "stop": "END", "user": "ann@example.com", "max_tokens": 4000, "reasoning_effort": "high", "n": 1,
        "tool_choice": "required", "parallel_tool_calls": false, "response_format": format})).ok();

    let sent = daemon.model.last();
    assert_eq!(sent["stop_sequences"], json!(["END"]));
    assert!(!sent["metadata"]["user_id"].as_str().unwrap().contains('@'));
    assert_eq!(
        (&sent["max_tokens"], &sent["thinking"]),
        (&json!(4000), &json!({"type": "enabled", "budget_tokens": 2000}))
    );
    assert_eq!(sent["tool_choice"], json!({"type": "any", "disable_parallel_tool_use": true}));
    assert_eq!(
        sent["output_config"],
        json!({"format": {"type": "json_schema", "schema": {"type": "object"}}})
    );
    for (param, value) in [
        ("seed", json!(1)),
        ("service_tier", json!("flex")),
        ("response_format", json!({"type": "json_object"})),
        ("tools", json!([{"type": "custom", "custom": {"name": "c"}}])),
    ] {
        let refusal = daemon.chat(json!({param: value}));
        assert_holds(refusal.error(400, "unsupported_parameter"), param);
    }
}

#[test]
fn a_history_from_another_provider_becomes_turns_that_alternate() {
    let daemon = start();
    daemon.model.script([text("Yes.")]);
    let calls = [call("functions.f:0", "/f", &json!("")), call("b", "/f", &json!({"x": 1}))];
    daemon.chat(json!({"messages": [
        {"role": "user", "content": "One."}, {"role": "user", "content": "Two."},
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "functions.f:0", "content": ""}, {"role": "tool", "tool_call_id": "b", "content": "ok"},
        {"role": "developer", "content": "Late."}, {"role": "user", "content": "Well?"},
    ]})).ok();

    let sent = daemon.model.last();
    assert_eq!(pluck(&sent["messages"], "/role"), ["user", "assistant", "user"]);
    assert_eq!(sent["system"][0]["text"], "Late.");
    let (made, answered) = (&sent["messages"][1]["content"], &sent["messages"][2]["content"]);
    assert_eq!(pluck(made, "/input"), [json!({}), json!({"x": 1})]);
    assert_eq!(pluck(made, "/id"), pluck(answered, "/tool_use_id")[..2]);
    assert!(made[0]["id"].as_str().unwrap().bytes().all(|byte| byte.is_ascii_alphanumeric()));
}

#[test]
fn a_call_that_was_cut_off_does_not_run() {
    let daemon = start();
    daemon.model.script([reply(json!([tool_use("write", json!({"path": "a"}))]), "max_tokens")]);
    assert_eq!(daemon.chat(json!({})).ok().finish_reason(), "length");
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn the_last_round_keeps_its_tools_and_forbids_them() {
    let daemon = Daemon::trusting("upstreams.up.api = 'anthropic'\nlimits.max_rounds = 1");
    daemon.model.script([reply(json!([tool_use("echo", json!({}))]), "tool_use"), text("Done.")]);
    daemon.chat(json!({})).ok();
    assert_eq!(daemon.model.last()["tools"], daemon.model.request(0)["tools"]);
    assert_eq!(daemon.model.last()["tool_choice"], json!({"type": "none"}));
}

#[test]
fn an_overload_in_a_stream_is_retried_and_a_cut_stream_is_an_error() {
    let daemon = start();
    let overloaded =
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    let begun = json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Ha"}});
    daemon.model.script([Step::events([overloaded]), Step::events([begun])]);
    let answer = daemon.chat(json!({"stream": true}));
    assert_eq!(answer.text(), "Ha");
    assert_holds(answer.error(200, "upstream_error"), "broke off");
}

#[test]
fn an_image_is_not_counted_as_text() {
    let daemon = Daemon::with("upstreams.up.api = 'anthropic'\nupstreams.up.context_tokens = 8000");
    daemon.model.script([text("Seen.")]);
    let image = json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{}", "aG9/".repeat(50_000))}});
    daemon.chat(json!({"messages": [{"role": "user", "content": [image]}]})).ok();
}

#[test]
fn a_whole_call_that_failed_its_schema_does_not_run() {
    let daemon = start();
    let content = json!([tool_use("write", json!({"path": "a"})), {"type": "text", "text": "So."}]);
    daemon.model.script([reply(content, "schema_enforcement_failed")]);
    assert_eq!(daemon.chat(json!({})).ok().finish_reason(), "length");
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn thinking_is_counted_as_reasoning() {
    let daemon = start();
    let usage = json!({"input_tokens": 1, "output_tokens": 9, "output_tokens_details": {"thinking_tokens": 6}});
    daemon.model.script([Step::json(
        200,
        json!({"content": [], "stop_reason": "end_turn", "usage": usage}),
    )]);
    assert_eq!(
        daemon.chat(json!({})).ok().json["usage"]["completion_tokens_details"]["reasoning_tokens"],
        6
    );
}

#[test]
fn files_become_the_kinds_of_document_that_it_has() {
    let daemon = start();
    daemon.model.script([text("Read.")]);
    let files =
        ["JVBERi0=", "data:application/pdf;base64,JVBERi0=", "data:text/markdown;base64,aGk="];
    let content = files.map(|data| json!({"type": "file", "file": {"file_data": data}}));

    daemon.chat(json!({"messages": [{"role": "user", "content": content}]})).ok();

    let pdf = json!({"type": "base64", "media_type": "application/pdf", "data": "JVBERi0="});
    assert_eq!(
        pluck(&daemon.model.last()["messages"][0]["content"], "/source"),
        [pdf.clone(), pdf, json!({"type": "text", "media_type": "text/plain", "data": "hi"})]
    );
}

#[test]
fn thinking_that_no_longer_fits_its_conversation_is_left_out() {
    let daemon = start();
    let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"});
    let refusal = json!({"error": {"message": "Invalid `signature` in `thinking` block."}});
    daemon.model.script([
        reply(json!([thought, tool_use("echo", json!({}))]), "tool_use"),
        Step::json(400, refusal),
        text("Done."),
    ]);

    assert_eq!(daemon.chat(json!({})).ok().text(), "Done.");

    assert_eq!(pluck(&daemon.model.last()["messages"][1]["content"], "/type"), ["tool_use"]);
}
