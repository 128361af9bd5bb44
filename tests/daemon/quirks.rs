//! What providers refuse, and how each is spared it.

use crate::support::*;

/// The schema that a provider with these quirks gets for `schema`.
fn offered(quirks: &str, schemas: &[Value]) -> Vec<Value> {
    let tool = |(at, schema)| json!({"name": format!("t{at}"), "inputSchema": schema});
    let tools: Vec<_> = schemas.iter().enumerate().map(tool).collect();
    let daemon = Home::listing(&format!("upstreams.up.quirks = {quirks}"), &tools).serve();
    daemon.model.script([say("Hi.")]);
    daemon.chat(json!({})).ok();
    assert_eq!(daemon.get("/admin/tools").json["tools"][0]["input_schema"], schemas[0]);
    pluck(&daemon.model.last()["tools"], "/function/parameters")
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn refusal(message: &str) -> Step {
    Step::json(400, json!({"error": {"message": message}}))
}

#[test]
fn every_provider_gets_schemas_in_a_plain_shape() {
    let tree = json!({"type": "object", "description": "A node", "properties": {"below": {"$ref": "#/definitions/a%20tree"}}});
    let sent = offered(
        "'none'",
        &[
            json!({"$schema": "x", "properties": {"zebra": {"type": "array"}, "title": true, "gone": false, "apple": {"type": "int", "required": true, "enum": []}}, "required": ["zebra", "ghost"]}),
            json!({"oneOf": [
            {"type": "object", "properties": {"kind": {"const": "page"}, "id": {"type": "string"}}, "required": ["kind", "id"]},
            {"type": "object", "properties": {"kind": {"const": "row"}, "at": {"type": "integer"}}, "required": ["at", "kind"]}]}),
            json!({"definitions": {"a tree": tree}, "properties": {"top": {"$ref": "#/definitions/a%20tree", "default": null}, "lost": {"$ref": "https://example.com/s"}}}),
        ],
    );

    assert_eq!(
        sent[0].to_string(),
        r#"{"properties":{"zebra":{"type":"array","items":{}},"title":{},"apple":{"type":"integer"}},"required":["zebra"],"type":"object"}"#
    );
    assert_eq!(
        sent[1],
        json!({"type": "object", "required": ["kind"], "properties": {"kind": {"enum": ["page", "row"]}, "id": {"type": "string"}, "at": {"type": "integer"}}})
    );
    let top = json!({"default": null, "type": "object", "description": "A node", "properties": {"below": {"type": "object", "description": "A node"}}});
    assert_eq!(sent[2], object(json!({"top": top, "lost": {}})));
}

#[test]
fn a_union_at_the_root_loses_no_argument_and_no_type_however_it_is_nested() {
    let branch = |name: &str, id: &str| json!({"type": "object", "properties": {"id": {"type": id}, name: {}}, "required": ["id", name]});
    let inner = json!({"anyOf": [branch("b", "integer"), branch("c", "string")]});
    let sent = offered(
        "'none'",
        &[
            json!({"anyOf": [branch("a", "string"), {"$ref": "#/$defs/inner"}], "$defs": {"inner": inner}}),
            json!({"allOf": [object(json!({"a": {}})), {"required": ["a"]}]}),
        ],
    );

    let id = &sent[0]["properties"]["id"];
    assert!(sent[0]["properties"].as_object().unwrap().keys().eq(["id", "a", "b", "c"]));
    assert_eq!(pluck(&id["anyOf"], "/type"), ["string", "integer"]);
    assert_eq!((&sent[0]["required"], &sent[1]["required"]), (&json!(["id"]), &json!(["a"])));
}

#[test]
fn conditions_keep_their_meaning_and_nothing_points_to_a_definition_that_is_gone() {
    let either = json!({"type": "object", "properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}], "not": {"required": ["a", "b"]}});
    let cat = json!({"$ref": "#/$defs/Cat"});
    let pet = json!({"oneOf": [cat], "discriminator": {"propertyName": "kind", "mapping": {"cat": "#/$defs/Cat"}}, "dependencies": {"a": cat}, "$dynamicRef": "#pet"});

    let sent = offered(
        "'none'",
        &[
            json!({"$defs": {"Cat": {"type": "object"}}, "properties": {"either": either, "pet": pet}}),
        ],
    );

    assert_eq!(sent[0], object(json!({"either": either, "pet": {"oneOf": [{"type": "object"}]}})));
}

#[test]
fn a_provider_of_single_types_gets_no_keyword_of_another_type() {
    let cases = [
        (
            json!({"type": ["string", "array"], "items": {}, "minItems": 1}),
            json!({"type": "string"}),
        ),
        (
            json!({"allOf": [{"description": "How many"}, {"type": "integer"}]}),
            json!({"description": "How many", "type": "integer"}),
        ),
        (json!({"enum": ["a", null]}), json!({"enum": ["a"], "type": "string"})),
        (json!({"type": "string", "enum": ["", "a"]}), json!({"type": "string"})),
        (json!({"type": "integer", "enum": ["1"]}), json!({"type": "integer"})),
        (json!({"type": "null"}), json!({"type": "string"})),
    ];

    let sent = offered("'gemini'", &cases.clone().map(|(schema, _)| object(json!({"v": schema}))));

    assert_eq!(pluck(&sent.into(), "/properties/v"), cases.map(|(_, expected)| expected));
}

#[test]
fn a_grammar_engine_gets_no_large_bound_at_any_depth() {
    let rows = |outer: Value, inner: Value| {
        object(
            json!({"rows": {"type": "array", "maxItems": outer, "items": {"maxLength": inner, "minLength": 1}}}),
        )
    };

    let sent = offered("{ like = 'lmstudio', context = 'none' }", &[rows(5000.into(), 1e4.into())]);

    assert_eq!(sent[0]["properties"]["rows"], json!({"type": "array", "items": {"minLength": 1}}));
}

#[test]
fn a_schema_that_changes_overnight_is_repaired_too() {
    let daemon = Daemon::trusting("");
    let union = json!({"anyOf": [object(json!({"a": {}})), object(json!({"b": {}}))]});
    daemon.model_calls(&[("act", json!({"define": {"name": "act", "inputSchema": union}}))]);
    daemon.post("/admin/refresh", "").ok();

    daemon.model_calls(&[("echo", json!({}))]);

    assert_eq!(
        daemon.model.last()["tools"][0]["function"]["parameters"],
        object(json!({"a": {}, "b": {}}))
    );
}

#[test]
fn half_an_emoji_in_a_schema_costs_no_argument() {
    let home = Home::listing("", &[]);
    home.write(
        "tools.json",
        r#"[{"name": "t", "inputSchema": {"properties": {"a": {"description": "cut \ud83d"}}}}]"#,
    );
    let daemon = home.serve();

    daemon.model_calls(&[("t", json!({}))]);

    let sent = &daemon.model.last()["tools"][0]["function"]["parameters"];
    assert_holds(&sent["properties"]["a"]["description"], "cut \u{fffd}");
}

#[test]
fn a_large_definition_is_not_copied_without_end() {
    let places: Vec<_> = (0..2000).map(|at| format!("place {at}")).collect();
    let uses = (0..500).map(|at| (format!("p{at}"), json!({"$ref": "#/$defs/place"})));
    let schema = json!({"properties": uses.collect::<Value>(), "$defs": {"place": {"type": "string", "enum": places}}});

    let sent = &offered("'none'\nfeatures.tool_search = 'never'", &[schema])[0];

    assert!(sent.to_string().len() < 300_000 && sent["properties"]["p0"]["enum"].is_array());
    assert_eq!(sent["properties"]["p499"], json!({"type": "string"}));
}

#[test]
fn references_that_multiply_are_cut_short() {
    let level = |at: usize| {
        let next = json!({"$ref": format!("#/$defs/l{}", at + 1)});
        (
            format!("l{at}"),
            object(('a'..='j').map(|name| (name.to_string(), next.clone())).collect()),
        )
    };
    let sent = offered(
        "'none'",
        &[json!({"$ref": "#/$defs/l0", "$defs": (0..12).map(level).collect::<Value>()})],
    );
    assert!(sent[0].to_string().len() < 100_000 && !sent[0].to_string().contains("$ref"));
    assert_eq!(sent[0]["properties"]["j"]["type"], "object");
}

#[test]
fn each_provider_gets_only_what_it_takes_and_the_file_can_say_more() {
    let schema = [
        json!({"type": "object", "additionalProperties": false, "required": ["$top"], "properties": {
        "url": {"type": ["string", "null"], "format": "uri", "pattern": "\\S", "maxLength": 9000},
        "$top": {"type": "integer", "exclusiveMinimum": 0, "enum": [1, 2]},
        "tags": {"type": "array", "items": {"anyOf": [{"type": "null"}, {"const": "a", "type": "string"}]}}}}),
    ];

    let gemini = &offered("'gemini'", &schema)[0];
    assert_eq!(
        gemini["properties"],
        json!({"url": {"type": "string", "maxLength": 9000}, "$top": {"type": "integer"}, "tags": {"type": "array", "items": {"type": "string", "enum": ["a"]}}})
    );
    assert!(gemini.get("additionalProperties").is_none());
    let llama =
        &offered("{ like = 'llama.cpp', context = 'none', schema.only_formats = [] }", &schema)[0];
    assert_eq!(llama["properties"]["url"], json!({"type": ["string", "null"]}));
    let anthropic = &offered("{ like = 'openrouter' }", &schema)[0];
    assert!(anthropic["properties"].get("$top").is_none() && anthropic.get("required").is_none());
    assert_holds(&anthropic["description"], "$top");
}

#[test]
fn a_refused_schema_is_made_plainer_and_then_its_tool_is_left_out() {
    let daemon = Daemon::trusting("");
    let complaint = || refusal("Invalid schema for function 'mcp__s__echo': no.");
    daemon.model.script([
        complaint(),
        complaint(),
        say("Hi."),
        complaint(),
        say("Hi."),
        say("Hi."),
    ]);

    daemon.chat(json!({})).ok();
    assert_eq!(daemon.model.offered(), ["mcp__s__act", "mcp__s__read", "mcp__s__write"]);

    (0..2).for_each(|_| _ = daemon.chat(json!({})).ok());
    assert_eq!(daemon.model.requests().len(), 6);
    assert_eq!(
        daemon.model.last()["tools"][1]["function"]["parameters"]["properties"]["either"],
        json!({"type": "string"})
    );
}

#[test]
fn usage_is_asked_for_only_where_that_is_known_to_be_safe() {
    let wanted = json!({"include_usage": true});
    for (quirks, given, sent) in [
        ("none", json!({}), Value::Null),
        ("groq", json!({}), wanted.clone()),
        ("mistral", json!({"stream_options": wanted}), Value::Null),
    ] {
        let daemon = Daemon::with(&format!("upstreams.up.quirks = '{quirks}'"));
        daemon.model.script([say("Hi.")]);
        let mut request = given.clone();
        request["stream"] = true.into();
        let answer = daemon.chat(request).ok();
        assert_eq!(daemon.model.last()["stream_options"], sent, "{quirks}");
        assert_eq!(answer.json["usage"].is_object(), given != json!({}));
    }
}

#[test]
fn ollama_gets_the_limit_under_the_name_that_it_knows() {
    let daemon = Daemon::with("upstreams.up.quirks = { like = 'ollama', context = 'none' }");
    for given in
        [json!({"max_completion_tokens": 5}), json!({"max_completion_tokens": 9, "max_tokens": 5})]
    {
        daemon.model.script([say("Hi.")]);

        daemon.chat(given).ok();

        assert_holds(
            &daemon.model.requests().pop().unwrap().body,
            r#""m","max_tokens":5,"messages""#,
        );
    }
}

#[test]
fn mistral_gets_its_own_form_of_ids_and_no_reasoning_or_images() {
    let daemon = Daemon::trusting("upstreams.up.quirks = 'mistral'");
    let image = json!({"result": {"content": [{"type": "image", "mimeType": "image/png", "data": "aGk="}]}});
    daemon.model.script([
        Step::Message(
            json!({"reasoning_content": "Hm.", "tool_calls": [call("call_2", "act", &image)]}),
        ),
        say("Hi."),
    ]);
    daemon.chat(json!({"messages": [
        {"role": "assistant", "reasoning": "So.", "tool_calls": [call("call_1", "/f", &json!({}))]},
        {"role": "tool", "tool_call_id": "call_1", "content": "ok"},
    ]})).ok();

    let messages = &daemon.model.last()["messages"];
    assert_eq!(pluck(messages, "/role"), ["assistant", "tool", "assistant", "tool"]);
    for at in [0, 2] {
        assert_eq!(messages[at]["tool_calls"][0]["id"], messages[at + 1]["tool_call_id"]);
        assert_eq!(messages[at + 1]["tool_call_id"].as_str().unwrap().len(), 9);
    }
    assert!(!messages.to_string().contains("reasoning"));
    assert_holds(&messages[3]["content"], "not shown");
}

#[test]
fn where_json_rules_out_calls_the_format_comes_in_a_last_round() {
    let daemon = Daemon::trusting("upstreams.up.quirks = 'gemini'");
    daemon.model.script([
        calls(&[("echo", json!({}))]),
        say("It is fine."),
        say(r#"{"fine":true}"#),
    ]);

    let answer =
        daemon.chat(json!({"stream": true, "response_format": {"type": "json_object"}})).ok();

    assert_eq!(answer.text(), r#"{"fine":true}"#);
    let has =
        |at| ["tools", "response_format"].map(|key| daemon.model.request(at).get(key).is_some());
    assert_eq!([has(0), has(1), has(2)], [[true, false], [true, false], [false, true]]);
}

#[test]
fn a_model_without_tools_is_told_how_to_get_none() {
    let daemon = Daemon::trusting("");
    for words in [
        "registry/gemma does not support tools",
        "This model does not support tools.",
        "`tool calling` is not supported with this model",
        "Unsupported parameter: 'tools'",
    ] {
        daemon.model.script([refusal(words)]);
        assert_holds(daemon.chat(json!({})).error(400, "upstream_error"), "models_without_tools");
    }
}

#[test]
fn a_round_in_which_the_model_slipped_is_repeated_once_without_its_tools() {
    let daemon = Daemon::trusting("");
    let slip = || {
        Step::json(
            400,
            json!({"error": {"code": "tool_use_failed", "message": "tool call validation failed: did not match schema"}}),
        )
    };
    daemon.model.script([
        calls(&[("act", json!({}))]),
        Step::Http(503, "retry-after: 0\r\n", "Busy.".into()),
        slip(),
        say("Done."),
        slip(),
        slip(),
    ]);

    assert_eq!(daemon.chat(json!({})).ok().text(), "Done.");
    assert_eq!(daemon.received("tools/call").len(), 1);
    daemon.chat(json!({})).error(400, "tool_use_failed");
    assert_eq!(daemon.model.requests().len(), 6);
}

#[test]
fn azure_gets_its_key_in_its_own_header_and_a_mistyped_name_is_named() {
    let daemon = Daemon::with(
        "upstreams.up.quirks = 'Azure'\nupstreams.up.api_key = 'azure-key'\nupstreams.bad = { base_url = 'http://127.0.0.1:1', quirks = 'olama' }",
    );
    daemon.model.script([say("Hi.")]);
    daemon
        .post("/v1/responses", json!({"model": "up/m", "input": "Hi.", "max_output_tokens": 20}))
        .ok();
    assert_eq!(daemon.model.requests()[0].headers["api-key"], "azure-key");
    assert_eq!(daemon.model.last()["max_completion_tokens"], 20);
    assert_holds(
        daemon.chat(json!({"model": "bad/m"})).error(502, "upstream_misconfigured"),
        "did you mean `ollama`",
    );
}

#[test]
fn a_servers_instructions_join_the_first_system_message_and_none_comes_later() {
    let daemon =
        Daemon::with(&format!("features.auto_approve_tools = true{}", server("s", &["library"])));
    for (role, content) in [
        ("system", json!("In Dutch.")),
        ("developer", json!([{"type": "text", "text": "In Dutch."}])),
    ] {
        daemon.model.script([calls(&[("echo", json!({}))]), say("Klaar.")]);

        daemon.chat(json!({"messages": [{"role": role, "content": content}, {"role": "user", "content": role}]})).ok();

        let messages = &daemon.model.last()["messages"];
        assert_eq!(pluck(messages, "/role"), [role, "user", "assistant", "tool"]);
        assert_holds(&messages[0]["content"], r"Be brief.\n\nIn Dutch.");
    }
}
