//! What each revision demands of a server, whichever revision the server behind us speaks.

use axum::{Json, Router, routing::post};

use super::*;

fn listen(daemon: &Daemon, session: &str) -> RequestBuilder {
    daemon.keyless(Method::GET, "/mcp").bearer_auth(KEY).header("mcp-session-id", session)
}

/// A modern server with one resource and one prompt, which gives `result` for either.
fn library(result: Value) -> Daemon {
    let answer = async move |Json(request): Json<Value>| {
        let result = match request["method"].as_str().unwrap() {
            "resources/read" | "prompts/get" => result,
            _ => json!({
                "supportedVersions": ["2026-07-28"], "capabilities": {"resources": {}, "prompts": {}},
                "resources": [{"uri": "note://a"}], "prompts": [{"name": "p"}],
            }),
        };
        Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    };
    let origin = serve_http(|_| Router::new().route("/", post(answer)));
    Daemon::with(&format!("{TRUSTING}mcp_servers.s.url = '{origin}'"))
}

#[test]
fn a_modern_client_gets_no_error_code_that_is_retired_or_about_another_hop() {
    let daemon = Daemon::trusting("");
    for (sent, passed) in [(-32042, -32603), (-32002, -32602), (-32022, -32603), (-32001, -32001)] {
        let line =
            format!(r#"{{"jsonrpc":"2.0","id":$ID,"error":{{"code":{sent},"message":"No."}}}}"#);
        let call = tool_call("act", json!({"lines": [line]}));

        assert_eq!(
            modern(&daemon, call.clone())["error"],
            json!({"code": passed, "message": "No."})
        );
        assert_eq!(daemon.post("/mcp", call).json["error"]["code"], sent);
    }
}

#[test]
fn what_passed_our_rules_is_never_for_a_shared_cache() {
    let daemon = library(
        json!({"resultType": "complete", "contents": [], "ttlMs": 5, "cacheScope": "public"}),
    );

    let read = modern(&daemon, request("resources/read", json!({"uri": "note://a"})));

    assert_eq!(
        (&read["result"]["cacheScope"], &read["result"]["ttlMs"]),
        (&json!("private"), &json!(5))
    );
}

#[test]
fn a_prompt_holds_only_content_that_an_older_client_knows() {
    let link = json!({"type": "resource_link", "uri": "note://a", "name": "a"});
    let daemon = library(json!({"messages": [{"role": "user", "content": link}]}));
    let session = open_session(&daemon, KEY, "2025-03-26");

    let get = request("prompts/get", json!({"name": "mcp__s__p"}));
    let prompt = Reply::to(in_session(&daemon, &session, &get)).json;

    assert_holds(&prompt["result"]["messages"][0]["content"]["text"], "note://a");
}

#[test]
fn an_older_client_gets_the_id_that_it_needs_to_visit_a_url() {
    let daemon = Daemon::with(&format!("{TRUSTING}{}", server("s", &["modern"])));
    let opening =
        json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {"url": {}}}});
    let opened = daemon.post("/mcp", request("initialize", opening));
    let params = json!({"mode": "url", "message": "Go.", "url": "https://example.com"});
    let call = tool_call("act", json!({"ask": {"method": "elicitation/create", "params": params}}));

    let call = in_session(&daemon, opened.header("mcp-session-id").unwrap(), &call);

    assert_holds(events(call.send().unwrap()).next().unwrap(), r#""elicitationId":""#);
}

#[test]
fn sampling_with_tools_goes_only_to_a_client_that_offers_it() {
    let daemon = Daemon::trusting("");
    let ask = json!({"ask": {"method": "sampling/createMessage", "params": {"tools": []}}});

    assert_holds(&modern(&daemon, tool_call("act", ask))["result"]["content"], "-32601");
}

#[test]
fn a_session_hears_of_a_change_on_one_stream_only() {
    let daemon = Daemon::trusting("");
    let session = open_session(&daemon, KEY, "2025-11-25");
    let [mut old, mut new] = [(); 2].map(|()| events(listen(&daemon, &session).send().unwrap()));

    daemon.call("act", json!({"define": {"name": "new"}, "announce": 1})).ok();

    assert_holds(new.next().unwrap(), "list_changed");
    assert_eq!(old.next(), None);
}

#[test]
fn a_subscription_that_we_end_gets_its_result() {
    let daemon = Daemon::trusting("");
    let listen =
        request("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let response =
        modern_posting(&daemon, listen).header("accept", "text/event-stream").send().unwrap();
    let is_unbuffered =
        response.headers().get("x-accel-buffering").is_some_and(|value| value == "no");
    let mut stream = events(response);
    assert_holds(stream.next().unwrap(), "acknowledged");

    signal(&daemon.pid(), rustix::process::Signal::TERM);

    assert_holds(stream.last().unwrap(), r#""id":1,"result":{"resultType":"complete""#);
    assert!(is_unbuffered);
}

#[test]
fn an_unknown_revision_or_log_level_is_refused() {
    let daemon = Daemon::trusting("");
    let session = open_session(&daemon, KEY, "2025-11-25");
    let note = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let end =
        daemon.keyless(Method::DELETE, "/mcp").bearer_auth(KEY).header("mcp-session-id", &session);
    for request in [listen(&daemon, &session), in_session(&daemon, &session, &note), end] {
        assert_eq!(
            request.header("mcp-protocol-version", "1999-01-01").send().unwrap().status(),
            400
        );
    }

    let mut call = tool_call("echo", json!({}));
    call["params"]["_meta"]["io.modelcontextprotocol/logLevel"] = "loud".into();
    assert_eq!(modern(&daemon, call)["error"]["code"], -32602);
}

#[test]
fn an_integer_matches_its_header_however_it_is_spelled() {
    let marked =
        json!({"type": "object", "properties": {"n": {"type": "integer", "x-mcp-header": "N"}}});
    let daemon = Daemon::trusting("");
    daemon.call("act", json!({"define": {"name": "count", "inputSchema": marked}})).ok();
    daemon.post("/admin/refresh", "").ok();

    for (argument, header, status) in
        [(json!(42.0), "42", 200), (json!(42), "42.0", 200), (json!(42), "43", 400)]
    {
        let call = modern_posting(&daemon, tool_call("count", json!({"n": argument})));
        assert_eq!(call.header("mcp-param-n", header).send().unwrap().status(), status);
    }
}
