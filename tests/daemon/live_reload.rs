//! Following the files as they change.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread::scope};

use crate::foreign_files::fill;
use crate::support::*;

const CONFIG: &str = ".config/toolmux/config.toml";

fn names(daemon: &Daemon) -> Vec<Value> {
    pluck(&daemon.get("/admin/servers").json["servers"], "/name")
}

#[test]
fn a_save_by_rename_restarts_only_what_changed() {
    let daemon = Home::new(&server("s", &[])).live(true).serve();
    let pid = daemon.server_in("s", "ready")["pid"].clone();

    daemon.write(".config/toolmux/config.toml.tmp", &(daemon.read(CONFIG) + &server("new", &[])));
    fs::rename(daemon.path(CONFIG), daemon.path(".config/toolmux/config.toml~")).unwrap();
    fs::rename(daemon.path(".config/toolmux/config.toml.tmp"), daemon.path(CONFIG)).unwrap();

    until("the new server is there", || names(&daemon) == ["s", "new"]);
    assert_eq!(daemon.server("s")["pid"], pid);
}

#[test]
fn files_are_followed_into_new_folders_and_through_links() {
    let home = Home::new("include = ['~/a/b/mcp.json', '~/link.json']").live(true);
    home.write("dotfiles/real.json", "{}");
    std::os::unix::fs::symlink(home.path("dotfiles/real.json"), home.path("link.json")).unwrap();
    let daemon = home.serve();

    daemon.write("a/b/mcp.json", &fill(r#"{"mcpServers": {"a": {"command": $LINE}}}"#));
    until("the new file is read", || names(&daemon) == ["a"]);
    daemon.write(
        "dotfiles/real.json",
        &fill(r#"{"mcpServers": {"s": {"command": $LINE, "env": {"A": "$FILED"}}}}"#),
    );
    until("the linked file is read", || names(&daemon) == ["a", "s"]);
    daemon.write(".config/toolmux/env", "FILED=1");
    daemon.server_in("s", "ready");
}

#[test]
fn a_bad_blank_or_missing_file_keeps_the_last_good_config_and_shows_in_list() {
    let home = Home::new(&format!("include = ['~/a.json']{}", server("s", &[]))).live(true);
    home.write("a.json", &fill(r#"{"mcpServers": {"a": {"command": $LINE}}}"#));
    let daemon = home.serve();

    for (path, text, shown) in [
        (CONFIG, "oops", "config.toml, line 1"),
        (CONFIG, "", "missing or empty"),
        ("a.json", "{", "a.json, line 1"),
    ] {
        let good = daemon.read(path);
        daemon.write(path, text);
        until("the fault shows", || daemon.run(&["list"]).stderr.contains(shown));
        assert_eq!(names(&daemon), ["a", "s"]);
        daemon.write(path, &good);
        until("the fault has gone", || daemon.run(&["list"]).stderr.is_empty());
    }
    assert_eq!(daemon.received("start").len(), 2);

    fs::remove_file(daemon.path("a.json")).unwrap();
    until("its absence shows", || daemon.run(&["list"]).stderr.contains("toolmux reload"));
    assert_eq!(daemon.run(&["reload"]).ok().stdout, "removed: a\nunchanged: s\n");
}

#[test]
fn a_hundred_reloads_under_load_lose_no_request_and_leak_no_process() {
    let config = |round: u32| {
        format!("features.auto_approve_tools = true{}env.ROUND = {round}", server("s", &[]))
    };
    let (daemon, is_over) = (Daemon::with(&config(0)), AtomicBool::new(false));

    scope(|threads| {
        threads.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                assert_eq!(
                    daemon.model_calls(&[("write", json!({})), ("read", json!({}))]),
                    ["{}"; 2]
                );
            }
        });
        threads.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                daemon.call("echo", json!({})).ok();
            }
        });
        let restarted = (1..=100).map(|round| {
            daemon.configure(&config(round));
            daemon.post("/admin/reload", "").json["restarted"].clone()
        });
        let restarted: Vec<_> = restarted.collect();
        is_over.store(true, Ordering::Relaxed);
        assert_eq!(restarted, vec![json!(["s"]); 100]);
    });

    let started = pluck(&daemon.received("start").into(), "/pid");
    until("one server is left", || started.iter().filter(|pid| is_running(pid)).count() == 1);
}

#[test]
fn a_folder_that_is_replaced_is_still_followed() {
    let listing =
        |name| format!(r#"{{"mcpServers": {{"{name}": {{"command": "x", "disabled": true}}}}}}"#);
    let home = Home::new("include = ['~/a/mcp.json']").live(true);
    home.write("a/mcp.json", &listing("first"));
    let daemon = home.serve();
    daemon.write("a/mcp.json", &listing("watched"));
    until("the folder is watched", || names(&daemon) == ["watched"]);

    fs::remove_dir_all(daemon.path("a")).unwrap();
    daemon.write("a/mcp.json", &listing("replaced"));
    until("the new folder is read", || names(&daemon) == ["replaced"]);
    daemon.write("a/mcp.json", &listing("edited"));

    until("an edit in it is read", || names(&daemon) == ["edited"]);
}
