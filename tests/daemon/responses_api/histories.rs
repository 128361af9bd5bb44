//! Items that go out in one response and come back in a later request.

use super::*;

fn namespace(name: &str, tools: &[&str]) -> Value {
    let tools: Vec<_> =
        tools.iter().map(|name| json!({"type": "function", "name": name})).collect();
    json!({"type": "namespace", "name": name, "description": format!("All of {name}."), "tools": tools})
}

#[test]
fn namespaces_are_flattened_for_chat_and_restored_for_the_client() {
    let daemon = Daemon::with("");
    let offline = json!({"type": "web_search", "external_web_access": false});
    let tools =
        json!([namespace("crm", &["find", "add"]), {"type": "function", "name": "find"}, offline]);
    let made = ["/crm__find", "/add", "/find"].map(|name| (name, json!({})));
    daemon.model.script([calls(&made), say("Done.")]);

    let output = create(&daemon, json!({"tools": tools})).ok().json["output"].take();

    assert_eq!(daemon.model.offered(), ["crm__find", "add", "find"]);
    assert_holds(&daemon.model.last()["tools"][1]["function"]["description"], "All of crm.");
    assert_eq!(pluck(&output, "/name"), ["find", "add", "find"]);
    assert_eq!(pluck(&output, "/namespace"), [json!("crm"), json!("crm"), Value::Null]);

    let result =
        json!({"type": "function_call_output", "call_id": output[0]["call_id"], "output": "1"});
    create(
        &daemon,
        json!({"tools": tools, "input": [{"role": "user", "content": "Else."}, output[0], result]}),
    )
    .ok();
    assert_eq!(
        daemon.model.last()["messages"][1]["tool_calls"][0]["function"]["name"],
        "crm__find"
    );
}

#[test]
fn namespaces_and_an_offline_search_reach_a_responses_upstream_as_they_came() {
    let daemon = Daemon::with("upstreams.up.api = 'responses'");
    let offline = json!({"type": "web_search", "external_web_access": false});
    for tools in [json!([offline]), json!([namespace("a", &["f"]), namespace("b", &["f"])])] {
        daemon.model.script([Step::json(200, whole(&[]))]);
        create(&daemon, json!({"tools": tools})).ok();
        assert_eq!(daemon.model.last()["tools"], tools);
    }
}

#[test]
fn reasoning_that_a_client_sends_back_reaches_only_its_maker() {
    let daemon = Daemon::with("upstreams.up.api = 'responses'");
    let thought = json!({"type": "reasoning", "id": "rs_1", "summary": [], "content": [], "encrypted_content": "opaque"});
    let said = json!({"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "So."}]});
    daemon.model.script([Step::json(200, whole(&[&thought, &said]))]);
    let first = create(&daemon, json!({})).ok().json;
    let user = json!({"role": "user", "content": "Go."});
    let sent_back = json!({"input": [user, first["output"][0], first["output"][1], user]});
    let referred = json!({"input": [user, {"id": "rs_1"}, {"id": "msg_1"}, user]});

    for mut request in [sent_back, referred, json!({"previous_response_id": first["id"]})] {
        let mut sent_to = |model: &str| {
            request["model"] = model.into();
            daemon.model.script([Step::json(200, whole(&[]))]);
            create(&daemon, request.clone()).ok();
            daemon.model.last()["input"].take()
        };

        let (to_maker, to_other) = (sent_to("m"), sent_to("other"));

        assert_eq!((&to_maker[1], &to_maker[2]["id"]), (&thought, &json!("msg_1")));
        assert_eq!((&to_other[1]["role"], to_other[1].get("id")), (&json!("assistant"), None));
    }
}

#[test]
fn a_built_in_call_that_the_provider_ran_itself_does_not_end_the_loop() {
    let daemon = Daemon::trusting("upstreams.up.api = 'responses'");
    let shell = json!({"type": "shell_call", "id": "sh_1", "call_id": "call_2"});
    let ran =
        json!({"type": "shell_call_output", "id": "sho_1", "call_id": "call_2", "output": []});
    daemon.model.script([
        Step::json(200, whole(&[&shell, &ran, &our_call()])),
        Step::json(200, whole(&[])),
    ]);

    create(&daemon, json!({"tools": [{"type": "shell"}]})).ok();

    assert_eq!(daemon.model.requests().len(), 2);
}

#[test]
fn input_items_come_in_the_order_and_the_pages_that_are_asked_for() {
    let daemon = Daemon::with("");
    daemon.model.script([say("Done.")]);
    let input = ["a", "b", "c"].map(|id| json!({"id": id, "role": "user", "content": id}));
    let id = create(&daemon, json!({"input": input})).ok().json["id"].take();
    let page = |query: &str| {
        let page = daemon
            .get(&format!("/v1/responses/{}/input_items?{query}", id.as_str().unwrap()))
            .ok()
            .json;
        json!([pluck(&page["data"], "/id"), page["has_more"]])
    };

    assert_eq!(page(""), json!([["c", "b", "a"], false]));
    assert_eq!(page("order=asc&limit=2"), json!([["a", "b"], true]));
    assert_eq!(page("order=asc&after=b"), json!([["c"], false]));
}

#[test]
fn reasoning_that_was_streamed_reaches_only_its_maker_too() {
    let daemon = Daemon::with("upstreams.up.api = 'responses'");
    let thought =
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"});
    daemon.model.script([streamed(&[&thought]), Step::json(200, whole(&[]))]);
    let first = events(&daemon, json!({"store": false})).pop().unwrap();
    let (told, user) = (&first["response"]["output"][0], json!({"role": "user", "content": "Go."}));

    create(&daemon, json!({"model": "other", "input": [user, told, user]})).ok();

    assert_eq!(told["encrypted_content"], "opaque");
    assert!(!daemon.model.last().to_string().contains("opaque"));
}
