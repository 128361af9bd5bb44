//! The many ways in which providers write a Chat Completions reply.

use crate::support::*;

fn fragment(
    index: Option<u32>,
    id: Option<&str>,
    name: Option<&str>,
    arguments: impl Into<Value>,
) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments.into()}}]})
}

fn assistant(daemon: &Daemon) -> Value {
    daemon.model.last()["messages"][1].clone()
}

#[test]
fn fragments_make_the_same_two_calls_however_they_are_labelled() {
    let daemon = Daemon::trusting("");
    let (echo, one, two) = (Some("mcp__s__echo"), r#"{"p":1}"#, r#"{"p":{"q":2}}"#);
    let (a, b, empty) = (Some("a"), Some("b"), Some(""));
    let f = |index, id, name, arguments: &str| fragment(index, id, name, arguments);
    let cases = [
        (
            "interleaved",
            vec![
                f(Some(0), a, echo, ""),
                f(Some(1), b, echo, ""),
                f(Some(1), None, None, two),
                f(Some(0), None, None, one),
            ],
        ),
        (
            "no index",
            vec![f(None, a, echo, "{\"p\""), f(None, None, None, ":1}"), f(None, b, echo, two)],
        ),
        ("one index", vec![f(Some(0), a, echo, one), f(Some(0), b, echo, two)]),
        (
            "all repeated",
            vec![
                f(Some(0), a, echo, one),
                f(Some(1), b, echo, "{\"p\":"),
                f(Some(1), b, echo, "{\"q\":2}"),
                f(Some(1), b, echo, "}"),
            ],
        ),
        (
            "name in pieces",
            vec![
                f(Some(0), a, Some("mcp__s__"), ""),
                f(Some(0), None, Some("echo"), one),
                f(Some(1), b, echo, two),
            ],
        ),
        (
            "name in pieces, no index",
            vec![
                f(None, a, Some("mcp__s__ec"), ""),
                f(None, None, Some("ho"), one),
                f(None, b, echo, two),
            ],
        ),
        ("empty ids", vec![f(Some(0), empty, echo, one), f(Some(0), empty, echo, two)]),
        ("one id", vec![f(Some(0), a, echo, one), f(Some(0), a, echo, two)]),
        (
            "one id, two indexes",
            vec![f(Some(0), a, echo, ""), f(Some(1), a, echo, two), f(Some(0), None, None, one)],
        ),
        (
            "a new id on each piece",
            vec![
                f(Some(0), a, echo, "{\"p\""),
                f(Some(0), Some("z"), None, ":1}"),
                f(Some(1), b, echo, two),
            ],
        ),
        (
            "restated",
            vec![
                f(Some(0), a, echo, one),
                f(Some(1), b, echo, two),
                f(Some(0), a, echo, "{\"p\": 1}"),
                f(Some(0), a, echo, one),
            ],
        ),
        (
            "{} at first",
            vec![
                f(Some(0), a, echo, "{}"),
                f(Some(0), a, echo, one),
                f(Some(1), b, echo, "{}"),
                f(Some(1), None, None, two),
            ],
        ),
        (
            "objects",
            vec![
                fragment(Some(0), a, echo, json!({"p": 1})),
                fragment(Some(1), b, echo, json!({"p": {"q": 2}})),
            ],
        ),
    ];
    for (case, fragments) in cases {
        // `stop` is the wrong label, and the calls are what counts.
        assert_eq!(daemon.round(Step::deltas(fragments, "stop")), [one, two], "{case}");

        let made = assistant(&daemon)["tool_calls"].clone();
        let ids = pluck(&made, "/id");
        assert_eq!(pluck(&made, "/function/arguments"), [one, two], "{case}");
        assert!(ids[0] != ids[1] && ids[0] != "", "{case}");
        assert_eq!(pluck(&daemon.model.last()["messages"], "/tool_call_id")[2..], ids, "{case}");
    }
}

#[test]
fn a_call_without_arguments_does_not_swallow_the_next_one_under_its_labels() {
    let daemon = Daemon::trusting("");
    for id in [Some("call_0"), Some(""), None] {
        let made = [("mcp__s__act", ""), ("mcp__s__echo", r#"{"p":1}"#)]
            .map(|(name, arguments)| fragment(Some(0), id, Some(name), arguments));

        assert_eq!(daemon.round(Step::deltas(made, "tool_calls")), ["{}", r#"{"p":1}"#], "{id:?}");
    }
}

#[test]
fn usage_that_comes_on_every_chunk_counts_once() {
    let daemon = Daemon::trusting("");
    let counted = |piece: Value, tokens: u32| {
        let mut chunk = delta(piece);
        chunk["usage"] = json!({"total_tokens": tokens});
        chunk
    };
    let made = json!({"tool_calls": [call("a", "echo", &json!({}))]});
    daemon.model.script([
        Step::events([counted(json!({"content": "So."}), 90), counted(made, 100), "[DONE]".into()]),
        say("done"),
    ]);

    assert_eq!(daemon.chat(json!({})).ok().json["usage"]["total_tokens"], 112);
}

#[test]
fn a_remembered_turn_with_neither_text_nor_calls_is_not_null() {
    let (daemon, mut chat) = (Daemon::trusting(""), Chat::new());
    let first = json!({"content": "Saved.", "tool_calls": [call("a", "write", &json!({}))]});
    chat.turn(&daemon, "Save it.", [Step::Message(first), Step::Message(json!({"content": null}))]);

    assert_eq!(chat.remembered(&daemon), ["{}"]);

    for message in daemon.model.last()["messages"].as_array().unwrap() {
        assert!(message["content"].is_string() || message["tool_calls"].is_array(), "{message}");
    }
}

#[test]
fn an_id_that_the_transcript_already_holds_is_replaced_by_nine_letters_or_digits() {
    let daemon = Daemon::trusting("");
    let earlier = [json!({"role": "assistant", "tool_calls": [call("c1", "/mine", &json!({}))]})];
    daemon.model.script([
        calls(&[("echo", json!({})), ("echo", json!({}))]),
        calls(&[("echo", json!({}))]),
        say("done"),
    ]);

    let ids =
        pluck(&daemon.chat(json!({"messages": earlier})).ok().json["toolmux"]["calls"], "/id");

    assert_eq!(ids[0], "c0");
    for minted in ids[1..].iter().map(|id| id.as_str().unwrap()) {
        assert!(
            minted.len() == 9 && minted.chars().all(|letter| letter.is_ascii_alphanumeric()),
            "{minted}"
        );
    }
}

#[test]
fn no_arguments_mean_an_empty_object_and_broken_ones_are_neither_run_nor_sent_back() {
    let daemon = Daemon::trusting("");

    let results = daemon.model_calls(&[
        ("echo", json!("")),
        ("echo", json!("{\"a\":")),
        ("echo", json!("[1]")),
        ("echo", json!(r#"{"a":1,"a":2}"#)),
    ]);

    assert_eq!(results[0], "{}");
    assert_holds(&results[1], "not valid JSON");
    assert_holds(&results[2], "not a JSON object");
    assert_holds(&results[3], "given twice");
    assert_eq!(pluck(&assistant(&daemon)["tool_calls"], "/function/arguments")[..3], ["{}"; 3]);
    assert_eq!(assistant(&daemon)["content"], Value::Null);
    assert_eq!(daemon.received("tools/call").len(), 1);
}

#[test]
fn a_round_cut_off_in_mid_call_runs_nothing() {
    let daemon = Daemon::trusting("");
    for (cut, reason) in [("{\"path\":\"a.t", "length"), ("", "length"), ("{", "model_length")] {
        let whole = fragment(Some(0), Some("a"), Some("mcp__s__echo"), "{}");
        daemon.model.script([Step::deltas(
            [whole, fragment(Some(1), Some("b"), Some("mcp__s__write"), cut)],
            reason,
        )]);

        let reply = daemon.chat(json!({"stream": true})).ok();

        assert_eq!(
            (reply.finish_reason(), &reply.message()["tool_calls"]),
            (&json!("length"), &Value::Null)
        );
    }
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn reasoning_and_signatures_go_back_under_the_names_they_came_with() {
    let daemon = Daemon::trusting("");
    let detail = |members: &str| json!({"reasoning_details": [serde_json::from_str::<Value>(&format!(r#"{{"type":"reasoning.text","index":0,"format":"f",{members}}}"#)).unwrap()]});
    let mut signed = call("a", "echo", &json!({}));
    signed["extra_content"] = json!({"google": {"thought_signature": "sig"}});
    let deltas = [
        json!({"reasoning_content": "Hm", "musing": "a"}),
        json!({"reasoning_content": "m.", "musing": "b", "content": ""}),
        detail(r#""text":"Let""#),
        detail(r#""text":" me""#),
        detail(r#""signature":"s1""#),
        json!({"tool_calls": [signed, call("b", "read", &json!({}))]}),
    ];
    daemon.model.script([Step::deltas(deltas, "tool_calls"), say("done")]);

    let reply = daemon.chat(json!({"stream": true})).ok();

    assert_eq!(reply.message()["reasoning_content"], "Hmm.");
    let expected = json!({
        "role": "assistant", "content": null, "reasoning_content": "Hmm.", "musing": "ab",
        "reasoning_details": [{"type": "reasoning.text", "index": 0, "format": "f", "text": "Let me", "signature": "s1"}],
        "tool_calls": [signed, call("b", "read", &json!({}))],
    });
    assert_eq!(assistant(&daemon), expected);
}

#[test]
fn thinking_in_a_content_list_stays_apart_from_the_answer() {
    let daemon = Daemon::with("");
    let thinking =
        json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]});
    daemon.model.script([Step::deltas(
        [thinking, json!({"content": [{"type": "text", "text": "4"}]}), json!({"content": "2"})],
        "stop",
    )]);

    let reply = daemon.chat(json!({})).ok();

    assert_eq!((reply.text(), &reply.message()["reasoning_content"]), ("42", &json!("hm")));
}

#[test]
fn content_may_be_one_part_or_a_list_of_strings_and_thinking_may_be_typed_text() {
    let daemon = Daemon::with("");
    let contents = [
        json!([{"type": "reasoning", "text": "h"}, {"type": "thinking", "text": "m"}]),
        json!({"type": "text", "text": "1"}),
        json!(["2", null, "3"]),
    ];
    daemon
        .model
        .script([Step::deltas(contents.map(|content| json!({"content": content})), "stop")]);

    let reply = daemon.chat(json!({})).ok();

    assert_eq!((reply.text(), &reply.message()["reasoning_content"]), ("123", &json!("hm")));
}

#[test]
fn reasoning_without_an_index_is_joined_up_to_each_signature() {
    let daemon = Daemon::trusting("");
    let block = |key: &str, text: &str| json!({"type": "reasoning.text", key: text});
    let pieces =
        [block("text", "a"), block("text", "b"), block("signature", "s"), block("text", "c")];
    let deltas = pieces.map(|piece| json!({"reasoning_details": [piece]})).into_iter();

    daemon.round(Step::deltas(
        deltas.chain([fragment(None, None, Some("mcp__s__echo"), "")]),
        "stop",
    ));

    let signed = json!({"type": "reasoning.text", "text": "ab", "signature": "s"});
    assert_eq!(assistant(&daemon)["reasoning_details"], json!([signed, block("text", "c")]));
}

#[test]
fn blank_text_and_names_with_markup_do_not_go_back_upstream() {
    let daemon = Daemon::trusting("");
    let made = [call("a", "echo<|channel|>commentary", &json!({})), call("b", "/", &json!({}))];

    daemon
        .model
        .script([Step::Message(json!({"content": "\n\n", "tool_calls": made})), say("done")]);

    daemon.chat(json!({})).ok();

    assert_holds(&daemon.model.tool_results()[0], "no tool named `mcp__s__echo<|channel|>");
    assert_eq!(assistant(&daemon)["content"], Value::Null);
    assert_eq!(
        pluck(&assistant(&daemon)["tool_calls"], "/function/name"),
        ["mcp__s__echo", "unnamed"]
    );
}

#[test]
fn usage_counts_inside_the_choice_and_is_not_undone_by_an_empty_one() {
    let daemon = Daemon::with("");
    let last =
        json!({"delta": {"content": "a"}, "finish_reason": "stop", "usage": {"total_tokens": 7}});
    let empty =
        [json!({}), json!({"total_tokens": 0})].map(|usage| json!({"choices": [], "usage": usage}));
    daemon.model.script([Step::events([json!({"choices": [last]})].into_iter().chain(empty))]);

    assert_eq!(daemon.chat(json!({})).ok().json["usage"]["total_tokens"], 7);
}

#[test]
fn what_we_do_not_know_still_reaches_the_client() {
    let daemon = Daemon::with("");
    let message =
        json!({"role": "assistant", "content": "x", "annotations": [{"type": "url_citation"}]});
    let logprobs = json!({"content": [{"token": "x", "logprob": -0.5}]});
    let reply = json!({"system_fingerprint": "fp", "choices": [{"message": message, "logprobs": logprobs, "finish_reason": "length"}]});
    let pretty = || Step::Http(200, "", serde_json::to_string_pretty(&reply).unwrap());
    daemon.model.script([pretty(), pretty()]);

    for stream in [false, true] {
        let reply = daemon.chat(json!({"stream": stream})).ok();

        assert_eq!((reply.message(), reply.finish_reason()), (&message, &json!("length")));
        assert_eq!(reply.json["system_fingerprint"], "fp");
        assert_holds(reply.body.replace(' ', ""), &logprobs.to_string());
    }
}

#[test]
fn a_stream_cut_at_any_byte_gives_the_same_completion() {
    let daemon = Daemon::with("");
    let stream = concat!(
        ": working\r\n\r\ndata:{\"choices\":[{\"delta\":{\"content\":\"é\\ud83d\"}}]}\r\n\r\n",
        "data: {\"choices\":[{\"delta\":{\"content\":\"\\ude00\"}}],\"usage\":{\"total_tokens\":7}}\n\n",
        "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}],\"usage\":null}\r\rdata: [DONE]",
    );
    for cut in 0..stream.len() {
        let (start, end) = stream.as_bytes().split_at(cut);
        daemon.model.script([Step::Stream(vec![start.into(), end.into()])]);

        let reply = daemon.chat(json!({})).ok();

        assert_eq!(
            (reply.text(), &reply.json["usage"]["total_tokens"]),
            ("é😀", &json!(7)),
            "cut at {cut}"
        );
    }
}

#[test]
fn a_call_written_as_text_stays_text_and_is_hinted_at() {
    for text in [
        r#"<tool_call>{"name":"mcp__s__write","arguments":{}}</tool_call>"#,
        "Let me save it.\n<function=mcp__s__write></function>",
        r#"{"name": "mcp__s__write", "parameters": {}}"#,
    ] {
        let daemon = Daemon::trusting("");
        daemon.model.script([say("a <function> of x"), say(text)]);
        daemon.chat(json!({})).ok();
        assert!(!daemon.log().contains("chat template"));

        assert_eq!(daemon.chat(json!({})).ok().text(), text);
        assert_holds(daemon.log(), "chat template");
        assert!(daemon.received("tools/call").is_empty());
    }
}

#[test]
fn quoted_values_are_converted_only_where_the_schema_rules_text_out_and_nothing_is_lost() {
    let daemon = Daemon::trusting("");
    let quoted = json!({"zebra": "1", "limit": "3", "either": "4", "maybe": "true", "sizes": ["2.5", "1.10"], "other": "5"});

    let results = daemon.model_calls(&[
        ("echo", quoted),
        ("echo", json!({"limit": "007"})),
        ("echo", json!(r#"{"n":123456789012345678901234567890,"limit":"1"}"#)),
    ]);

    assert_eq!(
        results[0],
        r#"{"zebra":"1","limit":3,"either":"4","maybe":true,"sizes":[2.5,"1.10"],"other":"5"}"#
    );
    assert_eq!(
        results[1..],
        [r#"{"limit":"007"}"#, r#"{"n":123456789012345678901234567890,"limit":1}"#]
    );
}

#[test]
fn quotes_come_off_behind_references_and_unions_and_long_numbers_survive() {
    let optional = |schema| json!({"anyOf": [schema, {"type": "null"}]});
    let filter = json!({"$ref": "#/$defs/Filter"});
    let schema = json!({
        "$defs": {"Filter": {"type": "object", "properties": {"size": {"type": "integer"}, "not": filter}}, "Loop": {"$ref": "#/$defs/Loop"}},
        "properties": {
            "filter": optional(filter.clone()),
            "ids": optional(json!({"type": "array", "items": {"type": "integer"}})),
            "pair": {"prefixItems": [{"type": "string"}], "items": {"type": "boolean"}},
            "counts": {"additionalProperties": {"allOf": [{"type": "number"}]}},
            "level": {"enum": [1, 2]},
            "open": optional(json!({})),
            "lost": optional(json!({"$ref": "#/nowhere"})),
            "loop": {"$ref": "#/$defs/Loop"},
        },
    });
    let same = r#"{"open":"null","lost":"null","loop":"1"}"#;
    let cases = [
        (r#"{"filter":"{\"not\":{\"size\":\"2\"}}"}"#, r#"{"filter":{"not":{"size":2}}}"#),
        (
            r#"{"filter":{"id":123456789012345678901234567890,"size":"2"}}"#,
            r#"{"filter":{"id":123456789012345678901234567890,"size":2}}"#,
        ),
        (
            r#"{"ids":"[123456789012345678901234567890]"}"#,
            r#"{"ids":[123456789012345678901234567890]}"#,
        ),
        (
            r#"{"ids":["1",2],"pair":["true","True"],"counts":{"a":"0.5"},"level":"2"}"#,
            r#"{"ids":[1,2],"pair":["true",true],"counts":{"a":0.5},"level":2}"#,
        ),
        (same, same),
    ];
    let daemon = Home::listing("", &[json!({"name": "find", "inputSchema": schema})]).serve();

    let results = daemon.model_calls(&cases.map(|(written, _)| ("find", json!(written))));
    let twice = daemon.call("find", json!({"filter": r#"{"size":1,"size":2}"#}));

    assert_eq!(
        Vec::from_iter(results.iter().map(|result| result.replace(' ', ""))),
        cases.map(|(_, read)| read)
    );
    assert_holds(twice.error(400, "invalid_arguments"), "given twice");
}

#[test]
fn an_unknown_name_is_answered_with_near_ones() {
    let results = Daemon::trusting("").model_calls(&[("/echo", json!({}))]);

    assert_holds(&results[0], "Did you mean: mcp__s__echo");
}

#[test]
fn a_prompt_that_the_upstream_cut_silently_is_warned_of() {
    let daemon = Daemon::with("");
    daemon.model.script([say("a"), say("b")]);

    daemon.chat(json!({})).ok();
    assert!(!daemon.log().contains("OLLAMA_CONTEXT_LENGTH"));
    daemon.chat(json!({"messages": [{"role": "user", "content": "word ".repeat(10_000)}]})).ok();
    assert_holds(daemon.log(), "OLLAMA_CONTEXT_LENGTH");
}

#[test]
fn an_event_that_begins_and_ends_like_plain_text_is_still_read_whole() {
    let daemon = Daemon::with("");
    let deltas = [
        json!({"content": "a"}),
        json!({"content": "\"b\"\n"}),
        json!({"content": "c", "refusal": "no"}),
        json!({"content": "d"}),
        json!({"content": null}),
        json!({"content": "e"}),
    ];
    daemon.model.script([Step::deltas(deltas, "stop")]);

    let reply = daemon.chat(json!({"stream": true})).ok();

    assert_eq!(reply.text(), "a\"b\"\ncde");
    assert_holds(&reply.body, r#""refusal":"no""#);
}

#[test]
fn nesting_that_quotes_hide_is_refused_like_any_other() {
    let list = json!({"type": "array", "items": {"$ref": "#/$defs/list"}});
    let schema = json!({"properties": {"deep": {"$ref": "#/$defs/list"}}, "$defs": {"list": list}});
    let daemon = Home::listing("", &[json!({"name": "nest", "inputSchema": schema})]).serve();
    let quote = |text: &str| text.replace('\\', r"\u005c").replace('"', r"\u0022");
    let wrap = |inner: String, _| {
        format!("\"{}\"", quote(&["[".repeat(120), inner, "]".repeat(120)].concat()))
    };
    let deep = (0..100).fold(String::new(), wrap);

    let reply = daemon.post("/admin/tools/mcp__s__nest/call", format!(r#"{{"deep":{deep}}}"#));

    assert_holds(reply.body, "nested over 100 deep");
}

#[test]
fn quotes_stay_on_a_member_that_a_pattern_may_cover() {
    let schema = json!({"patternProperties": {"^s_": {"type": "string"}}, "additionalProperties": {"type": "integer"}});
    let tool =
        json!({"name": "keep", "inputSchema": {"type": "object", "properties": {"m": schema}}});
    let daemon = Home::listing("permissions.rules = [{ tool = '*', decision = 'ask' }]", &[tool]);
    let daemon = daemon.serve();
    daemon.model.script([calls(&[("keep", json!({"m": {"s_x": "3"}}))])]);

    let _waiting = daemon.open_chat(json!({}));

    assert_eq!(daemon.waiting_approval()["arguments"], json!({"m": {"s_x": "3"}}));
}
