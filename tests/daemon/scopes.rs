//! Which file's entry counts, and when a project's file is trusted.

use crate::foreign_files::fill;
use crate::support::*;

fn file(names: &[&str], mark: &str) -> String {
    let entries = names
        .iter()
        .map(|name| format!(r#""{name}": {{"command": $LINE, "env": {{"FROM": "{mark}"}}}}"#));
    fill(&format!(r#"{{"mcpServers": {{{}}}}}"#, entries.collect::<Vec<_>>().join(",")))
}

#[test]
fn a_stronger_entry_replaces_a_weaker_one_whole() {
    let home =
        Home::new(&format!("include = ['other.json']{}{}", server("c", &[]), server("s", &[])));
    home.write(".config/toolmux/other.json", &file(&["a", "b", "c", "s"], "included"));
    home.write(".config/toolmux/.mcp.json", &file(&["b", "c", "s"], "user"));
    home.write(".config/toolmux/.toolmux/mcp.json", &file(&["later in the order"], "user"));
    home.write("mcp.json", &fill(r#"{"mcpServers": {"s": {"command": $LINE}}}"#));
    home.run(&["trust"]).ok();
    let daemon = home.serve();

    let expected = [
        ".config/toolmux/other.json",
        ".config/toolmux/.mcp.json",
        ".config/toolmux/config.toml",
        "mcp.json",
    ];
    assert_eq!(
        pluck(&daemon.get("/admin/servers").json["servers"], "/source"),
        expected.map(|path| json!(daemon.path(path)))
    );
    assert!(daemon.environment()["env"]["FROM"].is_null());
}

#[test]
fn a_projects_servers_wait_for_trust_shadowing_nothing_and_again_after_a_change() {
    let home = Home::new(&server("s", &[]));
    home.write(".mcp.json", &file(&["s", "new"], "first"));
    let daemon = home.serve();
    assert_holds(&daemon.server("new")["error"], "toolmux trust");
    assert!(daemon.environment()["env"]["FROM"].is_null());
    assert_eq!(daemon.received("start").len(), 1);

    assert_holds(daemon.run(&["trust"]).ok().stderr, r#"{"FROM":"first"}"#);
    assert_eq!(daemon.environment()["env"]["FROM"], "first");

    daemon.write(".mcp.json", &file(&["s", "new"], "first").replacen("first", "changed", 1));
    assert_holds(&daemon.post("/admin/reload", "").ok().json["warnings"][0], "not yet trusted");
    assert!(daemon.environment()["env"]["FROM"].is_null());
    assert_eq!(daemon.server("new")["state"], "ready");
}

#[test]
fn our_own_edit_of_a_projects_file_trusts_that_entry_alone() {
    let home = Home::new("");
    home.write(".mcp.json", &file(&["planted"], "x"));
    let daemon = home.serve();

    daemon.add_test_server(&["s", "--scope", "local"]).ok();
    for args in [["disable", "s"], ["enable", "s"], ["disable", "planted"]] {
        daemon.run(&args).ok();
    }

    assert_eq!(daemon.run(&["enable", "planted"]).code, 6);
    assert_eq!(pluck(&daemon.get("/admin/servers").json["servers"], "/state"), ["failed", "ready"]);
}

#[test]
fn a_service_reads_a_projects_file_only_once_it_is_trusted_for_it() {
    let home = Home::new("");
    home.write(".mcp.json", &file(&["s"], "first"));
    let command = home.command(&["serve", "--no-project"]);
    let daemon = Daemon::spawn(home, command);
    assert_eq!(daemon.get("/admin/servers").json["servers"], json!([]));

    daemon.run(&["trust", "--service"]).ok();
    assert_eq!(daemon.environment()["env"]["FROM"], "first");

    daemon.write(".mcp.json", &file(&["s"], "changed"));
    assert_eq!(daemon.post("/admin/reload", "").json["servers"][0]["state"], "failed");
}

#[test]
fn the_terminal_that_runs_serve_is_asked_for_trust() {
    let (terminal, home) = (Terminal::open(), Home::new(""));
    home.write(".mcp.json", &file(&["s"], "\\u001b[2J"));
    let mut command = home.command(&["serve"]);
    command.stdin(terminal.device());
    let daemon = Daemon::spawn(home, command);

    assert!(!terminal.expect("Trust them? [y/N] ").contains('\u{1b}'));
    assert!(daemon.received("start").is_empty());
    terminal.type_line("y");

    daemon.server_in("s", "ready");
}
