//! Remote servers that forget their sessions or end their lists, each in its own way.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::post};

use crate::support::*;

#[derive(Default)]
struct Remote {
    session: Option<String>,
    sessions_opened: usize,
    calls_run: usize,
    /// What it answers to a session that it does not know.
    complaint: (u16, &'static str),
}

impl Remote {
    fn answer(&mut self, headers: &HeaderMap, message: &Value) -> Response {
        let reply =
            |key: &str, value| Json(json!({"jsonrpc": "2.0", "id": message["id"], key: value}));
        let error = |words: &str| reply("error", json!({"code": -32603, "message": words}));
        if message["method"] == "initialize" {
            self.sessions_opened += 1;
            let id = self.session.insert(self.sessions_opened.to_string()).clone();
            let result = json!({"protocolVersion": "2025-11-25"});
            return ([("mcp-session-id", id)], reply("result", result)).into_response();
        }
        let Some(session) = headers.get("mcp-session-id") else {
            return StatusCode::BAD_REQUEST.into_response();
        };
        if self.session.as_deref() != session.to_str().ok() {
            let (status, words) = self.complaint;
            return (StatusCode::from_u16(status).unwrap(), error(words)).into_response();
        }
        // Which says nothing about the session.
        if message["id"].is_null() {
            return StatusCode::NOT_FOUND.into_response();
        }
        self.calls_run += usize::from(message["method"] == "tools/call");
        match message["params"]["arguments"]["fail"].as_str() {
            Some(words) => error(words).into_response(),
            None => {
                reply("result", json!({"tools": [{"name": "act"}], "content": []})).into_response()
            }
        }
    }
}

fn behind_a_daemon(complaint: (u16, &'static str)) -> (Arc<Mutex<Remote>>, Daemon) {
    let remote = Arc::new(Mutex::new(Remote { complaint, ..Remote::default() }));
    let state = remote.clone();
    let answer = move |headers: HeaderMap, Json(message): Json<Value>| {
        std::future::ready(state.lock().unwrap().answer(&headers, &message))
    };
    let origin = serve_http(|_| Router::new().route("/mcp", post(answer)));
    let daemon = Daemon::with(&format!("mcp_servers.s.url = '{origin}/mcp'"));
    daemon.server_in("s", "ready");
    (remote, daemon)
}

#[test]
fn a_forgotten_session_is_opened_again_and_the_call_runs_once() {
    for complaint in [
        (404, ""),
        (400, "Bad Request: No valid session ID provided"),
        (400, "Session expired"),
        (400, "Server not initialized"),
        (200, "Session not found"),
        (400, "Received request before initialization was complete"),
        (401, "Unauthorized: Session not found"),
        (403, "Invalid session"),
        (422, "Unexpected message, expect initialize request"),
    ] {
        let (remote, daemon) = behind_a_daemon(complaint);
        remote.lock().unwrap().session = None;

        daemon.call("act", json!({})).ok();

        let remote = remote.lock().unwrap();
        assert_eq!((remote.sessions_opened, remote.calls_run), (2, 1), "{complaint:?}");
    }
}

#[test]
fn a_tools_own_words_about_a_session_do_not_make_it_run_again() {
    let (remote, daemon) = behind_a_daemon((404, ""));

    for words in ["Session not found", "session_id is required"] {
        assert_holds(daemon.call("act", json!({"fail": words})).body, words);
    }

    let remote = remote.lock().unwrap();
    assert_eq!((remote.sessions_opened, remote.calls_run), (1, 2));
}

#[test]
fn a_session_that_may_be_forgotten_is_opened_again_but_its_call_is_not_repeated() {
    for complaint in [(500, "Session not found"), (400, "Bad Request"), (410, "Gone")] {
        let (remote, daemon) = behind_a_daemon(complaint);
        remote.lock().unwrap().session = None;

        assert_ne!(daemon.call("act", json!({})).status, 200, "{complaint:?}");
        daemon.call("act", json!({})).ok();

        assert_eq!(remote.lock().unwrap().calls_run, 1, "{complaint:?}");
    }
}

#[test]
fn a_list_ends_by_what_its_pages_bring_and_not_by_its_cursors() {
    /// From the number of the request, a page's tool and its cursor, or a refusal.
    type Pages = fn(usize) -> Option<(usize, Value)>;
    let cases: [(Pages, &str, usize); 4] = [
        (|page| Some((page, if page < 2 { json!("same") } else { Value::Null })), "tools", 3),
        (|page| Some((0, json!(page.to_string()))), "tools", 1),
        (|page| (page == 0).then(|| (0, json!(""))), "tools", 1),
        (|_| None, "prompts", 0),
    ];
    for (pages, capability, count) in cases {
        let asked = Arc::new(Mutex::new(0..));
        let answer = async move |Json(request): Json<Value>| {
            let mut reply = json!({"jsonrpc": "2.0", "id": request["id"]});
            let is_list = request["method"] == "tools/list";
            match is_list.then(|| pages(asked.lock().unwrap().next().unwrap())) {
                None => {
                    reply["result"] = json!({"supportedVersions": ["2026-07-28"], "capabilities": {capability: {}}})
                }
                Some(Some((tool, cursor))) => {
                    reply["result"] =
                        json!({"tools": [{"name": format!("t{tool}")}], "nextCursor": cursor})
                }
                Some(None) => reply["error"] = json!({"code": -32602, "message": "No."}),
            }
            Json(reply)
        };
        let origin = serve_http(|_| Router::new().route("/", post(answer)));

        let daemon = Daemon::with(&format!("mcp_servers.s.url = '{origin}'"));

        assert_eq!(daemon.server_in("s", "ready")["tool_count"], count);
    }
}
