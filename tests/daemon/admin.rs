//! The admin routes, and the description of all routes.

use std::thread::scope;

use crate::support::*;

#[test]
fn the_checked_in_description_is_the_one_served() {
    let checked_in = include_str!("../../openapi/openapi.json");

    let served = Daemon::with("").get("/openapi.json").ok().json;

    assert!(served == serde_json::from_str::<serde_json::Value>(checked_in).unwrap());
}

#[test]
fn servers_and_tools_are_described() {
    let daemon = Daemon::with(
        &(server("off", &[]) + "enabled = false" + &server("s", &[]) + "tools = ['echo', 'w*']"),
    );
    let ready = daemon.server_in("s", "ready");

    assert_eq!((&ready["transport"], &ready["tool_count"]), (&json!("stdio"), &json!(2)));
    assert_eq!(ready["source"], json!(daemon.path(".config/toolmux/config.toml")));
    assert_eq!(ready["pid"], daemon.received("start")[0]["pid"]);
    assert_eq!(
        pluck(&daemon.get("/admin/servers").json["servers"], "/state"),
        ["disabled", "ready"]
    );
    let expected = json!({
        "name": "mcp__s__write", "server": "s", "tool": "write", "description": "Changes a file", "decision": "ask", "tokens": 40,
        "input_schema": {"type": "object", "properties": {"path": {"type": "string"}}},
    });
    assert_eq!(daemon.get("/admin/tools?server=s&q=FILE").json["tools"], json!([expected]));
    assert_eq!(daemon.get("/admin/tools?server=off").json["tools"], json!([]));
    daemon.call("read", json!({})).error(404, "tool_not_found");
    assert_holds(
        daemon.get("/admin/servers/of").error(404, "server_not_found"),
        "did you mean `off`",
    );
}

#[test]
fn the_owners_call_needs_no_approval_and_gets_the_servers_own_bytes() {
    let daemon = Daemon::with(&server("s", &[]));
    let result = r#"{"content": [], "unknown": 1.10, "isError": true}"#;
    let line = format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{result}}}"#);

    assert_eq!(daemon.call("act", json!({"lines": [line]})).ok().body, result);
    assert_eq!(daemon.post("/admin/tools/mcp__s__echo/call", "").ok().text(), "{}");
    daemon.post("/admin/tools/mcp__s__echo/call", "{").error(400, "invalid_json");
    daemon.call("echo", json!([1])).error(400, "invalid_arguments");
}

#[test]
fn refresh_finds_tools_that_were_not_announced() {
    let daemon = Daemon::with(&server("s", &[]));
    daemon.call("act", json!({"define": {"name": "new"}})).ok();

    assert_eq!(daemon.post("/admin/refresh", "").ok().json["tool_count"], 5);
}

#[test]
fn reload_restarts_only_what_changed_unless_asked_for_all() {
    let daemon =
        Daemon::with(&(server("same", &[]) + &server("edited", &[]) + &server("gone", &[])));
    let [same, edited, gone] =
        ["same", "edited", "gone"].map(|name| daemon.server_in(name, "ready")["pid"].clone());
    daemon.configure(
        &(server("same", &[]) + &server("edited", &["tool=extra"]) + &server("new", &[])),
    );

    let reply = daemon.post("/admin/reload", "").ok().json;

    for (change, name) in
        [("unchanged", "same"), ("restarted", "edited"), ("removed", "gone"), ("added", "new")]
    {
        assert_eq!(reply[change], json!([name]));
    }
    assert_eq!(pluck(&reply["servers"], "/tool_count"), [4, 5, 4]);
    assert_eq!(daemon.server("same")["pid"], same);
    until("the old processes are gone", || !is_running(&edited) && !is_running(&gone));
    daemon.post("/admin/reload?all=true", "").ok();
    assert_ne!(daemon.server("same")["pid"], same);
}

#[test]
fn a_bad_file_is_refused_by_line_and_changes_nothing() {
    let daemon = Daemon::with(&server("s", &[]));
    daemon.configure("\n[limits]\nmax_round = 3");

    let reply = daemon.post("/admin/reload", "");

    assert_holds(
        reply.error(400, "invalid_config"),
        "config.toml, line 4, column 1: unknown key `max_round`; did you mean `max_rounds`?",
    );
    daemon.call("echo", json!({})).ok();
    assert_eq!(daemon.run(&["reload"]).code, 5);
}

#[test]
fn a_replaced_server_finishes_its_call_while_the_new_one_serves() {
    let daemon = Daemon::with(&server("s", &[]));
    let old = daemon.server_in("s", "ready")["pid"].clone();

    scope(|threads| {
        let call = threads.spawn(|| daemon.call("write", json!({"wait_for": "go"})));
        daemon.await_calls(1);
        assert_ne!(daemon.post("/admin/servers/s/restart", "").ok().json["pid"], old);
        daemon.call("echo", json!({"touch": "go"})).ok();
        call.join().unwrap().ok();
    });

    until("the old process is gone", || !is_running(&old));
}

#[test]
fn disabling_is_written_down_and_survives_a_restart() {
    let daemon = Daemon::with(&(server("s", &[]) + "enabled = true # for now\n"));

    assert_eq!(daemon.post("/admin/servers/s/disable", "").ok().json["state"], "disabled");

    assert_holds(daemon.read(".config/toolmux/config.toml"), "enabled = false # for now");
    let daemon = daemon.restart();
    assert!(daemon.tool_names().is_empty());
    daemon.post("/admin/servers/s/restart", "").error(409, "server_disabled");
    assert_eq!(daemon.post("/admin/servers/s/enable", "").ok().json["state"], "ready");
}

#[test]
fn a_changed_address_is_warned_of_only_while_it_differs() {
    let daemon = Home::new("listen = '127.0.0.1:0'").with("TOOLMUX_LISTEN", "").serve();
    let warnings_with = |config: &str| {
        daemon.configure(config);
        daemon.post("/admin/reload", "").ok().json["warnings"].clone()
    };

    assert_holds(warnings_with("listen = '127.0.0.2:0'"), "takes a restart");
    assert_eq!(warnings_with("listen = '127.0.0.1:0'"), json!([]));
}

#[test]
fn erasing_history_takes_what_was_typed_in_the_repl_too() {
    let (daemon, typed) = (Daemon::with(""), ".local/state/toolmux/chat-history.json");
    daemon.write(typed, "[]");

    Reply::to(daemon.keyless(reqwest::Method::DELETE, "/admin/history").bearer_auth(KEY)).ok();

    assert!(!daemon.path(typed).exists());
}
