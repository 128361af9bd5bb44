//! `/admin/events`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Lines};

use reqwest::{Method, blocking::Response};
use rustix::process::Signal;

use crate::support::*;

struct Events(Lines<BufReader<Response>>);

impl Events {
    /// Reads past those that come at the start.
    fn open(daemon: &Daemon) -> Self {
        let response =
            daemon.keyless(Method::GET, "/admin/events").bearer_auth(KEY).send().unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let mut events = Self(BufReader::new(response).lines());
        events.await_all(&["servers", "tools", "approvals", "grants", "runs", "calls"]);
        events
    }

    fn await_all(&mut self, names: &[&str]) {
        let mut missing = BTreeSet::from_iter(names.iter().copied());
        self.find(|(name, _)| missing.remove(name.as_str()) && missing.is_empty()).unwrap();
    }

    fn await_data(&mut self, wanted: &str, data: Value) {
        self.find(|event| event.0 == wanted && event.1 == data).unwrap();
    }
}

impl Iterator for Events {
    type Item = (String, Value);

    fn next(&mut self) -> Option<Self::Item> {
        let mut field =
            |name| self.0.find_map(|line| Some(line.unwrap().strip_prefix(name)?.to_owned()));
        Some((field("event: ")?, serde_json::from_str(&field("data: ")?).unwrap()))
    }
}

#[test]
fn a_chat_and_its_approval_are_announced() {
    let daemon = Daemon::with(&server("s", &[]));
    let mut events = Events::open(&daemon);
    daemon.model.script([calls(&[("write", json!({}))]), say("Done.")]);

    let _chat = daemon.open_chat(json!({}));

    events.await_data("approvals", json!({"waiting": 1}));
    daemon.answer(&daemon.waiting_approval(), "always").ok();
    events.await_all(&["approvals", "grants", "calls", "runs"]);
}

#[test]
fn servers_that_die_come_and_change_are_announced() {
    let daemon = Daemon::with(&server("s", &[]));
    let pid = daemon.server_in("s", "ready")["pid"].clone();
    let mut events = Events::open(&daemon);
    let ready = |name, restarts| json!({"servers": [{"name": name, "state": "ready", "restarts": restarts}]});

    signal(&pid, Signal::KILL);
    events.await_data("servers", ready("s", 1));
    daemon.call("act", json!({"define": {"name": "new"}, "announce": 1})).ok();
    events.await_all(&["tools"]);
    daemon.configure(&server("later", &[]));
    daemon.post("/admin/reload", "").ok();
    events.await_data("servers", ready("later", 0));
    signal(&daemon.server("later")["pid"], Signal::KILL);
    events.await_data("servers", ready("later", 1));
}

#[test]

fn many_changes_make_few_events_and_the_stream_ends_at_shutdown() {
    let mut daemon = Daemon::trusting("limits.shutdown_secs = 600");
    let (events, started) = (Events::open(&daemon), std::time::Instant::now());

    (0..50).for_each(|_| drop(daemon.call("echo", json!({})).ok()));
    signal(&daemon.pid(), Signal::TERM);

    let announced = events.filter(|(name, _)| name == "calls").count();
    assert!(announced as u64 <= started.elapsed().as_secs() + 1, "{announced} events");
    assert!(daemon.exit().success());
}

#[test]
fn only_the_owner_sees_what_goes_on() {
    let daemon = Daemon::with("");
    let key = daemon.add_key(&["app"]);

    for path in ["/admin/events", "/admin/runs", "/admin/runs/1", "/admin/stats", "/metrics"] {
        Reply::to(daemon.keyless(Method::GET, path)).error(401, "invalid_api_key");
        Reply::to(daemon.keyless(Method::GET, path).bearer_auth(&key))
            .error(403, "caller_not_allowed");
    }
}
