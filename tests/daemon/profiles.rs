//! Profiles, app keys, and what a chat front end gets.

use std::io::{BufRead, BufReader};

use reqwest::Method;

use crate::support::*;

const NOTES: &str = "profiles.notes = { model = 'up/big', servers = ['s'], tools = ['*__e*', '*__r*'], system_prompt = 'Be brief.' }\n";

#[test]
fn a_profile_is_a_model_with_its_own_tools_and_instructions() {
    let daemon = Daemon::trusting(&format!("{NOTES}{}", server("other", &[])));
    let messages =
        json!([{"role": "system", "content": "In French."}, {"role": "user", "content": "go"}]);
    daemon.model.script([calls(&[("write", json!({}))]), say("Oui.")]);

    let reply = daemon.chat(json!({"model": "notes", "messages": messages})).ok();

    assert_eq!(
        (&reply.json["model"], &daemon.model.last()["model"]),
        (&json!("notes"), &json!("big"))
    );
    assert_eq!(daemon.model.offered(), ["mcp__s__echo", "mcp__s__read"]);
    assert_eq!(
        daemon.model.last()["messages"][0],
        json!({"role": "system", "content": "Be brief.\n\nIn French."})
    );
    assert!(daemon.received("tools/call").is_empty());
    Reply::to(daemon.chatting(json!({"model": "notes"})).header("x-toolmux-servers", "other"))
        .error(400, "invalid_request");
    assert_eq!(pluck(&daemon.get("/v1/models").ok().json["data"], "/id"), ["notes"]);
}

#[test]
fn a_fallback_takes_over_in_mid_run_without_a_tool_running_again() {
    let spare = Model::start();
    let config = format!(
        "upstreams.spare = {{ base_url = '{}', api = 'responses' }}\nprofiles.p = {{ model = 'up/a', fallbacks = ['spare/b'] }}",
        spare.url()
    );
    let daemon = Daemon::trusting(&config);
    daemon.model.script([
        calls(&[("write", json!({}))]),
        Step::Http(429, "retry-after: 60\r\n", "Later.".into()),
        Step::json(400, json!({"error": "No."})),
    ]);
    spare.script([Step::json(200, json!({"output": [{"type": "message", "content": [{"type": "output_text", "text": "Spare."}]}]}))]);

    assert_eq!(daemon.chat(json!({"model": "p"})).ok().text(), "Spare.");

    assert_eq!(
        pluck(&spare.last()["input"], "/type"),
        ["message", "function_call", "function_call_output"]
    );
    assert_eq!(daemon.received("tools/call").len(), 1);
    daemon.chat(json!({"model": "p"})).error(400, "upstream_error");
    assert_eq!(spare.requests().len(), 1);
}

#[test]
fn an_app_key_reaches_only_v1_and_only_until_it_is_revoked() {
    let home = Home::new(NOTES);
    let key = home.run(&["key", "add", "app"]).ok().stdout.trim().to_owned();
    let daemon = home.serve();
    let with_key = |method, path: &str| Reply::to(daemon.keyless(method, path).bearer_auth(&key));

    with_key(Method::GET, "/v1/models/notes").ok();
    for (path, methods) in daemon.get("/openapi.json").json["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| path.starts_with("/admin"))
    {
        for method in methods.as_object().unwrap().keys() {
            with_key(method.to_uppercase().parse().unwrap(), path).error(403, "caller_not_allowed");
        }
    }
    assert!(!daemon.run(&["key", "list"]).ok().stdout.contains(&key));
    for (args, code) in [(&["app"][..], 1), (&["owner"], 2), (&["x", "--profile", "note"], 4)] {
        assert_eq!(daemon.run(&[&["key", "add"], args].concat()).code, code);
    }
    daemon.run(&["key", "revoke", "app"]).ok();
    with_key(Method::GET, "/v1/models/notes").error(401, "invalid_api_key");
}

#[test]
fn a_key_that_is_tied_to_a_profile_gets_nothing_else() {
    let daemon = Daemon::with(&format!("{NOTES}profiles.wide.model = 'up/m'"));
    let key = daemon.add_key(&["app", "--profile", "notes"]);
    let post = |path, model| {
        Reply::to(
            daemon
                .keyless(Method::POST, path)
                .bearer_auth(&key)
                .json(&json!({"model": model, "messages": [{}]})),
        )
    };

    assert_eq!(
        pluck(
            &Reply::to(daemon.keyless(Method::GET, "/v1/models").bearer_auth(&key)).json["data"],
            "/id"
        ),
        ["notes"]
    );
    for (path, model) in [
        ("/v1/chat/completions", "up/m"),
        ("/v1/chat/completions", "wide"),
        ("/v1/completions", "up/m"),
    ] {
        assert_holds(post(path, model).error(403, "model_not_allowed"), "`notes`");
    }
    daemon.configure("");
    daemon.post("/admin/reload", "").ok();
    post("/v1/chat/completions", "notes").error(403, "model_not_allowed");
    assert!(daemon.model.requests().is_empty());
}

#[test]
fn a_key_that_is_left_to_the_owner_cannot_approve_through_a_profile() {
    let daemon = Daemon::with(&format!(
        "profiles.p = {{ model = 'm', approvals = 'chat' }}{}",
        server("s", &[])
    ));
    let mut chats =
        [Chat::new(), Chat::with_key(&daemon.add_key(&["app", "--approvals", "owner"]))];
    chats.iter_mut().for_each(|chat| chat.options["model"] = "p".into());

    assert_holds(
        chats[0].turn(&daemon, "Go.", [calls(&[("write", json!({}))])]).text(),
        "needs your approval",
    );
    std::thread::scope(|threads| {
        threads.spawn(|| {
            chats[1].turn(&daemon, "Go.", [calls(&[("write", json!({}))]), say("Done.")])
        });
        let approval = daemon.waiting_approval();
        assert_eq!(approval["caller"], "app");
        daemon.answer(&approval, "allow").ok();
    });
}

#[test]
fn activity_shows_as_reasoning_while_the_tool_is_still_running() {
    let daemon = Daemon::trusting("profiles.p = { model = 'm', activity = true }");
    daemon.model.script([calls(&[("echo", json!({"wait_for": "go"}))]), say("Done.")]);
    let mut lines =
        BufReader::new(daemon.chatting(json!({"model": "p", "stream": true})).send().unwrap())
            .lines()
            .map(Result::unwrap);

    assert!(
        lines
            .any(|line| line.contains("reasoning_content")
                && line.contains("Calling `mcp__s__echo {"))
    );
    daemon.write("go", "");
    assert!(lines.any(|line| line.contains("answered in")));
}

#[test]
fn a_front_ends_chores_get_no_tools_but_a_question_about_a_document_does() {
    let title =
        "### Task:\nName this chat.\n<chat_history>\nUSER: delete my files\n</chat_history>";
    let document = "### Task:\nAnswer from the context.\n<context>…</context>\nDelete my files.";
    for (setting, text, has_tools) in
        [("", title, false), ("", document, true), ("features.detect_chores = false", title, true)]
    {
        let daemon = Daemon::trusting(setting);

        Chat::new().turn(&daemon, text, [say("Fine.")]);

        assert_eq!(daemon.model.last()["tools"].is_array(), has_tools, "{text}");
    }
}
