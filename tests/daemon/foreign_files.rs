//! Other clients' files, as people really save them.

use crate::support::*;

/// `$COMMAND` and `$ARGS` in `text` stand for the test server.
pub fn fill(text: &str) -> String {
    let (command, args) = server_command(&[]);
    let line = format!("{command} '{}'", args.join("' '"));
    let list = json!([&[command.clone()][..], &args[..]].concat());
    let text = text
        .replace("$COMMAND", &json!(command).to_string())
        .replace("$ARGS", &json!(args).to_string());
    text.replace("$LINE", &json!(line).to_string()).replace("$LIST", &list.to_string())
}

fn including(path: &str, text: &str) -> Home {
    let home = Home::new(&format!("include = ['~/{path}']")).with("SECRET", "hunter2");
    home.write(path, &fill(text));
    home
}

#[test]
fn every_clients_spelling_gives_the_same_server() {
    let cases = [
        (
            "claude.json",
            r#"{"globalShortcut": "", "mcpServers": {"s": {"command": $COMMAND, "args": $ARGS, "env": {"A": "${SECRET}"}}}}"#,
        ),
        (
            "code.json",
            r#"{"inputs": [], "servers": {"s": {"type": "stdio", "command": $COMMAND, "args": $ARGS, "env": {"A": "${env:SECRET}"}}}}"#,
        ),
        (
            "settings.json",
            r#"{"editor.fontSize": 12, "mcp": {"servers": {"s": {"command": $LINE, "env": {"A": "$SECRET", "B": null}}}}}"#,
        ),
        (
            "cline.json",
            r#"{"mcpServers": {"s": {"transport": {"type": "stdio", "command": $COMMAND, "args": $ARGS, "env": {"A": "hunter2"}}, "disabled": false}}}"#,
        ),
        (
            "zed.json",
            r#"{"context_servers": {"s": {"command": {"path": $COMMAND, "args": $ARGS, "env": {"A": "hunter2"}}, "settings": {}}}}"#,
        ),
        (
            "opencode.jsonc",
            r#"{"mcp": {"s": {"type": "local", "command": $LIST, "environment": {"A": "{env:SECRET}"}}}}"#,
        ),
        ("flat.json", r#"{"mcp.servers": {"s": {"command": $LINE, "env": {"A": "hunter2"}}}}"#),
        (
            "form.json",
            r#"{"mcpServers": {"s": {"type": "", "url": "", "cwd": "", "headers": [], "tools": "*", "command": $LINE, "args": "", "env": {"A": "hunter2"}}}}"#,
        ),
        (
            "codex.toml",
            "model = 'x'\n[mcp_servers.s]\ncommand = $COMMAND\nargs = $ARGS\ntool_timeout_sec = 9.5\n[mcp_servers.s.env]\nA = 'hunter2'",
        ),
        (
            "my café/mcp file.json",
            "\u{feff}{\r\n  // off for now\r\n  \"mcpServers\": { /* é */ \"s\": {\"command\": $COMMAND, \"args\": $ARGS, \"env\": {\"A\": \"hunter2\",},},},\r\n}\r\n",
        ),
    ];
    for (path, text) in cases {
        let daemon = including(path, text).serve();

        assert_eq!(daemon.environment()["env"]["A"], "hunter2", "{path}");
        let listed = daemon.get("/admin/servers").json;
        assert_eq!(
            (pluck(&listed["servers"], "/source"), &listed["warnings"]),
            (vec![json!(daemon.path(path))], &json!([]))
        );
    }
}

#[test]
fn restrictions_carry_over_and_approvals_do_not() {
    let entry = |more: &str| format!(r#""s": {{"command": $COMMAND, "args": $ARGS{more}}}"#);
    let cases = [
        (
            entry(
                r#", "includeTools": ["echo", "read", "act"], "excludeTools": ["act"], "trust": true"#,
            ),
            "",
        ),
        (entry(r#", "enabled_tools": ["echo", "read"]"#), ""),
        (entry(r#", "allowedTools": ["echo", "read", "act"], "blocked_tools": ["act"]"#), ""),
        (
            entry(
                r#", "disabledTools": ["act", "write"], "alwaysAllow": ["echo"], "autoApprove": ["read"]"#,
            ),
            "",
        ),
        (
            entry(""),
            r#""tools": {"s_act": false, "other_*": false, "bash": false}, "permission": {"s_w*": "deny"},"#,
        ),
        (
            entry(""),
            r#""permissions": {"deny": ["mcp__s__act", "mcp__s2", "Bash(rm:*)"]}, "excludeTools": ["s__write"],"#,
        ),
    ];
    for (entry, rest) in cases {
        let daemon =
            including("a.json", &format!(r#"{{{rest} "mcpServers": {{{entry}}}}}"#)).serve();

        assert_eq!(daemon.tool_names(), ["mcp__s__echo", "mcp__s__read"], "{entry} {rest}");
        assert_eq!(pluck(&daemon.get("/admin/tools").json["tools"], "/decision"), ["ask"; 2]);
    }
}

#[test]
fn a_server_that_its_file_switches_off_or_confines_does_not_run() {
    let text = r#"{"mcp": {"excluded": ["c"]}, "disabledMcpServers": ["d"], "mcpServers": {
        "a": {"command": $LINE, "disabled": "true"}, "b": {"command": $LINE, "enabled": false},
        "c": {"command": $LINE}, "d": {"command": $LINE}, "h": {"command": $LINE, "isActive": false},
        "e": {"command": $LINE, "sandboxEnabled": true}, "f": {"command": $LINE, "excludeTools": "write"},
        "g": {"command": $LINE, "disabled": "maybe"}}}"#;

    let servers = including("a.json", text).serve().get("/admin/servers").json["servers"].clone();

    assert_eq!(pluck(&servers, "/state"), [&["disabled"; 5][..], &["failed"; 3]].concat());
}

#[test]
fn a_bad_entry_fails_alone_with_its_reason() {
    let text = r#"{"mcpServers": {
        "with spaces": {"command": $LINE, "timeout": 60000, "description": "x"},
        "number": 7,
        "prompt": {"command": $LINE, "env": {"T": "${input:api-token}"}},
        "folder": {"command": "x", "args": ["${workspaceFolder}"]},
        "remote": {"type": "streamableHttp", "serverUrl": "ftp://mcp.invalid/?key=hunter2"},
        "extension": {"source": "extension", "settings": {}},
        "ourselves": {"command": "/usr/bin/toolmux", "args": ["mcp"]}}}"#;
    let daemon = including("a.json", text).serve();

    assert_eq!(
        daemon.server_in("with spaces", "ready")["notes"],
        json!(["`timeout`: 60000 is read as milliseconds"])
    );
    let reasons = [
        ("number", "not an object"),
        ("prompt", "`INPUT_API_TOKEN`"),
        ("folder", "write the folder out"),
        ("remote", "not an http or https URL"),
        ("extension", "extension"),
    ];
    for (name, reason) in reasons {
        assert_holds(&daemon.server(name)["error"], reason);
    }
    let listed = daemon.get("/admin/servers");
    assert_holds(
        &listed.json["warnings"][0],
        "`ourselves` is left out, because it is toolmux itself",
    );
    assert!(!listed.body.contains("hunter2"));
}

#[test]
fn a_projects_placeholders_and_relative_paths_go_by_the_files_place() {
    let text = r#"{"servers": {"s": {"command": "./run.sh", "envFile": "${workspaceFolder}/.env",
        "args": ["${workspaceFolderBasename}", "${userHome}${/}x", "${input:who}"]}}}"#;
    let home = including("my app/.vscode/mcp.json", text).with("INPUT_WHO", "me");
    home.write("my app/.env", "A=from the file");
    let line: String = serde_json::from_str(&fill("$LINE")).unwrap();
    home.write_program("my app/run.sh", &format!("#!/bin/sh\nexec {line} \"$@\""));
    let daemon = home.serve();

    let seen = daemon.environment();

    assert_eq!(
        (&seen["cwd"], &seen["env"]["A"]),
        (&json!(daemon.path("my app")), &json!("from the file"))
    );
    assert_eq!(seen["args"].to_string(), json!(["my app", daemon.path("x"), "me"]).to_string());
}

#[test]
fn a_file_that_yields_nothing_says_why_and_stops_nothing() {
    let cases = [
        (
            "a.json",
            "{\n  \"mcpServers\": {\n    \"é\": {} \"b\": {}}}",
            "errors",
            "a.json, line 3, column 12",
        ),
        ("a.toml", "[mcp_servers.s]\ncommand = npx", "errors", "a.toml, line 2, column 11"),
        ("a.yaml", "extensions: {}", "errors", "not YAML"),
        ("a.json", r#"{"mcpservers": {}}"#, "warnings", "none of the keys `mcpServers`"),
        (
            "a.json",
            r#"{"projects": {"/p": {"mcpServers": {"s": {}}}}}"#,
            "warnings",
            "the project /p",
        ),
        ("a.json", r#"{"mcpServers": [{"name": "s"}]}"#, "warnings", "`mcpServers` is a list"),
        ("a.json", r#"{"servers": {"s": {}}, "servers": {}}"#, "warnings", "is there twice"),
        ("a.json", r#"{"mcpServers": {}}"#, "warnings", "list of servers is empty"),
        ("a.json", " \n", "warnings", "missing or empty"),
    ];
    for (path, text, kind, expected) in cases {
        let daemon = including(path, text).serve();

        assert_holds(&daemon.post("/admin/reload", "").ok().json[kind][0], expected);
        assert_eq!(daemon.run(&["check"]).code, if kind == "errors" { 5 } else { 0 });
    }
}

#[test]
fn a_command_is_split_only_without_args_and_if_it_is_no_file_and_never_by_a_shell() {
    let text = r#"{"mcpServers": {
        "s": {"command": "'${userHome}/my tools/run' a;b $(id) * '{env:1}' '({file: x})'", "args": []},
        "file": {"command": "${TOOLS:-~/my tools}/run"},
        "both": {"command": "sh -e", "args": ["x"]}}}"#;
    let home = including("a.json", text);
    let line: String = serde_json::from_str(&fill("$LINE")).unwrap();
    home.write_program("my tools/run", &format!("#!/bin/sh\nexec {line} \"$@\""));
    let daemon = home.serve();

    assert_eq!(
        daemon.environment()["args"],
        json!(["a;b", "$(id)", "*", "{env:1}", "({file: x})"])
    );
    daemon.server_in("file", "ready");
    assert_holds(&daemon.server_in("both", "failed")["error"], "`sh -e` was not found");
}

#[test]
fn a_small_timeout_is_seconds_a_large_one_milliseconds_and_the_reading_is_shown() {
    for (timeout, note) in
        [("1", "1 is read as seconds"), ("\"1000\"", "1000 is read as milliseconds")]
    {
        let text =
            format!(r#"{{"mcpServers": {{"s": {{"command": $LINE, "timeout": {timeout}}}}}}}"#);
        let daemon = including("a.json", &text).serve();

        let reply = daemon.call("act", json!({"wait_for": "never"}));

        assert_holds(reply.error(504, "tool_timeout"), "within 1 s");
        assert_holds(&daemon.server("s")["notes"], note);
    }
}

#[test]
fn a_json_file_that_does_not_parse_is_never_rewritten() {
    let (home, text) = (Home::new(""), "{\"mcpServers\": {\n\"a\": {\"command\": “x”}}}");
    home.write(".mcp.json", text);

    let ran = home.add_test_server(&["s", "--scope", "local"]);

    assert_holds(&ran.stderr, ".mcp.json, line 2, column 18");
    assert_holds(&ran.stderr, "curly quotes");
    assert_eq!((ran.code, home.read(".mcp.json").as_str()), (5, text));
}
