//! Where and when spans are sent. `tests/operations` reads them with OpenTelemetry's own decoder.

use std::sync::mpsc::{Receiver, channel};

use axum::http::{HeaderMap, StatusCode, Uri};
use bytes::Bytes;

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

struct Export {
    path: String,
    headers: HeaderMap,
    body: Bytes,
}

impl Export {
    fn holds(&self, bytes: impl AsRef<[u8]>) -> bool {
        memchr::memmem::find(&self.body, bytes.as_ref()).is_some()
    }
}

fn receiver(status: StatusCode) -> (String, Receiver<Export>) {
    let (sender, exports) = channel();
    let receive = async move |uri: Uri, headers, body| {
        let _ = sender.send(Export { path: uri.path().into(), headers, body });
        status
    };
    (serve_http(|_| axum::Router::new().fallback(receive)), exports)
}

fn chat_under(daemon: &Daemon, traceparent: &str, model: &str) {
    daemon.model.script([say("Hi.")]);
    Reply::to(daemon.chatting(json!({"model": model})).header("traceparent", traceparent)).ok();
}

#[test]
fn the_standard_variables_say_where_spans_go() {
    let (url, exports) = receiver(StatusCode::OK);
    let cases = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "/base/v1/traces"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "/base"),
    ];
    for (variable, path) in cases {
        let home = Home::new(&server("s", &[])).with(variable, &format!("{url}/base"));
        let home = home.with("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20abc, x-team=a");
        let daemon = home.with("OTEL_SERVICE_NAME", "my-gateway").serve();

        daemon.call("echo", json!({"zebra": "private"})).ok();

        let export = exports.recv_timeout(PATIENCE).unwrap();
        assert_eq!(
            (&*export.path, export.headers["authorization"].to_str().unwrap()),
            (path, "Basic abc")
        );
        assert!(
            export.holds("my-gateway")
                && export.holds("tools/call echo")
                && !export.holds("private")
        );
    }
}

#[test]
fn a_parent_decides_on_sampling_unless_it_is_malformed_and_shutdown_loses_nothing() {
    let (url, exports) = receiver(StatusCode::OK);
    let mut daemon = Daemon::with("");
    chat_under(&daemon, "", "too-early");
    daemon.configure(&format!("features.otlp_endpoint = '{url}'"));
    daemon.post("/admin/reload", "").ok();

    chat_under(&daemon, &format!("00-{TRACE}-b7ad6b7169203331-00"), "unsampled");
    chat_under(&daemon, &format!("00-{TRACE}-0000000000000000-00"), "orphan");
    signal(&daemon.pid(), rustix::process::Signal::TERM);
    assert!(daemon.exit().success());

    let exports: Vec<_> = exports.try_iter().collect();
    let was_sent = |bytes: &[u8]| exports.iter().any(|export| export.holds(bytes));
    assert!(was_sent(b"chat orphan") && !was_sent(b"unsampled") && !was_sent(b"too-early"));
    assert!(!was_sent(&hex::decode(TRACE).unwrap()));
}

#[test]
fn a_receiver_that_refuses_and_settings_that_are_wrong_are_reported() {
    let (url, _exports) = receiver(StatusCode::UNAUTHORIZED);
    let daemon = Daemon::with(&format!("features.otlp_endpoint = '{url}/hunter2'"));

    chat_under(&daemon, "", "m");

    until("they are counted", || {
        daemon.get("/metrics").body.contains("toolmux_dropped_spans_total 2\n")
    });
    assert_holds(daemon.log(), &format!("the OTLP receiver at {url} answered 401"));
    daemon.configure("features.otlp_endpoint = 'hunter2'");
    let warnings = daemon.post("/admin/reload", "").ok().json["warnings"].take();
    assert_holds(
        &warnings,
        "no traces are sent: the OTLP endpoint is not an http:// or https:// URL",
    );
    assert!(!daemon.log().contains("hunter2"));
}
