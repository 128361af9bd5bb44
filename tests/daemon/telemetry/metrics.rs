//! `/metrics`.

use crate::support::*;

#[test]
fn requests_rounds_tokens_calls_and_servers_are_counted() {
    let daemon = Daemon::trusting("permissions.rules = [{ tool = '*write', decision = 'deny' }]\n");
    daemon.model_calls(&[("echo", json!({})), ("write", json!({}))]);
    assert_eq!(daemon.chat(json!({})).status, 418);
    daemon.call("act", json!({"exit": 1}));
    daemon.server_in("s", "ready");

    let reply = daemon.get("/metrics").ok();

    assert_holds(reply.header("content-type").unwrap(), "text/plain; version=0.0.4");
    for line in [
        r#"toolmux_requests_total{api="chat",outcome="ok"} 1"#,
        r#"toolmux_requests_total{api="chat",outcome="error"} 1"#,
        r#"toolmux_request_duration_seconds_count{api="chat"} 2"#,
        r#"toolmux_rounds_total{upstream="up",model="m",outcome="ok"} 2"#,
        r#"toolmux_rounds_total{upstream="up",model="m",outcome="error"} 1"#,
        r#"toolmux_first_output_seconds_count{upstream="up"} 1"#,
        r#"toolmux_tokens_total{upstream="up",model="m",kind="input"} 20"#,
        r#"toolmux_tokens_total{upstream="up",model="m",kind="cached"} 8"#,
        r#"toolmux_tool_calls_total{server="s",tool="echo",status="ok"} 1"#,
        r#"toolmux_tool_calls_total{server="s",tool="write",status="denied"} 1"#,
        r#"toolmux_tool_calls_total{server="s",tool="act",status="unknown"} 1"#,
        r#"toolmux_tool_call_duration_seconds_count{server="s"} 2"#,
        r#"toolmux_server_state{server="s",state="ready"} 1"#,
        r#"toolmux_server_state{server="s",state="failed"} 0"#,
        r#"toolmux_server_restarts_total{server="s"} 1"#,
        "toolmux_approvals_waiting 0",
        "toolmux_store_troubles 0",
    ] {
        assert_holds(&reply.body, &format!("\n{line}\n"));
    }
}

#[test]
fn neither_clients_nor_servers_can_make_series_without_end() {
    let tools: Vec<_> = (0..510).map(|at| format!("tool=t{at}")).collect();
    let daemon = Daemon::with(&server("s", &Vec::from_iter(tools.iter().map(String::as_str))));
    assert_eq!(daemon.chat(json!({"model": "mistyped", "tool_choice": "none"})).status, 418);
    for at in 0..110 {
        daemon.model.script([say("Hi.")]);
        daemon.chat(json!({"model": format!("m\"\n{at}"), "tool_choice": "none"})).ok();
    }
    (0..510).for_each(|at| drop(daemon.call(&format!("t{at}"), json!({})).ok()));

    let text = daemon.get("/metrics").body;

    let series = |name| {
        text.lines().filter(|line| line.starts_with(name) && line.contains("=\"ok\"")).count()
    };
    assert_eq!((series("toolmux_rounds_total"), series("toolmux_tool_calls_total")), (101, 501));
    assert_holds(&text, r#"model="m\"\n0""#);
    assert_holds(&text, "model=\"other\",outcome=\"ok\"} 10\n");
    assert_holds(&text, "tool=\"other\",status=\"ok\"} 10\n");
    assert!(!text.contains("mistyped"));
}
