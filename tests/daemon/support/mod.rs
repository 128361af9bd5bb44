//! What the tests are built from.

mod chat;
mod daemon;
mod home;
mod model;
mod reply;
mod terminal;

use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use chat::Chat;
pub use daemon::Daemon;
pub use home::{Home, KEY, server, server_command};
pub use model::{Model, Step, call, calls, delta, say};
pub use reply::Reply;
pub use terminal::Terminal;

/// Only ever reached by a test that is failing.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Waits for something that another process does and gives no notice of.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::park_timeout(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_holds(text: impl ToString, wanted: &str) {
    let text = text.to_string();
    assert!(text.contains(wanted), "expected {wanted:?} in:\n{text}");
}

/// One member of each object in a list.
pub fn pluck(list: &Value, pointer: &str) -> Vec<Value> {
    let items = list.as_array().into_iter().flatten();
    items.map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

pub fn is_running(pid: &Value) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn signal(pid: &Value, signal: rustix::process::Signal) {
    let pid = rustix::process::Pid::from_raw(pid.as_i64().unwrap().try_into().unwrap());
    rustix::process::kill_process(pid.unwrap(), signal).unwrap();
}

/// Checks a generated file of the repository, or with `UPDATE_GENERATED` set writes it.
#[track_caller]
pub fn assert_generated(path: &str, generated: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&path, generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == generated,
        "run `UPDATE_GENERATED=1 cargo test`"
    );
}

/// Serves on loopback for the rest of the run. `routes` is given the origin, which is also returned.
pub fn serve_http(routes: impl FnOnce(&str) -> axum::Router) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let routes = routes(&origin);
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.unwrap().block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await
        })
    });
    origin
}
