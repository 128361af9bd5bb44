//! Remote servers that bend the transports.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use tokio::sync::{Barrier, mpsc};

use crate::support::*;

/// The reply of a server of the older era, if the message gets one.
fn reply(message: &Value, openings: &AtomicUsize) -> Option<Value> {
    openings.fetch_add(usize::from(message["method"] == "initialize"), Ordering::SeqCst);
    let result =
        json!({"protocolVersion": "2025-11-25", "tools": [{"name": "act"}], "content": []});
    Some(json!({"jsonrpc": "2.0", "id": message.get("id")?, "result": result}))
}

fn events(body: impl Into<Body>) -> Response {
    ([("content-type", "text/event-stream"), ("mcp-session-id", "one")], body.into())
        .into_response()
}

fn behind_a_daemon(url: &str) -> Daemon {
    Daemon::with(&format!("mcp_servers.s = {{ url = '{url}', headers.x-api-key = 'private-key' }}"))
}

fn failure(daemon: &Daemon) -> String {
    eventually("it fails", || daemon.server("s")["error"].as_str().map(String::from))
}

#[test]
fn odd_statuses_and_empty_events_cost_neither_a_call_nor_the_one_session() {
    for (stream, notification) in [(400, 200), (404, 204), (406, 202)] {
        let (status, openings) =
            (|code| StatusCode::from_u16(code).unwrap(), Arc::new(AtomicUsize::new(0)));
        let counted = openings.clone();
        let answer = async move |Json(message): Json<Value>| match reply(&message, &counted) {
            Some(reply) => events(format!("id: 1\ndata:\n\n: wait\n\ndata: {reply}\n\n")),
            None => status(notification).into_response(),
        };
        let origin = serve_http(|_| {
            Router::new().route("/", post(answer).get(async move || status(stream)))
        });
        let daemon = behind_a_daemon(&origin);

        for _ in 0..3 {
            daemon.call("act", json!({})).ok();
        }

        assert_eq!(openings.load(Ordering::SeqCst), 1);
        assert_eq!(daemon.server("s")["restarts"], 0);
    }
}

#[test]
fn every_clients_spelling_of_a_remote_server_reaches_it() {
    let answer = async |Json(message): Json<Value>| Json(reply(&message, &AtomicUsize::new(0)));
    let url = serve_http(|_| Router::new().route("/", post(answer)));
    let kinds = ["http", "streamable-http", "streamableHttp", "streamable_http", "remote"];
    let others = [
        json!({"url": url}),
        json!({"serverUrl": url}),
        json!({"httpUrl": url}),
        json!({"httpUrl": url, "url": format!("{url}/sse")}),
        json!({"baseUrl": url, "command": "", "headers": {"x-unset": null}}),
        json!({"transport": {"type": "streamableHttp", "url": url}}),
    ];
    let entries = kinds.map(|kind| json!({"type": kind, "url": url})).into_iter().chain(others);
    let servers: Value = entries.enumerate().map(|(at, entry)| (at.to_string(), entry)).collect();
    let home = Home::new("");
    home.write(".config/toolmux/mcp.json", &json!({"mcpServers": servers}).to_string());
    let daemon = home.serve();

    for name in servers.as_object().unwrap().keys() {
        assert_eq!(daemon.server_in(name, "ready")["transport"], "http");
    }
}

#[test]
fn the_url_and_headers_go_as_written_with_their_variables_resolved() {
    let answer = async |uri: Uri, headers: HeaderMap, Json(message): Json<Value>| {
        let seen = ["x-whole", "x-part"].map(|name| headers[name].to_str().unwrap().to_owned());
        let mut reply = reply(&message, &AtomicUsize::new(0)).unwrap_or_default();
        reply["result"]["content"] = json!([{"text": format!("{uri} {}", seen.join(" "))}]);
        Json(reply)
    };
    let origin = serve_http(|_| Router::new().fallback(post(answer)));
    for path in ["/mcp", "/mcp/"] {
        let entry = format!(
            "url = '${{AT}}{path}?a=${{UNSET:-1}}', headers = {{ x-whole = '$A', x-part = '${{env:A}}:$A' }}"
        );
        let home = Home::new(&format!("mcp_servers.s = {{ {entry} }}"));
        let daemon = home.with("AT", &origin).with("A", "b").serve();

        assert_eq!(daemon.call("act", json!({})).ok().text(), format!("{path}?a=1 b b:$A"));
    }
}

#[test]
fn calls_that_all_meet_a_forgotten_session_share_one_new_one() {
    const CALLS: usize = 4;
    let (openings, together) = (Arc::new(AtomicUsize::new(0)), Arc::new(Barrier::new(CALLS)));
    let counted = openings.clone();
    let answer = async move |headers: HeaderMap, Json(message): Json<Value>| {
        let is_first = headers.get("mcp-session-id").is_some_and(|id| id == "1");
        if is_first && message["method"] == "tools/call" {
            together.wait().await;
            return StatusCode::NOT_FOUND.into_response();
        }
        let reply = Json(reply(&message, &counted));
        ([("mcp-session-id", counted.load(Ordering::SeqCst))], reply).into_response()
    };
    let daemon = behind_a_daemon(&serve_http(|_| Router::new().route("/", post(answer))));

    std::thread::scope(|threads| {
        for _ in 0..CALLS {
            threads.spawn(|| daemon.call("act", json!({})).ok());
        }
    });

    assert_eq!(openings.load(Ordering::SeqCst), 2);
}

#[test]
fn a_redirect_is_followed_within_the_origin_and_named_beyond_it() {
    let visits = Arc::new(AtomicUsize::new(0));
    let counted = visits.clone();
    let other = serve_http(|_| {
        Router::new().fallback(async move || counted.fetch_add(1, Ordering::SeqCst).to_string())
    });
    let target = format!("{other}/there");
    let away = Redirect::temporary(&target);
    let answer = async |Json(message): Json<Value>| Json(reply(&message, &AtomicUsize::new(0)));
    let origin = serve_http(|_| {
        Router::new()
            .route("/tools", any(Redirect::temporary("/tools/")))
            .route("/tools/", post(answer))
            .route("/away", any(away))
    });

    behind_a_daemon(&format!("{origin}/tools")).call("act", json!({})).ok();

    assert_holds(failure(&behind_a_daemon(&format!("{origin}/away"))), &target);
    assert_eq!(visits.load(Ordering::SeqCst), 0);
}

#[test]
fn an_old_streams_endpoint_may_be_relative_and_a_new_stream_is_a_new_session() {
    let (current, openings) = (Arc::new(Mutex::new(None)), Arc::new(AtomicUsize::new(0)));
    let (opened, answered, counted) = (current.clone(), current.clone(), openings.clone());
    let open = async move || {
        let (sender, mut receiver) = mpsc::unbounded_channel::<String>();
        sender.send("event: endpoint\ndata: inbox?n=1\n\n".into()).unwrap();
        *opened.lock().unwrap() = Some(sender);
        let pieces = futures_util::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|piece| piece.map(std::io::Result::Ok))
        });
        events(Body::from_stream(pieces))
    };
    let answer = async move |Json(message): Json<Value>| {
        if let Some((reply, stream)) =
            reply(&message, &counted).zip(answered.lock().unwrap().clone())
        {
            let _ = stream.send(format!("data: {reply}\n\n"));
        }
        StatusCode::ACCEPTED
    };
    let origin =
        serve_http(|_| Router::new().route("/a/sse", get(open)).route("/a/inbox", post(answer)));
    let daemon = behind_a_daemon(&format!("{origin}/a/sse"));
    daemon.call("act", json!({})).ok();

    current.lock().unwrap().take();

    until("it has opened again", || openings.load(Ordering::SeqCst) == 2);
    daemon.call("act", json!({})).ok();
}

#[test]
fn an_old_stream_that_names_another_origin_or_none_fails_with_that_reason() {
    let cases = [
        ("event: endpoint\ndata: http://backend.invalid/inbox\n\n", "another origin"),
        (": hello\n\n", "before it named an endpoint"),
    ];
    for (stream, reason) in cases {
        let origin = serve_http(|_| Router::new().route("/", get(async move || events(stream))));

        assert_holds(failure(&behind_a_daemon(&origin)), reason);
    }
}

#[test]
fn an_old_stream_that_stays_silent_is_given_up_on() {
    let silence = async || {
        events(Body::from_stream(futures_util::stream::pending::<std::io::Result<String>>()))
    };
    let origin = serve_http(|_| Router::new().route("/", get(silence)));
    let daemon = Daemon::with(&format!("mcp_servers.s = {{ type = 'sse', url = '{origin}' }}"));

    assert_holds(failure(&daemon), "named no endpoint");
}
