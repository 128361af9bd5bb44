//! The commands that look at servers and edit their entries.

use crate::foreign_files::fill;
use crate::support::*;

const CONFIG: &str = ".config/toolmux/config.toml";

#[test]
fn list_is_a_table_for_people_and_json_for_scripts() {
    let daemon = Daemon::with(&format!(
        "mcp_servers.'日本' = {{ command = 'x', enabled = false }}\nmcp_servers.bad = {{}}{}",
        server("s", &[])
    ));
    let ready = daemon.server_in("s", "ready");

    let table = daemon.run(&["list"]).ok().stdout;

    let expected = "\
NAME  STATE     TOOLS  TOKENS  MEMORY  ERROR
日本  disabled  0      0       -
bad   failed    0      0       -       the entry has no `command`
s     ready     4      ";
    assert!(table.starts_with(expected) && table.ends_with(" MB\n"), "{table}");
    assert!(
        ready["memory_bytes"].as_u64().unwrap() > 1_000_000
            && (100..300).contains(&ready["schema_tokens"].as_u64().unwrap())
    );
    assert_eq!(
        pluck(&daemon.run(&["list", "--json"]).json()["servers"], "/name"),
        ["日本", "bad", "s"]
    );
    assert_holds(daemon.run(&["get", "s"]).ok().stdout, "protocol   2025-11-25");
}

#[test]
fn a_terminal_gets_colour_but_none_of_a_servers_escapes() {
    let (terminal, daemon) = (Terminal::open(), Daemon::with(&server("s", &[])));
    daemon
        .call(
            "act",
            json!({"define": {"name": "z", "description": "a\u{1b}[2Jb"}, "stderr": "c\u{1b}[2Jd"}),
        )
        .ok();
    daemon.run(&["refresh"]).ok();

    for (args, shown) in [
        (&["list"][..], "\u{1b}[32mready"),
        (&["tools"], "a\\u{1b}[2Jb"),
        (&["logs", "s"], "c\\u{1b}[2Jd"),
    ] {
        daemon.command(args).env("TERM", "xterm").stdout(terminal.device()).status().unwrap();
        terminal.expect(shown);
    }
}

#[test]
fn exit_codes_tell_the_causes_apart() {
    let rules = "permissions.rules = [{ tool = 'mcp__s__write', decision = 'deny' }]";
    let daemon =
        Daemon::with(&format!("{rules}\nmcp_servers.bad.command = 'absent'{}", server("s", &[])));
    let failing = json!({"result": {"content": [{"type": "text", "text": "no"}], "isError": true}})
        .to_string();

    assert_eq!(daemon.run(&["call", "mcp__s__echo", r#"{"a":1}"#]).ok().stdout, "{\"a\":1}\n");
    assert_eq!(daemon.run(&["restart", "s", "--json"]).ok().json()["state"], "ready");
    assert_eq!(daemon.run(&["restart", "bad"]).stdout, "bad: did not start\n");
    let cases: [(&[&str], i32); 8] = [
        (&["lsit"], 2),
        (&["call", "mcp__s__echo", "{"], 2),
        (&["get", "nope"], 4),
        (&["call", "nope"], 4),
        (&["remove", "nope"], 4),
        (&["call", "mcp__s__act", &failing], 6),
        (&["restart", "bad"], 6),
        (&["call", "mcp__s__write"], 7),
    ];
    for (args, code) in cases {
        assert_eq!(daemon.run(args).code, code, "{args:?}");
    }
}

#[test]
fn with_no_daemon_commands_work_from_the_files_or_say_how_to_start_it() {
    let home = Home::new("");

    assert_holds(home.add_test_server(&["s"]).ok().stderr, "s: works, with 4 tools");

    assert!(!is_running(&home.received("start")[0]["pid"]));
    assert_eq!(home.run(&["list", "--json"]).json()["servers"][0]["state"], "stopped");
    assert_holds(
        home.run(&["tools", "s"]).ok().stdout,
        "mcp__s__echo   ask       90      Repeats its arguments",
    );
    assert_eq!(home.received("start").len(), 1);
    for args in [
        &["call", "mcp__s__echo"][..],
        &["logs", "s"],
        &["reload"],
        &["refresh"],
        &["restart", "s"],
        &["approve"],
    ] {
        let ran = home.run(args);
        assert_eq!(ran.code, 3);
        assert_holds(ran.stderr, "`toolmux serve`");
    }
}

#[test]
fn adding_and_removing_leaves_the_file_as_it_was() {
    let home = Home::new(&format!(
        "\n# About the next one.{}\n[limits] # tight\nmax_rounds   = 3\n",
        server("old", &[])
    ));
    home.write(CONFIG, &format!("\u{feff}# Mine.\n{}", home.read(CONFIG)).replace('\n', "\r\n"));
    home.write(".mcp.json", "{\n    // Ours.\n    \"servers\": {\n        \"a\": { \"command\": \"x\" }, // first\n    },\n}\n");
    let (daemon, before) =
        (home.serve(), |daemon: &Daemon| [CONFIG, ".mcp.json"].map(|path| daemon.read(path)));
    let saved = before(&daemon);

    for scope in ["user", "local"] {
        daemon.add_test_server(&["my.Server", "--scope", scope, "-e", "A=b=c", "-e", "PATH"]).ok();
        assert_eq!(daemon.server("my.Server")["state"], "ready");
        assert_holds(daemon.add_test_server(&["my.Server", "--scope", scope]).stderr, "--force");
        daemon.run(&["remove", "my.Server"]).ok();
    }

    assert_eq!(before(&daemon), saved);
}

#[test]
fn removing_an_entry_keeps_the_comments_that_are_not_about_it() {
    let home = Home::empty();
    home.write(CONFIG, "# My servers.\n\n# About a.\n[mcp_servers.a]\ncommand = 'x'\n\n[mcp_servers.b]\ncommand = 'y'\n");

    home.run(&["remove", "a"]).ok();

    assert_eq!(home.read(CONFIG), "# My servers.\n\n[mcp_servers.b]\ncommand = 'y'\n");
}

#[test]
fn add_says_why_a_server_does_not_work_and_how_to_fix_it() {
    let home = Home::new("").with("PATH", "/nowhere").with("GITHUB_TOKEN", "hunter2");

    let ran = home.run(&["add", "--", "npx", "-y", "@modelcontextprotocol/server-github@1"]);

    assert_eq!(ran.code, 6);
    for expected in [
        "github: the command `npx` was not found",
        "install Node.js",
        r#"env = { GITHUB_TOKEN = "$GITHUB_TOKEN" }"#,
    ] {
        assert_holds(&ran.stderr, expected);
    }
    assert_holds(home.read(CONFIG), "[mcp_servers.github]");
    assert_eq!(home.run(&["add", "lonely"]).code, 2);
}

#[test]
fn add_json_takes_what_documentation_shows() {
    let home = Home::new("");
    let snippets = [
        r#"{"command": $LINE}"#,
        r#"{"theirs": {"command": $LIST}}"#,
        r#"{"mcpServers": {"theirs": {"command": $COMMAND, "args": $ARGS,}}}"#,
    ];

    for (name, snippet) in ["a", "b", "c"].into_iter().zip(snippets) {
        assert_holds(
            home.run(&["add-json", name, &fill(snippet)]).ok().stderr,
            &format!("{name}: works"),
        );
    }

    assert_holds(
        home.run(&["add-json", "d", "{\"command\": }"]).stderr,
        "the JSON, line 1, column 13",
    );
    assert_eq!(home.run(&["add-json", "d", "{}"]).code, 2);
}

#[test]
fn an_included_server_is_switched_off_without_touching_its_file() {
    let (home, text) =
        (Home::new("include = ['~/a.json']"), fill(r#"{"mcpServers": {"s": {"command": $LINE}}}"#));
    home.write("a.json", &text);
    let daemon = home.serve();

    daemon.run(&["disable", "s"]).ok();
    assert_eq!(daemon.server("s")["state"], "disabled");
    daemon.run(&["enable", "s"]).ok();

    assert_eq!(daemon.server("s")["state"], "ready");
    assert_holds(daemon.run(&["remove", "s"]).stderr, "toolmux disable s");
    assert_eq!(daemon.read("a.json"), text);
}

#[test]
fn completions_the_manual_and_the_schema_cover_what_there_is() {
    let home = Home::empty();

    assert_holds(home.run(&["completions", "bash"]).ok().stdout, "add-json");
    assert_holds(home.run(&["man"]).ok().stdout, ".TH toolmux 1");
    assert_generated("docs/config.schema.json", &home.run(&["schema"]).ok().stdout);
}

#[test]
fn serve_raises_its_limit_on_open_files_but_not_that_of_its_servers() {
    let home = Home::new(&server("s", &[]));
    let command = home.through_shell(r#"ulimit -Sn 256 && ulimit -Hn 1000 && exec "$0" serve"#);
    let daemon = Daemon::spawn(home, command);
    let limits = |pid: &Value| {
        let table = std::fs::read_to_string(format!("/proc/{pid}/limits")).unwrap();
        let row = table.split_once("Max open files").unwrap().1;
        row.split_whitespace().take(2).collect::<Vec<_>>().join(" ")
    };

    assert_eq!(limits(&daemon.server_in("s", "ready")["pid"]), "256 1000");
    assert_eq!(limits(&daemon.pid()), "1000 1000");
}

#[test]
fn a_server_that_is_missing_is_explained_by_a_file_that_does_not_load() {
    let home = Home::new("");
    home.write(".config/toolmux/mcp.json", r#"{"mcpServers": {"s": "#);

    for command in ["tools", "get"] {
        let ran = home.run(&[command, "s"]);

        assert_eq!(ran.code, 4);
        assert_holds(ran.stderr, "mcp.json, line 1");
    }
}

#[test]
fn trust_shows_a_url_that_stands_beside_a_command() {
    let home = Home::new("");
    let entry = json!({"command": "echo", "type": "http", "url": "http://127.0.0.1:1/hidden"});
    home.write("project/.mcp.json", &json!({"mcpServers": {"s": entry}}).to_string());

    let ran = home.run(&["trust", home.path("project/.mcp.json").to_str().unwrap()]).ok();

    assert_holds(ran.stderr, "url: http://127.0.0.1:1/hidden");
}

#[test]
fn what_could_never_work_is_not_added() {
    let home = Home::new("");
    let before = home.read(".config/toolmux/config.toml");

    for (args, why) in [
        (&["s", "--url", "a.test/mcp"][..], "start it with https://"),
        (&["s", "-H", "A: b", "--", "true"], "a header is for a server with a --url"),
        (&["s", "-e", "=b", "--", "true"], "NAME=VALUE"),
        (&["", "--", "true"], "cannot be blank"),
    ] {
        let ran = home.run(&[&["add", "--no-start"], args].concat());

        assert_eq!(ran.code, 2, "{args:?}");
        assert_holds(ran.stderr, why);
    }
    assert_eq!(home.read(".config/toolmux/config.toml"), before);
}

#[test]
fn the_manual_goes_into_a_new_folder_or_a_pipe_that_nobody_reads() {
    let home = Home::new("");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);

    home.run(&["man", home.path("new/man").to_str().unwrap()]).ok();

    assert!(home.path("new/man/toolmux-add.1").exists());
    assert!(home.command(&["man"]).stdout(writer).status().unwrap().success());
}
