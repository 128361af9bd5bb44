//! Kills the daemon while it writes, and looks at what is left.
//!
//! `TEST_KILLS` is the number of kills in each test, and `TEST_SEED` chooses their moments.

use std::thread::{park_timeout, scope};
use std::{path::Path, time::Duration};

use reqwest::Method;
use rusqlite::Connection;
use rustix::process::Signal;

use super::{STORE, limit_files, noise, serve_with_limits};
use crate::support::*;

const TOOLS: usize = 40;

/// What the daemon has said is on disk.
#[derive(Default)]
struct Confirmed {
    keys: Vec<Value>,
    grants: Vec<Value>,
    revoked: Vec<Value>,
    refusals: usize,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// `None` once the daemon is gone.
fn ask(daemon: &Daemon, method: Method, path: &str, body: Value) -> Option<(u16, Value)> {
    let response = daemon.keyless(method, path).bearer_auth(KEY).json(&body).send().ok()?;
    Some((response.status().as_u16(), response.json().ok()?))
}

impl Confirmed {
    /// Makes keys, grants and history, and takes grants back, until the daemon is gone.
    fn work(&mut self, daemon: &Daemon, life: u64, announce: impl Fn()) -> Option<()> {
        for turn in 0.. {
            let name = json!(format!("key-{life}-{turn}"));
            if self.counts(ask(daemon, Method::POST, "/admin/keys", json!({"name": name}))?) {
                self.keys.push(name);
            }
            let grants = ask(daemon, Method::GET, "/admin/grants", Value::Null)?.1["grants"].take();
            let (ids, tools) = (pluck(&grants, "/id"), pluck(&grants, "/tool"));
            let mut free =
                (0..TOOLS).map(|at| format!("t{at}")).filter(|tool| !tools.contains(&json!(tool)));
            match free.next() {
                Some(tool) => self.grant(daemon, &tool)?,
                None => {
                    // It may be gone from here on, whether or not that is confirmed.
                    self.grants.retain(|tool| *tool != tools[0]);
                    let path = format!("/admin/grants/{}", ids[0].as_str()?);
                    if self.counts(ask(daemon, Method::DELETE, &path, Value::Null)?) {
                        self.revoked.push(ids[0].clone());
                    }
                }
            }
            announce();
        }
        None
    }

    fn grant(&mut self, daemon: &Daemon, tool: &str) -> Option<()> {
        daemon.model.script([calls(&[(tool, json!({"a": noise(5000, 1)}))]), say("Done.")]);
        let chat = json!({"model": "m", "messages": [{"role": "user", "content": "Go."}]});
        scope(|threads| {
            let chat = threads.spawn(|| ask(daemon, Method::POST, "/v1/chat/completions", chat));
            let approval = eventually("a call waits, or the daemon is gone", || {
                match ask(daemon, Method::GET, "/admin/approvals", Value::Null) {
                    Some((_, list)) => list["approvals"].get(0).cloned().map(Some),
                    None => Some(None),
                }
            })?;
            let path = format!("/admin/approvals/{}", approval["id"].as_str()?);
            if self.counts(ask(daemon, Method::POST, &path, json!({"decision": "always"}))?) {
                self.grants.push(tool.into());
            }
            chat.join().unwrap().map(drop)
        })
    }

    fn counts(&mut self, (status, reply): (u16, Value)) -> bool {
        assert!([200, 503].contains(&status), "{status}: {reply}");
        self.refusals += usize::from(status == 503);
        status == 200
    }

    fn check(&self, daemon: &Daemon, store: &Path) {
        let keys = pluck(&daemon.get("/admin/keys").ok().json["keys"], "/name");
        let grants = daemon.get("/admin/grants").ok().json["grants"].take();
        let (ids, tools) = (pluck(&grants, "/id"), pluck(&grants, "/tool"));
        assert_eq!(self.keys.iter().find(|key| !keys.contains(key)), None, "a key is lost");
        assert_eq!(self.grants.iter().find(|tool| !tools.contains(tool)), None, "a grant is lost");
        assert_eq!(self.revoked.iter().find(|id| ids.contains(id)), None, "a grant is back");
        daemon.get("/admin/stats").ok();
        assert_eq!(daemon.get("/admin/servers").json["errors"], json!([]));
        let store = Connection::open(store).unwrap();
        let verdict = store.query_one("PRAGMA integrity_check", [], |row| row.get::<_, String>(0));
        assert_eq!(verdict.unwrap(), "ok");
    }
}

fn kill_again_and_again(fills_disk: bool) -> Confirmed {
    let (kills, mut random) =
        (setting("TEST_KILLS", 4), fastrand::Rng::with_seed(setting("TEST_SEED", 1)));
    let tools: Vec<_> = (0..TOOLS).map(|at| format!("tool=t{at}")).collect();
    let tools: Vec<_> = tools.iter().map(String::as_str).collect();
    // A small bound, so that kills also meet pruning and checkpoints.
    let config = format!("limits.history_bytes = 600_000{}", server("s", &tools));
    let lasting = Home::empty();
    let (state, store) = (lasting.path(".local/state"), lasting.path(STORE));
    let serve =
        || serve_with_limits(Home::new(&config).with("XDG_STATE_HOME", state.to_str().unwrap()));
    let mut daemon = serve();
    let mut confirmed = Confirmed::default();
    for life in 0..kills {
        daemon.server_in("s", "ready");
        let (turn_ended, turns) = std::sync::mpsc::channel();
        scope(|threads| {
            threads
                .spawn(|| confirmed.work(&daemon, life, move || turn_ended.send(()).unwrap_or(())));
            let take_turns = |count| (0..count).all(|_| turns.recv_timeout(PATIENCE).is_ok());
            let mut is_working = take_turns(1);
            if fills_disk {
                // From well before the end of the log to a little past it, so that writes are torn.
                let log = store.with_extension("db-wal").metadata().unwrap().len();
                limit_files(&daemon, Some(random.u64(log / 2..log + 40_000)));
                is_working &= take_turns(2);
            }
            park_timeout(Duration::from_micros(random.u64(..60_000)));
            signal(&daemon.pid(), Signal::KILL);
            assert!(is_working);
        });
        daemon.exit();
        daemon = serve();
        confirmed.check(&daemon, &store);
    }
    println!(
        "{kills} kills, {} keys, {} revocations, {} refusals",
        confirmed.keys.len(),
        confirmed.revoked.len(),
        confirmed.refusals
    );
    assert!(!confirmed.keys.is_empty() && !confirmed.grants.is_empty());
    confirmed
}

#[test]
fn all_that_was_confirmed_survives_a_kill_at_any_moment() {
    assert_eq!(kill_again_and_again(false).refusals, 0);
}

#[test]
fn all_that_was_confirmed_survives_a_kill_on_a_full_disk() {
    assert!(kill_again_and_again(true).refusals > 0);
}
