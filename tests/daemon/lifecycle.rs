//! Starting, reloading and stopping the daemon itself.

use std::os::unix::net::UnixDatagram;
use std::thread::scope;

use rustix::process::Signal;

use crate::support::*;

/// The server, and a grandchild of each kind that is hard to catch.
fn stubborn_family(daemon: &Daemon) -> Vec<Value> {
    let grandchild =
        |kind| daemon.call("act", json!({"grandchild": kind})).ok().text().parse().unwrap();
    let family = vec![
        grandchild("plain"),
        grandchild("detached"),
        grandchild("scrubbed"),
        daemon.server("s")["pid"].clone(),
    ];
    assert!(family.iter().all(is_running));
    family
}

#[test]
fn with_no_file_it_says_where_it_listens_what_it_uses_and_what_to_do_next() {
    let daemon = Home::empty().with("OPENAI_API_KEY", KEY).serve();

    for expected in [
        "none yet",
        "ollama at http://127.0.0.1:11434",
        "--upstream URL",
        "toolmux import",
        "$(toolmux key)",
    ] {
        assert_holds(daemon.log(), expected);
    }
    assert_holds(
        Home::empty().with("OPENAI_API_KEY", "sk-1").serve().log(),
        "openai at https://api.openai.com",
    );
}

#[test]
fn the_upstream_flag_needs_no_file_and_does_not_get_the_openai_key() {
    let home = Home::empty().with("OPENAI_API_KEY", "sk-for-openai");
    let command = home.command(&["serve", "--upstream", &home.model.url()]);
    let daemon = Daemon::spawn(home, command);
    daemon.model.script([say("hi")]);

    assert_eq!(daemon.chat(json!({})).ok().text(), "hi");
    assert!(!daemon.model.requests()[0].headers.contains_key("authorization"));
}

#[test]
fn a_second_daemon_and_a_taken_port_are_refused_by_name() {
    let daemon = Daemon::with("");
    let address = daemon.url.trim_start_matches("http://");

    assert_holds(daemon.run(&["serve"]).stderr, "already running");
    assert_holds(
        Home::new("").run(&["serve", "--listen", address]).stderr,
        &format!("{address} is in use"),
    );
    assert_eq!(daemon.run(&["reload"]).code, 0);
}

#[test]
fn nothing_outlives_a_killed_daemon_and_the_next_one_starts() {
    let daemon = Daemon::with(&server("s", &["stubborn"]));
    let family = stubborn_family(&daemon);

    let daemon = daemon.restart();

    until("the family is gone", || !family.iter().any(is_running));
    daemon.call("echo", json!({})).ok();
}

#[test]
fn sigterm_lets_a_request_finish_and_then_stops_every_child() {
    let mut daemon = Daemon::with(&format!(
        "features.auto_approve_tools = true\n{}",
        server("s", &["stubborn"])
    ));
    let family = stubborn_family(&daemon);
    daemon.model.script([calls(&[("echo", json!({"wait_for": "go"}))]), say("done")]);

    scope(|threads| {
        let chat = threads.spawn(|| daemon.chat(json!({"stream": true})));
        daemon.await_calls(4);
        signal(&daemon.pid(), Signal::TERM);
        until("it is stopping", || daemon.log().contains("stopping"));
        daemon.write("go", "");
        assert_eq!(chat.join().unwrap().ok().text(), "done");
    });

    assert!(daemon.exit().success());
    assert!(!family.iter().any(is_running));
    assert_eq!(daemon.received("end of input").len(), 1);
    assert!(!daemon.path(".local/state/toolmux/toolmux.sock").exists());
}

#[test]
fn a_request_that_never_ends_is_cut_off_at_the_deadline() {
    let mut daemon = Daemon::trusting("limits.shutdown_secs = 1");
    daemon.model.script([calls(&[("echo", json!({"wait_for": "never"}))])]);
    let _client = daemon.open_chat(json!({}));
    daemon.await_calls(1);

    signal(&daemon.pid(), Signal::TERM);

    assert!(daemon.exit().success());
    assert!(!is_running(&daemon.received("start")[0]["pid"]));
}

#[test]
fn sighup_reloads() {
    let daemon = Daemon::with("");
    daemon.configure(&server("s", &[]));

    signal(&daemon.pid(), Signal::HUP);

    until("the server is there", || daemon.tool_names().len() == 4);
}

#[test]
fn systemd_hears_of_readiness_life_and_stopping_and_children_cannot_speak_for_us() {
    let home = Home::new(&(server("s", &[]) + "inherit_env = true"));
    let (path, mut message) = (home.path("notify"), [0; 64]);
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    // The watchdog is for one process id, which only a shell knows before the daemon starts.
    let mut command = home.through_shell("WATCHDOG_PID=$$ exec \"$0\" serve");
    command.env("NOTIFY_SOCKET", &path).env("WATCHDOG_USEC", "2000000");
    let daemon = Daemon::spawn(home, command);
    let mut hear = |wanted: &str| {
        while !systemd
            .recv(&mut message)
            .map(|length| message[..length].starts_with(wanted.as_bytes()))
            .unwrap()
        {}
    };

    ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(&mut hear);
    assert!(
        !daemon.call("act", json!({"environment": true})).ok().text().contains("NOTIFY_SOCKET")
    );
    signal(&daemon.pid(), Signal::TERM);
    hear("STOPPING=1");
}

#[test]
fn systemd_is_asked_for_the_time_that_requests_get_to_finish() {
    let home = Home::new("limits.shutdown_secs = 100");
    let path = home.path("notify");
    let systemd = std::os::unix::net::UnixDatagram::bind(&path).unwrap();
    let mut daemon = home.with("NOTIFY_SOCKET", path.to_str().unwrap()).serve();

    signal(&daemon.pid(), rustix::process::Signal::TERM);
    daemon.exit();

    let [_ready, stopping] = [[0; 100]; 2].map(|mut note| {
        systemd.recv(&mut note).unwrap();
        String::from_utf8_lossy(&note).into_owned()
    });
    assert_holds(stopping, "EXTEND_TIMEOUT_USEC=110000000");
}
