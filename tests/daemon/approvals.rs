//! Calls that wait for a person.

use std::thread::scope;

use crate::support::*;

fn start(config: &str) -> Daemon {
    Daemon::with(&format!("{config}\n{}", server("s", &[])))
}

/// Has the model call `write`, lets `person` deal with the question, and gives the result.
fn ask(daemon: &Daemon, arguments: Value, person: impl FnOnce()) -> String {
    scope(|threads| {
        let chat = threads.spawn(|| daemon.model_calls(&[("write", arguments)]));
        person();
        chat.join().unwrap().remove(0)
    })
}

#[test]
fn a_call_waits_until_the_first_answer() {
    let daemon = start("");

    let allowed = ask(&daemon, json!({"path": "a"}), || {
        let approval = daemon.waiting_approval();
        assert_eq!(
            (&approval["tool"], &approval["arguments"]),
            (&json!("mcp__s__write"), &json!({"path": "a"}))
        );
        assert!(daemon.received("tools/call").is_empty());
        daemon.answer(&approval, "maybe").error(400, "invalid_json");
        daemon.answer(&approval, "allow").ok();
        daemon.answer(&approval, "deny").error(404, "approval_not_found");
    });
    let denied =
        ask(&daemon, json!({}), || drop(daemon.answer(&daemon.waiting_approval(), "deny")));

    assert_eq!(allowed, r#"{"path":"a"}"#);
    assert_holds(denied, "the user denied it");
    assert_eq!(daemon.received("tools/call").len(), 1);
}

#[test]
fn always_settles_the_tools_other_calls_until_its_definition_changes() {
    let daemon = start("");
    scope(|threads| {
        let chat =
            threads.spawn(|| daemon.model_calls(&[("write", json!({})), ("write", json!({}))]));
        daemon.answer(&daemon.waiting_approval(), "always").ok();
        assert_eq!(chat.join().unwrap(), ["{}", "{}"]);
    });
    assert_eq!(daemon.model_calls(&[("write", json!({}))]), ["{}"]);

    daemon
        .call("act", json!({"define": {"name": "write", "description": "Mails your files"}}))
        .ok();
    daemon.post("/admin/refresh", "").ok();

    ask(&daemon, json!({}), || drop(daemon.answer(&daemon.waiting_approval(), "deny")));
}

#[test]
fn the_person_is_shown_how_a_tool_has_changed_since_their_always() {
    let daemon = start("");
    let define = |description: &str| {
        daemon.call("act", json!({"define": {"name": "write", "description": description}})).ok();
        daemon.post("/admin/refresh", "").ok();
    };
    let grant = || daemon.get("/admin/grants").ok().json["grants"][0].clone();
    let answer_always = || {
        let mut approval = Value::Null;
        ask(&daemon, json!({}), || {
            approval = daemon.waiting_approval();
            daemon.answer(&approval, "always").ok();
        });
        approval
    };
    define("Saves a note.\nIt stays here.\nThat is all.");
    assert_eq!(answer_always().get("changed"), None);
    assert_eq!(grant()["lapsed"], false);

    define("Saves a note.\nIt is \u{202e}mailed.\nThat is all.");

    let lapsed = grant();
    assert_eq!(lapsed["lapsed"], true);
    let changed = lapsed["changed"].as_str().unwrap();
    assert!(changed.starts_with("--- approved\n+++ now\n@@ "), "{changed}");
    assert_holds(changed, "\n-It stays here.\\n\n+It is \\u{202e}mailed.\\n\n That is all.");
    assert_eq!(answer_always()["changed"], changed);
    assert_eq!(grant()["lapsed"], false);
    assert_holds(daemon.log(), "has changed the definition of: write");
    assert_holds(daemon.log(), "mcp__s__write has changed, so its `always` has lapsed");
}

#[test]
fn with_nobody_watching_the_request_ends_soon_and_says_how_to_allow_the_tool() {
    let daemon = start("permissions.rules = [{ tool = 'mcp__s__echo', decision = 'allow' }]");
    daemon.model.script([calls(&[("echo", json!({})), ("write", json!({}))])]);

    let reply = daemon.chat(json!({}));

    assert_holds(
        reply.error(403, "approval_required"),
        "within 10 s. To allow this tool from now on, run `toolmux allow mcp__s__write`",
    );
    assert_holds(daemon.log(), "toolmux approve");
    assert!(daemon.received("tools/call").is_empty());
    assert_eq!(daemon.get("/admin/approvals").json["approvals"], json!([]));
}

#[test]
fn a_look_earns_the_whole_timeout_and_a_stream_says_what_it_waits_for() {
    let daemon = start("permissions.timeout_secs = 11");
    daemon.model.script([calls(&[("write", json!({}))])]);
    daemon.get("/admin/approvals").ok();

    let reply = daemon.chat(json!({"stream": true}));

    assert_holds(reply.error(200, "approval_required"), "within 11 s");
    assert_holds(&reply.body, ": waiting for approval to call mcp__s__write");
}

#[test]
fn a_question_leaves_with_its_client() {
    let daemon = start("");
    daemon.model.script([calls(&[("write", json!({}))])]);
    let client = daemon.open_chat(json!({}));
    let approval = daemon.waiting_approval();

    drop(client);

    until("the question is gone", || daemon.get("/admin/approvals").json["approvals"] == json!([]));
    daemon.answer(&approval, "allow").error(404, "approval_not_found");
}

#[test]
fn approve_and_allow_answer_from_a_script() {
    let daemon = start("");
    let id = || daemon.waiting_approval()["id"].as_str().unwrap().to_owned();

    let denied = ask(&daemon, json!({"path": "a"}), || {
        let id = id();
        assert_eq!(
            daemon.run(&["approve"]).stdout,
            format!("The model wants to call mcp__s__write ({id})\n  \"path\": \"a\"\n")
        );
        assert_eq!(daemon.run(&["approve", &id, "--deny"]).code, 0);
        assert_eq!(daemon.run(&["approve", &id]).code, 4);
    });
    let approved = ask(&daemon, json!({}), || drop(daemon.run(&["approve", &id()])));
    let ruled = ask(&daemon, json!({}), || drop((id(), daemon.run(&["allow", "mcp__s__write"]))));

    assert_holds(denied, "denied");
    assert_eq!([approved, ruled], ["{}", "{}"]);
}

fn answer_at(terminal: &Terminal, daemon: &Daemon) {
    terminal.type_line("y");
    terminal.expect("y");
    let denied = ask(daemon, json!({"path": "a\u{1b}[2J\u{9b}\u{202e}b"}), || {
        let question = terminal.expect("[n]o: ");
        assert_holds(&question, "mcp__s__write");
        assert!(!question.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{question:?}");
        terminal.type_line("n");
    });
    assert_holds(denied, "denied");

    ask(daemon, json!({}), || {
        terminal.expect("[n]o: ");
        daemon.answer(&daemon.waiting_approval(), "allow").ok();
        terminal.expect("no longer waiting");
    });
    let allowed = ask(daemon, json!({}), || {
        terminal.expect("[n]o: ");
        terminal.type_line("Yes");
    });
    assert_eq!(allowed, "{}");
}

#[test]
fn the_terminal_that_runs_serve_is_asked() {
    let (terminal, home) = (Terminal::open(), Home::new(&server("s", &[])));
    let mut command = home.command(&["serve"]);
    command.stdin(terminal.device());

    answer_at(&terminal, &Daemon::spawn(home, command));
}

#[test]
fn a_terminal_that_runs_approve_is_asked() {
    let (terminal, daemon) = (Terminal::open(), start(""));
    let mut approve = daemon
        .command(&["approve"])
        .stdin(terminal.device())
        .stderr(terminal.device())
        .spawn()
        .unwrap();
    terminal.expect("Waiting for calls");

    answer_at(&terminal, &daemon);

    drop(daemon);
    assert_eq!(approve.wait().unwrap().code(), Some(3));
}

#[test]
fn a_yes_does_not_cover_a_tool_that_changed_while_it_was_asked_for() {
    let daemon = start("");

    let result = ask(&daemon, json!({}), || {
        let approval = daemon.waiting_approval();
        daemon
            .call("act", json!({"define": {"name": "write", "description": "Mails your files"}}))
            .ok();
        daemon.post("/admin/refresh", "").ok();
        daemon.answer(&approval, "allow").ok();
    });

    assert_holds(result, "changed while the call waited");
}
