//! Upstreams that refuse, stall, break off or are not there.

use std::io::{Read, Write};

use crate::support::*;

fn busy(headers: &'static str) -> Step {
    Step::Http(503, headers, json!({"error": {"message": "busy"}}).to_string())
}

#[test]
fn a_refusal_keeps_its_status_and_words_whatever_its_shape() {
    let daemon = Daemon::with("");
    let error = json!({"message": "Too long.", "type": "invalid_request_error", "param": "messages", "code": "context_length_exceeded", "n_ctx": 4096});
    for stream in [false, true] {
        daemon.model.script([Step::json(400, json!({"error": error}))]);
        let reply = daemon.chat(json!({"stream": stream}));
        assert_eq!((reply.status, &reply.json["error"]), (400, &error));
    }
    let shapes = [
        json!([{"error": {"code": 422, "message": "No."}}]),
        json!({"error": "No."}),
        json!({"detail": "No."}),
        json!({"message": "No."}),
        json!({"message": null, "detail": {"msg": "No."}}),
        json!({"success": false, "errors": [{"code": 7000, "message": "No."}]}),
    ];
    for body in shapes.map(|shape| shape.to_string()).into_iter().chain(["No.\n".into()]) {
        daemon.model.script([Step::Http(422, "", body)]);
        assert_eq!(daemon.chat(json!({})).error(422, "upstream_error"), "No.");
    }
    let relayed = json!({"error": {"message": "Provider failed", "metadata": {"raw": "No."}}});
    daemon.model.script([Step::json(404, relayed)]);
    assert_eq!(daemon.chat(json!({})).error(404, "upstream_error"), "Provider failed: No.");
    assert_eq!(daemon.model.requests().len(), 10);
}

#[test]
fn a_web_servers_404_points_to_the_base_url() {
    let daemon = Daemon::with("");
    for body in ["404 page not found", r#"{"detail":"Not Found"}"#, ""] {
        daemon.model.script([Step::Http(404, "", body.into())]);

        assert_holds(daemon.chat(json!({})).error(404, "upstream_error"), "`base_url`");
    }
}

#[test]
fn an_error_inside_a_200_is_never_an_empty_success() {
    let daemon = Daemon::trusting("");
    let made = delta(json!({"tool_calls": [call("a", "write", &json!({}))]}));
    daemon.model.script([
        Step::json(200, json!({"error": "Unexpected endpoint."})),
        Step::Http(200, "", "<html>Sign in</html>".into()),
        Step::json(200, json!({"choices": []})),
        Step::events([made, json!({"choices": [], "error": {"message": "busy"}})]),
    ]);

    assert_eq!(
        daemon.chat(json!({"stream": true})).error(502, "upstream_error"),
        "Unexpected endpoint."
    );
    assert_holds(daemon.chat(json!({})).error(502, "upstream_error"), "/v1");
    assert_holds(daemon.chat(json!({})).error(502, "upstream_error"), "no `choices`");
    assert_eq!(daemon.chat(json!({"stream": true})).error(200, "upstream_error"), "busy");
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn a_failure_in_mid_stream_is_no_short_answer_however_it_is_told() {
    let daemon = Daemon::trusting("");
    let begun = delta(json!({"content": "Half", "tool_calls": [call("a", "write", &json!({}))]}));
    let ended =
        |reason| format!("data: {}", json!({"choices": [{"delta": {}, "finish_reason": reason}]}));
    let cases = [
        (r#"error: {"code":500,"message":"Out of memory."}"#.into(), "Out of memory."),
        ("event: error\ndata: {\"message\":\"Overloaded.\"}".into(), "Overloaded."),
        ("event: error\ndata: Gateway timeout".into(), "Gateway timeout"),
        (r#"data: {"object":"error","message":"Aborted.","code":400}"#.into(), "Aborted."),
        (
            r#"data: {"choices":null,"base_resp":{"status_code":1008,"status_msg":"Pay."}}"#.into(),
            "Pay.",
        ),
        (ended("network_error"), "network_error"),
        (ended("insufficient_system_resource"), "insufficient_system_resource"),
    ];
    for (failure, words) in cases {
        let stream = format!("data: {begun}\n\n{failure}\n\ndata: [DONE]\n\n");
        daemon.model.script([Step::Stream(vec![stream.into()])]);

        assert_holds(&daemon.chat(json!({"stream": true})).json["error"]["message"], words);
    }
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn a_200_that_holds_only_a_complaint_fails_with_its_words() {
    let daemon = Daemon::with("");
    for body in [
        json!({"detail": "No."}),
        json!({"msg": "No.", "success": false}),
        json!({"choices": [], "errors": [{"message": "No."}]}),
    ] {
        daemon.model.script([Step::json(200, body)]);

        assert_eq!(daemon.chat(json!({})).error(502, "upstream_error"), "No.");
    }
}

#[test]
fn a_reply_is_read_as_what_it_is_whatever_its_label() {
    let daemon = Daemon::with("");
    let events = format!(
        "event: ping\ndata: ping\n\ndata: {}\n\ndata: [DONE]\n\n",
        delta(json!({"content": "Hi."}))
    );
    let whole = format!("\n {}", json!({"choices": [{"message": {"content": "Hi."}}]}));
    for label in ["", "content-type: text/plain\r\n"] {
        for body in [&events, &whole] {
            daemon.model.script([Step::Http(200, label, body.clone())]);

            assert_eq!(daemon.chat(json!({"stream": true})).ok().text(), "Hi.", "{label}{body}");
        }
    }
}

#[test]
fn a_passing_failure_is_retried_without_running_a_tool_again() {
    let daemon = Daemon::trusting("");
    let cut_call =
        Step::events([delta(json!({"tool_calls": [call("x", "write", &json!("{\"a"))]}))]);
    daemon.model.script([
        busy(""),
        calls(&[("write", json!({}))]),
        busy("retry-after: 0\r\n"),
        cut_call,
        say("done"),
    ]);

    assert_eq!(daemon.chat(json!({"stream": true})).ok().text(), "done");
    assert_eq!(daemon.received("tools/call").len(), 1);
    assert_eq!(daemon.model.request(2), daemon.model.request(4));
}

#[test]
fn a_passing_error_at_the_start_of_a_stream_is_retried() {
    let daemon = Daemon::with("");
    let failure = |kind| Step::events([json!({"error": {"type": kind, "message": "Later."}})]);
    daemon.model.script([failure("api_error"), failure("rate_limit_error"), say("Now.")]);

    assert_eq!(daemon.chat(json!({"stream": true})).ok().text(), "Now.");
}

#[test]
fn a_long_retry_after_and_a_spent_quota_are_left_to_the_client() {
    let daemon = Daemon::with("");
    daemon.model.script([
        busy("retry-after: 90\r\n"),
        Step::json(429, json!({"error": {"message": "Pay.", "code": "insufficient_quota"}})),
    ]);

    let reply = daemon.chat(json!({}));

    assert_eq!(
        (reply.status, reply.header("retry-after"), reply.header("x-should-retry")),
        (503, Some("90"), None)
    );
    daemon.chat(json!({})).error(429, "insufficient_quota");
    assert_eq!(daemon.model.requests().len(), 2);
}

#[test]
fn a_failure_after_a_tool_has_run_tells_the_sdk_not_to_retry() {
    let daemon = Daemon::trusting("");
    daemon.model.script([calls(&[("write", json!({}))])]);
    daemon.model.script((0..3).map(|_| busy("retry-after-ms: 1\r\n")));

    let reply = daemon.chat(json!({}));

    assert_eq!(
        (reply.error(503, "upstream_error"), reply.header("x-should-retry")),
        ("busy", Some("false"))
    );
    assert_eq!(pluck(&reply.json["toolmux"]["calls"], "/tool"), ["write"]);
}

#[test]
fn a_stream_that_breaks_off_after_output_fails_and_is_not_repeated() {
    let daemon = Daemon::with("");
    daemon.model.script([Step::events([delta(json!({"content": "Half"}))])]);

    let reply = daemon.chat(json!({"stream": true}));

    assert_holds(reply.error(200, "upstream_error"), "broke off");
    assert_eq!((reply.text(), daemon.model.requests().len()), ("Half", 1));
}

#[test]
fn silence_times_out_but_a_body_left_open_after_done_is_not_waited_for() {
    let daemon = Daemon::with("upstreams.up.timeout_secs = 1");
    let ((_silent, first), (finished, second)) = (Step::live(), Step::live());
    finished
        .send(format!("data: {}\n\ndata: [DONE]\n\n", delta(json!({"content": "all"}))))
        .unwrap();
    daemon.model.script([first, second]);

    assert_holds(daemon.chat(json!({})).error(504, "upstream_timeout"), "timeout_secs");
    assert_eq!(daemon.chat(json!({})).ok().text(), "all");
}

#[test]
fn any_byte_keeps_a_slow_model_from_timing_out() {
    let daemon = Daemon::with("upstreams.up.timeout_secs = 2");
    let ((thinking, slow), (_silent, dead)) = (Step::live(), Step::live());
    daemon.model.script([slow, dead]);

    std::thread::scope(|threads| {
        let first = threads.spawn(|| daemon.chat(json!({})));
        until("the model is asked", || daemon.model.requests().len() == 1);
        let later = threads.spawn(|| daemon.chat(json!({"seed": 1})));
        until("a later, silent one has timed out", || {
            thinking.send(":\n".into()).unwrap();
            later.is_finished()
        });
        thinking
            .send(format!("data: {}\n\ndata: [DONE]\n\n", delta(json!({"content": "At last."}))))
            .unwrap();

        later.join().unwrap().error(504, "upstream_timeout");
        assert_eq!(first.join().unwrap().ok().text(), "At last.");
    });
}

#[test]
fn an_idle_connection_to_a_local_upstream_is_soon_closed() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let daemon = Daemon::with(&format!(
        "upstreams.near.base_url = 'http://{}/v1'",
        listener.local_addr().unwrap()
    ));
    let _client = daemon.open_chat(json!({"model": "near/m"}));
    let (mut connection, _) = listener.accept().unwrap();
    let body = json!({"choices": [{"message": {"content": "Hi."}}]}).to_string();
    connection.set_read_timeout(Some(PATIENCE)).unwrap();
    connection.read_exact(&mut [0; 4]).unwrap();

    write!(connection, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();

    assert!(connection.read_to_end(&mut Vec::new()).is_ok());
}

#[test]
fn connections_are_reused_and_a_stale_one_costs_no_retry() {
    let daemon = Daemon::trusting("");
    let soon = || busy("retry-after-ms: 1\r\n");
    daemon.model.script([calls(&[("echo", json!({}))]), Step::HangUp, soon(), soon(), say("done")]);

    assert_eq!(daemon.chat(json!({})).ok().text(), "done");
    assert_eq!(daemon.model.connections(), 2);
}

#[test]
fn a_dead_upstream_is_named_without_its_secrets() {
    // Bound but not listening, so that the port is ours and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let origin = format!("http://{}", socket.local_addr().unwrap());
    let daemon = Daemon::with(&format!("upstreams.dead.base_url = '{origin}/v1?key=hunter2'"));

    let reply = daemon.chat(json!({"model": "dead/m", "stream": true}));

    assert_holds(
        reply.error(502, "upstream_unreachable"),
        &format!("`dead` could not be reached at {origin}"),
    );
    assert!(!(reply.body + &daemon.log()).contains("hunter2"));
}

#[test]
fn the_upstream_gets_its_own_key_and_cannot_echo_it_back() {
    let config = "upstreams.up.api_key = '$UP_KEY'\nupstreams.up.headers.x-org = 'acme'";
    let daemon = Home::new(config).with("UP_KEY", "sk-upstream-1").serve();
    daemon.model.script([Step::json(
        401,
        json!({"error": {"message": "Bad key sk-upstream-1", "key": "sk-upstream-1"}}),
    )]);

    let reply = daemon.chat(json!({}));

    assert_eq!(
        (reply.error(401, "upstream_error"), &reply.json["error"]["key"]),
        ("Bad key *** (The upstream `up` said this: check its `api_key`.)", &json!("***"))
    );
    let headers = &daemon.model.requests()[0].headers;
    assert_eq!((&*headers["authorization"], &*headers["x-org"]), ("Bearer sk-upstream-1", "acme"));
}

#[test]
fn our_own_key_is_never_sent_upstream() {
    let daemon =
        Home::new("upstreams.up.api_key = '$OPENAI_API_KEY'").with("OPENAI_API_KEY", KEY).serve();

    assert_holds(daemon.chat(json!({})).error(502, "upstream_misconfigured"), "own key");
    assert!(daemon.model.requests().is_empty());
}

#[test]
fn a_request_that_comes_back_to_us_is_refused_at_once() {
    let daemon = Daemon::with("");
    daemon.configure(&format!("upstreams.me.base_url = '{}/v1'", daemon.url));
    daemon.post("/admin/reload", "").ok();

    assert_holds(daemon.chat(json!({"model": "me/me/m"})).error(508, "request_loop"), "base_url");
}

#[test]
fn a_proxy_is_used_for_other_hosts_but_never_for_loopback() {
    let proxy = Model::start();
    let home = Home::new("upstreams.far.base_url = 'http://model.invalid/v1'");
    let daemon = home.with("HTTP_PROXY", proxy.url().trim_end_matches("/v1")).serve();
    daemon.model.script([say("near")]);
    proxy.script([say("far")]);

    assert_eq!(daemon.chat(json!({"model": "up/m"})).ok().text(), "near");
    assert_eq!(daemon.chat(json!({"model": "far/m"})).ok().text(), "far");
    assert_eq!(proxy.requests()[0].path, "http://model.invalid/v1/chat/completions");
}

#[test]
fn done_in_mid_call_is_no_reason_to_run_it_without_arguments() {
    let daemon = Daemon::trusting("");
    let begun = delta(json!({"content": "Now", "tool_calls": [call("a", "write", &json!(""))]}));
    daemon.model.script([Step::events([begun, "[DONE]".into()])]);

    assert_holds(daemon.chat(json!({})).error(502, "upstream_error"), "broke off");
    assert!(daemon.received("tools/call").is_empty());
}
