//! The loop as a client sees it: rounds, parallel calls, its own tools, and limits.

use std::io::{BufRead, BufReader};

use crate::support::*;

pub fn client_tool(name: &str) -> Value {
    json!({"type": "function", "function": {"name": name, "parameters": {"type": "object"}}})
}

#[test]
fn several_rounds_read_as_one_completion_streamed_or_not() {
    let daemon = Daemon::trusting("");
    for stream in [false, true] {
        let first =
            json!({"content": "Let me look.", "tool_calls": [call("a", "echo", &json!({"n": 1}))]});
        daemon.model.script([
            Step::Message(first),
            calls(&[("echo", json!({"n": 2})), ("read", json!({}))]),
            say("Found."),
        ]);

        let reply =
            daemon.chat(json!({"stream": stream, "stream_options": {"include_usage": true}})).ok();

        assert_eq!(
            *reply.message(),
            json!({"role": "assistant", "content": "Let me look.\n\nFound."})
        );
        assert_eq!(reply.finish_reason(), "stop");
        assert_eq!(reply.json["usage"]["total_tokens"], 36);
        assert_eq!(reply.json["usage"]["prompt_tokens_details"]["cached_tokens"], 12);
        assert_eq!(pluck(&reply.json["toolmux"]["calls"], "/tool"), ["echo", "echo", "read"]);
        assert_eq!(daemon.model.tool_results(), [r#"{"n":1}"#, r#"{"n":2}"#, "{}"]);
        assert_eq!(
            pluck(&daemon.model.last()["messages"], "/role"),
            ["user", "assistant", "tool", "assistant", "tool", "tool"]
        );
    }
}

#[test]
fn the_request_goes_on_as_it_came_with_no_defaults_added() {
    let daemon = Daemon::trusting("");
    let message = r#"{ "role":"user", "content":[{"type":"text","text":"caf\u00e9"}], "x":1.10 }"#;
    daemon.model.script([say("hi")]);

    daemon
        .post(
            "/v1/chat/completions",
            format!(r#"{{"model":"up/m","seed":12345678901234567890123,"messages":[{message}]}}"#),
        )
        .ok();

    let sent = &daemon.model.requests()[0];
    assert_holds(&sent.body, message);
    assert_holds(&sent.body, r#"{"model":"m","seed":12345678901234567890123,"tools":["#);
    assert_eq!(daemon.model.last().as_object().unwrap().len(), 4);
    assert!(!sent.headers.contains_key("authorization"));
}

#[test]
fn tools_are_offered_in_a_stable_order_with_their_own_key_order() {
    let daemon = Daemon::trusting("");
    daemon.model_calls(&[("echo", json!({}))]);

    assert_eq!(
        daemon.model.offered(),
        ["mcp__s__act", "mcp__s__echo", "mcp__s__read", "mcp__s__write"]
    );
    assert_eq!(
        daemon.model.request(0)["tools"].to_string(),
        daemon.model.request(1)["tools"].to_string()
    );
    assert_holds(
        &daemon.model.requests()[0].body,
        r#""parameters":{"type":"object","properties":{"zebra""#,
    );
    assert_holds(
        &daemon.model.requests()[0].body,
        r#""parameters":{"type":"object","properties":{}}"#,
    );
}

#[test]
fn with_nothing_to_offer_tools_and_what_depends_on_them_are_left_out() {
    let daemon = Daemon::trusting("upstreams.up.models_without_tools = ['tiny*']");
    let dependent = json!({"tools": [], "tool_choice": "auto", "parallel_tool_calls": true});
    daemon.model.script([say("a"), say("b"), say("c")]);

    Reply::to(daemon.chatting(dependent).header("x-toolmux-servers", "none")).ok();
    daemon.chat(json!({"tool_choice": "none"})).ok();
    daemon.chat(json!({"model": "tiny-1"})).ok();

    for at in 0..3 {
        assert!(daemon.model.request(at).as_object().unwrap().keys().eq(["model", "messages"]));
    }
}

#[test]
fn a_header_narrows_the_servers_and_a_tool_left_out_cannot_be_called() {
    let daemon = Daemon::trusting(&server("other", &[]));
    daemon.model.script([calls(&[("echo", json!({}))]), say("done")]);

    Reply::to(daemon.chatting(json!({})).header("x-toolmux-servers", "other")).ok();

    assert!(
        daemon
            .model
            .offered()
            .iter()
            .all(|name| name.as_str().unwrap().starts_with("mcp__other__"))
    );
    assert_holds(&daemon.model.tool_results()[0], "no tool named `mcp__s__echo`");
    assert!(daemon.received("tools/call").is_empty());
    let typo = Reply::to(daemon.chatting(json!({})).header("x-toolmux-servers", "othr"));
    assert_holds(typo.error(400, "invalid_request"), "did you mean `other`");
}

#[test]
fn the_clients_own_calls_go_back_to_it_also_from_a_mixed_round() {
    let daemon = Daemon::trusting("");
    let long = json!({"text": "é\n".repeat(100_000)});
    for stream in [false, true] {
        daemon.run(&["history", "clear"]).ok();
        daemon.model.script([calls(&[
            ("echo", json!({})),
            ("/mine", long.clone()),
            ("write", json!("")),
        ])]);

        let reply = daemon.chat(json!({"stream": stream, "tools": [client_tool("mine"), client_tool("mcp__s__write")]})).ok();

        let handed = &reply.message()["tool_calls"];
        assert_eq!(pluck(handed, "/id"), ["c1", "c2"]);
        assert_eq!(pluck(handed, "/function/arguments"), [long.to_string(), "{}".into()]);
        assert_eq!(reply.finish_reason(), "tool_calls");
        assert_eq!(pluck(&reply.json["toolmux"]["calls"], "/tool"), ["echo"]);
        assert_eq!(
            daemon.model.offered(),
            ["mcp__s__act", "mcp__s__echo", "mcp__s__read", "mine", "mcp__s__write"]
        );
    }
}

#[test]
fn a_choice_that_forces_our_tools_holds_for_one_round() {
    let daemon = Daemon::trusting("");
    let echo = json!({"type": "function", "function": {"name": "mcp__s__echo"}});
    let among =
        |mode| json!({"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [echo]}});
    let cases = [
        (json!("required"), json!([]), json!("auto")),
        (echo.clone(), json!([client_tool("mine")]), json!("auto")),
        (json!("required"), json!([client_tool("mine")]), json!("required")),
        (among("required"), json!([]), among("auto")),
    ];
    for (at, (choice, tools, then)) in cases.into_iter().enumerate() {
        daemon.model.script([calls(&[("echo", json!({}))]), say("done")]);

        daemon.chat(json!({"tool_choice": choice, "tools": tools})).ok();

        assert_eq!(daemon.model.request(2 * at)["tool_choice"], choice);
        assert_eq!(daemon.model.last()["tool_choice"], then);
    }
    assert_eq!(daemon.model.offered(), ["mcp__s__echo"]);
    assert_holds(
        daemon.chat(json!({"tool_choice": client_tool("absent")})).error(400, "invalid_request"),
        "`absent`",
    );
}

#[test]
fn several_choices_are_refused_with_our_tools_and_passed_through_without() {
    let daemon = Daemon::trusting("");
    let two = json!({"choices": [{"index": 0}, {"index": 1}]});
    daemon.model.script([Step::json(200, two.clone())]);

    assert_holds(
        daemon.chat(json!({"n": 2})).error(400, "unsupported_parameter"),
        "x-toolmux-servers: none",
    );
    assert_eq!(
        Reply::to(daemon.chatting(json!({"n": 2})).header("x-toolmux-servers", "none")).json,
        two
    );
}

#[test]
fn a_json_answer_holds_only_the_last_rounds_text() {
    let daemon = Daemon::trusting("");
    for stream in [false, true] {
        let chatter =
            json!({"content": "One moment.", "tool_calls": [call("a", "echo", &json!({}))]});
        daemon.model.script([Step::Message(chatter), say(r#"{"ok":true}"#)]);

        let reply =
            daemon.chat(json!({"stream": stream, "response_format": {"type": "json_object"}})).ok();

        assert_eq!(reply.text(), r#"{"ok":true}"#);
    }
}

#[test]
fn at_a_limit_the_model_is_asked_once_more_without_tools() {
    for (limit, name) in
        [("max_rounds = 2", "max_rounds"), ("max_turn_tokens = 20", "max_turn_tokens")]
    {
        let daemon = Daemon::trusting(&format!("limits.{limit}"));
        daemon.model.script([
            calls(&[("echo", json!({}))]),
            calls(&[("echo", json!({}))]),
            say("so far"),
        ]);

        let reply = daemon.chat(json!({"tool_choice": "auto"})).ok();

        assert_eq!((reply.text(), &reply.json["toolmux"]["stopped_by"]), ("so far", &json!(name)));
        assert!(daemon.model.last().as_object().unwrap().keys().eq(["model", "messages"]));
        assert_holds(&daemon.model.tool_results()[1], "No more tools");
    }
}

#[test]
fn a_model_that_calls_on_past_the_limit_is_cut_off() {
    let daemon = Daemon::trusting("limits.max_rounds = 1");
    daemon.model.script([calls(&[("echo", json!({}))]), calls(&[("echo", json!({}))])]);

    assert_eq!(daemon.chat(json!({})).ok().finish_reason(), "length");
    assert_eq!(daemon.received("tools/call").len(), 1);
}

/// Two calls that can only finish if they run at the same time.
fn rendezvous(first: &'static str, second: &'static str) -> [(&'static str, Value); 2] {
    [
        (first, json!({"touch": "a", "wait_for": "b"})),
        (second, json!({"touch": "b", "wait_for": "a"})),
    ]
}

#[test]
fn reads_different_servers_and_parallel_servers_run_at_once() {
    let parallel = server("p", &[]) + "parallel = true\n";
    for pair in [
        rendezvous("read", "read"),
        rendezvous("write", "/mcp__p__write"),
        rendezvous("/mcp__p__write", "/mcp__p__act"),
    ] {
        assert_eq!(
            Daemon::trusting(&parallel).model_calls(&pair),
            pair.map(|(_, arguments)| arguments.to_string())
        );
    }
}

#[test]
fn writes_on_one_server_keep_the_models_order() {
    let daemon = Daemon::trusting("");

    daemon.model_calls(&[
        ("write", json!({})),
        ("read", json!({})),
        ("act", json!({})),
        ("write", json!({})),
    ]);

    let steps =
        daemon.journal().into_iter().filter(|message| message["params"]["name"].is_string());
    assert_eq!(pluck(&steps.collect(), "/method"), ["tools/call", "finished"].repeat(4));
    assert_eq!(
        pluck(&daemon.received("finished").into(), "/params/name"),
        ["write", "read", "act", "write"]
    );
}

#[test]
fn text_reaches_the_client_before_the_model_has_finished() {
    let daemon = Daemon::trusting("");
    let (upstream, live) = Step::live();
    daemon.model.script([calls(&[("echo", json!({}))]), live]);
    let mut lines =
        BufReader::new(daemon.chatting(json!({"stream": true})).send().unwrap()).lines();

    for word in ["one", "two"] {
        upstream.send(format!("data: {}\n\n", delta(json!({"content": word})))).unwrap();
        assert!(lines.any(|line| line.unwrap().contains(word)));
    }
}

#[test]
fn a_silent_tool_is_bridged_with_comments() {
    let daemon = Daemon::trusting("");
    daemon.model.script([calls(&[("echo", json!({"wait_for": "go"}))]), say("done")]);
    let mut lines =
        BufReader::new(daemon.chatting(json!({"stream": true})).send().unwrap()).lines();

    assert!(lines.any(|line| line.unwrap() == ": keep-alive"));
    daemon.write("go", "");
    assert!(lines.any(|line| line.unwrap().contains("done")));
}

#[test]
fn long_text_is_split_over_events() {
    let (daemon, text) = (Daemon::with(""), "\u{1}😀".repeat(200_000));
    daemon.model.script([say(&text)]);

    assert!(daemon.chat(json!({"stream": true})).ok().text() == text);
}

#[test]
fn hanging_up_cancels_the_running_call_and_starts_nothing_new() {
    for stream in [false, true] {
        let daemon = Daemon::trusting("");
        daemon
            .model
            .script([calls(&[("write", json!({"wait_for": "never"})), ("act", json!({}))])]);
        let client = daemon.open_chat(json!({"stream": stream}));
        daemon.await_calls(1);

        drop(client);

        let cancelled = eventually("the call is cancelled", || {
            daemon.received("notifications/cancelled").pop()
        });
        assert_eq!(cancelled["params"]["requestId"], daemon.received("tools/call")[0]["id"]);
        daemon.call("echo", json!({})).ok();
        assert_eq!(pluck(&daemon.received("tools/call").into(), "/params/name"), ["write", "echo"]);
        assert_eq!(daemon.model.requests().len(), 1);
    }
}

#[test]
fn hanging_up_drops_the_upstream_request() {
    let daemon = Daemon::with("");
    let (_upstream, live) = Step::live();
    daemon.model.script([live]);
    let client = daemon.open_chat(json!({"stream": true}));
    until("the upstream is asked", || daemon.model.requests().len() == 1);

    drop(client);

    until("the upstream is hung up on", || daemon.model.hang_ups() == 1);
}

#[test]
fn bad_requests_are_refused_by_their_cause() {
    let daemon = Daemon::with("limits.max_request_bytes = 4_000_000");
    let post = |body: &str| daemon.post("/v1/chat/completions", body);

    assert_holds(post("{\"model\":\n nope}").error(400, "invalid_json"), "line 2");
    assert_holds(post("[]").error(400, "invalid_json"), "a JSON object");
    assert_holds(post(r#"{"model":"m","messages":"hi"}"#).error(400, "invalid_json"), "`messages`");
    for (param, value) in [
        ("model", json!(7)),
        ("messages", json!([])),
        ("stream", json!("yes")),
        ("tools", json!([1])),
        ("tool_choice", json!("sure")),
    ] {
        let reply = daemon.chat(json!({param: value}));
        assert_holds(reply.error(400, "invalid_request"), param);
        assert_eq!(reply.json["error"]["param"], param);
    }
    assert_holds(
        daemon.chat(json!({"pad": "x".repeat(9_000_000)})).error(413, "request_too_large"),
        "max_request_bytes",
    );
    assert!(daemon.model.requests().is_empty());

    daemon.model.script([say("a photo")]);
    daemon.chat(json!({"messages": [{"role": "user", "content": "x".repeat(3_000_000)}]})).ok();
}
