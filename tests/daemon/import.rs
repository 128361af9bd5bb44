//! `toolmux import`.

use std::os::unix::fs::PermissionsExt;

use crate::foreign_files::fill;
use crate::support::*;

const CONFIG: &str = ".config/toolmux/config.toml";

fn with_clients() -> Home {
    let home = Home::new("");
    let cursor = r#"{"mcpServers": {
        "s": {"command": $COMMAND, "args": $ARGS, "env": {"TOKEN": "hunter2"}, "cwd": "work", "disabledTools": ["write"], "alwaysAllow": ["echo"]},
        "mux": {"command": "toolmux", "args": ["mcp"]}}}"#;
    home.write(".cursor/mcp.json", &fill(cursor));
    home.write(".cursor/work/keep", "");
    home.write(
        ".codex/config.toml",
        &fill("[mcp_servers.b]\ncommand = $LINE\n[mcp_servers.s]\ncommand = 'other'"),
    );
    home.write(".config/zed/settings.json", "// Zed\n{\"theme\": \"One\"}");
    home
}

#[test]
fn a_dry_run_shows_what_would_be_taken_without_secrets_and_changes_nothing() {
    let home = with_clients();
    let before = home.read(CONFIG);

    let shown = home.run(&["import", "--dry-run"]).ok().stdout;

    for expected in [
        "Cursor ",
        "  + s: ",
        "(with TOKEN)",
        "`mux` is left out, because it is toolmux itself",
        "Codex ",
        "  + b: ",
        "different server of that name",
    ] {
        assert_holds(&shown, expected);
    }
    assert!(!shown.contains("hunter2") && !shown.contains("Zed"));
    assert_eq!(home.read(CONFIG), before);
    assert!(home.received("start").is_empty());
}

#[test]
fn copied_and_linked_servers_run_as_they_did_with_their_restrictions() {
    for args in [&["import"][..], &["import", "--link"]] {
        let daemon = with_clients().serve();

        assert_holds(daemon.run(args).ok().stderr, "s: works, with 3 tools");

        let seen = daemon.environment();
        assert_eq!(
            (&seen["env"]["TOKEN"], &seen["cwd"]),
            (&json!("hunter2"), &json!(daemon.path(".cursor/work")))
        );
        assert_eq!(
            pluck(&daemon.get("/admin/tools?server=s").json["tools"], "/decision"),
            ["ask"; 3]
        );
        let is_private = daemon.path(CONFIG).metadata().unwrap().permissions().mode() & 0o077 == 0;
        assert!(is_private || !daemon.read(CONFIG).contains("hunter2"));
        assert_holds(daemon.run(args).ok().stderr, "nothing to import");
    }
}

#[test]
fn approvals_carry_over_when_asked_for() {
    let daemon = with_clients().serve();

    daemon.run(&["import", "--with-approvals"]).ok();

    assert_eq!(
        pluck(&daemon.get("/admin/tools?server=s").json["tools"], "/decision"),
        ["ask", "allow", "ask"]
    );
}

#[test]
fn a_person_is_asked_first() {
    let (terminal, home) = (Terminal::open(), with_clients());
    let mut import = home
        .command(&["import"])
        .stdin(terminal.device())
        .stdout(terminal.device())
        .stderr(terminal.device())
        .spawn()
        .unwrap();

    terminal.expect("Take 2 servers? [Y/n] ");
    terminal.type_line("n");

    assert_eq!(import.wait().unwrap().code(), Some(7));
    assert!(!home.read(CONFIG).contains("mcp_servers"));
}

#[test]
fn a_projects_file_is_taken_only_by_name_and_a_broken_file_spoils_no_other() {
    let home = Home::new("");
    home.write("app/.vscode/mcp.json", &fill(r#"{"servers": {"planted": {"command": $LINE}}}"#));
    let claude = json!({"projects": {home.path("app").to_str().unwrap(): {"mcpServers": {"mine": {"command": "$LINE"}}}}});
    home.write(".claude.json", &fill(&claude.to_string().replace("\"$LINE\"", "$LINE")));
    home.write(".gemini/settings.json", "{\n\"mcpServers\": [}");

    let ran = home.command(&["import"]).current_dir(home.path("app")).output().unwrap();

    let said = String::from_utf8(ran.stderr).unwrap();
    assert_eq!(ran.status.code(), Some(5));
    assert_holds(&said, "settings.json, line 2");
    assert_holds(&said, ".vscode/mcp.json`");
    assert_eq!(pluck(&home.run(&["list", "--json"]).json()["servers"], "/name"), ["mine"]);
}
