//! Each stated limit: what fits works, and what does not is refused with its cause.

use std::net::TcpStream;

use crate::sandbox::attempt;
use crate::support::*;

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn a_body_is_refused_by_its_size_whether_or_not_it_says_that_first() {
    let daemon = Daemon::trusting("limits.max_request_bytes = 1000\n");
    let (path, body) =
        ("/admin/tools/mcp__s__echo/call", |size: usize| format!("{{{}}}", " ".repeat(size - 2)));
    let chunked = |size| {
        let body = reqwest::blocking::Body::new(std::io::Cursor::new(body(size)));
        Reply::to(daemon.posting(path, "").body(body))
    };

    daemon.post(path, body(1000)).ok();
    chunked(1000).ok();
    assert_holds(daemon.post(path, body(1001)).error(413, "request_too_large"), "1000 bytes");
    chunked(1001).error(413, "request_too_large");
}

#[test]
fn a_request_may_nest_a_hundred_levels() {
    let daemon = Daemon::trusting("");
    let chat = |depth: usize| {
        format!(
            r#"{{"model":"m","messages":[{{"role":"user","content":"[["}}],"x":{}}}"#,
            nested(depth - 1)
        )
    };
    daemon.model.script([say("fits")]);

    assert_eq!(daemon.post("/v1/chat/completions", chat(100)).ok().text(), "fits");
    for path in
        ["/v1/chat/completions", "/v1/embeddings", "/admin/tools/mcp__s__echo/call", "/admin/keys"]
    {
        for depth in [101, 1_000_000] {
            assert_holds(daemon.post(path, chat(depth)).error(400, "invalid_json"), "100 levels");
        }
    }
    assert_eq!(daemon.post("/mcp", chat(1_000_000)).status, 400);
}

#[test]
fn deep_arguments_fail_their_call_and_a_deep_result_passes() {
    let daemon = Daemon::trusting("");
    let arguments = |depth: usize| Value::from(format!(r#"{{"x":{}}}"#, nested(depth - 1)));
    let reply = format!(
        r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"structuredContent":{{"x":{}}}}}}}"#,
        nested(200_000)
    );

    let results = daemon.model_calls(&[
        ("echo", arguments(100)),
        ("echo", arguments(101)),
        ("echo", arguments(200_000)),
        ("act", json!({"lines": [reply]})),
    ]);

    assert_eq!(results[0], arguments(100));
    assert_holds(&results[1], "nested over 100 deep");
    assert_holds(&results[2], "did not run");
    assert_holds(&results[3], "[[[[[[[[");
}

#[test]
fn a_tool_that_is_nested_too_deep_is_left_out_alone() {
    let daemon = Daemon::trusting("");
    let schema = format!("__import__('json').loads('{{\"x\":{}}}')", nested(500));

    attempt(
        &daemon,
        &format!(
            "__import__('__main__').tools.append({{'name': 'deep', 'inputSchema': {schema}}})"
        ),
    );
    daemon.post("/admin/refresh", "").ok();

    assert_eq!(daemon.tool_names().len(), 4);
    assert_holds(daemon.log(), "left out the tool `deep`, which is nested over 100 deep");
}

#[test]
fn a_server_may_have_ten_thousand_tools() {
    let servers = [("full", "tools=9996"), ("over", "tools=9997"), ("endless", "list=endless")];
    let daemon = Daemon::with(&servers.map(|(name, quirk)| server(name, &[quirk])).concat());

    assert_eq!(daemon.server_in("full", "ready")["tool_count"], 10_000);
    for name in ["over", "endless"] {
        let error =
            eventually("it fails", || daemon.server(name)["error"].as_str().map(String::from));
        assert_holds(error, "lists more than 10000 tools");
    }
}

#[test]
fn a_line_of_stderr_without_end_is_cut() {
    let daemon = Daemon::trusting("");

    attempt(&daemon, "print('x' * 20_000_000, file=__import__('sys').stderr, flush=True)");

    let line = eventually("it is logged", || {
        daemon.get("/admin/servers/s/logs").json["lines"].get(0).cloned()
    });
    assert_eq!(line, "x".repeat(1000));
}

#[test]
fn a_round_may_have_a_thousand_calls() {
    let daemon = Daemon::trusting("");
    let round = |count| vec![("read", json!({})); count];

    assert_eq!(daemon.model_calls(&round(1000)).len(), 1000);
    daemon.model.script([calls(&round(1001))]);

    assert_holds(daemon.chat(json!({})).error(502, "upstream_error"), "1000");
    assert_eq!(daemon.received("tools/call").len(), 1000);
}

#[test]
fn a_thousand_calls_may_wait_for_approval() {
    let daemon = Daemon::with(&server("s", &[]));
    let waiting = || daemon.get("/admin/approvals").json["approvals"].as_array().unwrap().len();
    daemon.model.script([calls(&vec![("write", json!({})); 1000])]);
    let first = daemon.open_chat(json!({"user": "first"}));
    until("all wait", || waiting() == 1000);

    assert_holds(&daemon.model_calls(&[("write", json!({}))])[0], "too many calls are waiting");

    drop(first);
    until("all have left", || waiting() == 0);
}

#[test]
fn past_the_last_connection_clients_are_told_so_and_the_owner_still_gets_in() {
    let home = Home::new("");
    let command = home.through_shell("ulimit -n 320 && exec \"$0\" serve");
    let daemon = Daemon::spawn(home, command);
    let crowd: Vec<_> =
        (0..64).map(|_| TcpStream::connect(&daemon.url["http://".len()..]).unwrap()).collect();

    let reply = daemon.chat(json!({}));

    assert_holds(reply.error(503, "overloaded"), "64 connections open");
    assert_eq!(reply.header("retry-after"), Some("1"));
    daemon.run(&["list"]).ok();
    drop(crowd);
    until("there is room again", || daemon.get("/healthz").status == 200);
}

#[test]
fn a_head_that_is_too_large_is_refused() {
    let daemon = Daemon::with("");
    let with_headers = |count| {
        let request = daemon.keyless(reqwest::Method::GET, "/healthz");
        Reply::to(
            (0..count)
                .fold(request, |request, at| request.header(format!("x-{at}"), "x".repeat(100))),
        )
    };

    assert_eq!([with_headers(90).status, with_headers(110).status], [200, 431]);
}
