//! `config.toml`, variables, and what a child inherits.

use crate::support::*;

#[test]
fn a_fault_in_the_file_names_its_place_and_the_way_out() {
    let cases = [
        ("lisen = 1", "line 2, column 1: unknown key `lisen`; did you mean `listen`?"),
        (
            "[mcp_servers.a]\ncomand = 'x'",
            "line 3, column 1: unknown key `comand`; did you mean `command`?",
        ),
        (
            "[[permissions.rules]]\ntool = 'a'\ndecision = 'alow'",
            "line 4, column 12: unknown variant `alow`, expected one of `allow`",
        ),
        (
            "[[permissions.rules]]\ntool = 'a['\ndecision = 'deny'",
            "line 3, column 8: error parsing glob",
        ),
        ("tool_name_format = 'mcp.{tool}'", "line 2, column 20: `tool_name_format`"),
        ("listen = '8665'", "such as 127.0.0.1:8665"),
        (
            "upstreams.up.headers = 'Bearer hunter2'",
            "line 2, column 24: invalid type: a string, expected a map",
        ),
        ("lazy =\u{a0}true", "a space that is no plain one"),
        ("default_model = “m”", "curly quotes"),
        ("owner_key = 'hunter2", "line 2"),
    ];
    for (config, expected) in cases {
        let ran = Home::new(config).run(&["serve"]);

        assert_eq!(ran.code, 5);
        assert_holds(&ran.stderr, expected);
        assert!(!ran.stderr.contains("hunter2"));
    }
    assert_holds(Home::empty().run(&["serve", "--config", "absent.toml"]).stderr, "absent.toml");
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let file = format!(
        "listen = ['127.0.0.2:0']\nfeatures.auto_approve_tools = false\n{}",
        server("s", &[])
    );
    let with_variables = || {
        Home::new(&file)
            .with("TOOLMUX_LISTEN", "127.0.0.3:0")
            .with("TOOLMUX_FEATURES__AUTO_APPROVE_TOOLS", "true")
    };
    let flagged = with_variables().with("TOOLMUX_URL", "is not a setting");
    let command = flagged.command(&["serve", "--listen", "127.0.0.4:0"]);

    assert_holds(&Home::new(&file).with("TOOLMUX_LISTEN", "").serve().url, "127.0.0.2");
    assert_holds(&Daemon::spawn(flagged, command).url, "127.0.0.4");
    let daemon = with_variables().serve();
    assert_holds(&daemon.url, "127.0.0.3");
    assert_eq!(daemon.get("/admin/tools").json["tools"][0]["decision"], "allow");
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let home = Home::new(&server("s", &[]));
    let path = ".config/toolmux/config.toml";
    home.write(path, &format!("\u{feff}{}env.A = '$A'\n", home.read(path)).replace('\n', "\r\n"));
    home.write(".config/toolmux/env", "\u{feff}# note\r\nexport A='x y'\r\n");

    assert_eq!(home.serve().environment()["env"]["A"], "x y");
}

#[test]
fn variables_are_resolved_in_one_pass_without_a_shell() {
    let args = [
        "${A}/${env:A}",
        "${UNSET:-${A}!}",
        "${EMPTY:-d}",
        "$A",
        "$${A}",
        "$(id) $5",
        "${NESTED}",
        "~/x",
        "a~/x",
        "${file:token}",
        "${A:?is needed}${A:+!}${EMPTY:+?}",
    ];
    let entry = server("s", &args)
        + "cwd = '~/work'\nenv = { WHOLE = '$A', PART = 'x$A', PORT = 8080, Mixed_Case = '$FILED' }";
    let home = Home::new(&entry).with("A", "a b").with("EMPTY", "").with("NESTED", "${A}");
    home.write(".config/toolmux/token", "from a file\n");
    home.write(".config/toolmux/env", "FILED=1\nA=loses");
    home.write("work/keep", "");
    let daemon = home.serve();

    let seen = daemon.environment();

    let expected = json!([
        "a b/a b",
        "a b!",
        "d",
        "$A",
        "${A}",
        "$(id) $5",
        "${A}",
        daemon.path("x"),
        "a~/x",
        "from a file",
        "a b!"
    ]);
    assert_eq!(seen["args"].to_string(), expected.to_string());
    assert_eq!(
        ["WHOLE", "PART", "PORT", "Mixed_Case"].map(|name| &seen["env"][name]),
        ["a b", "x$A", "8080", "1"]
    );
    assert_eq!(seen["cwd"], json!(daemon.path("work")));

    daemon.write(".config/toolmux/env", "FILED=2");
    daemon.post("/admin/reload", "").ok();
    assert_eq!(daemon.environment()["env"]["Mixed_Case"], "2");
}

#[test]
fn a_child_inherits_what_programs_need_and_keys_only_when_named() {
    let variables = [
        ("HTTPS_PROXY", "http://proxy.invalid"),
        ("LC_TIME", "C"),
        ("AWS_SECRET", "aws-1"),
        ("OTHER", "1"),
        ("UP_KEY", "sk-up-1"),
        ("COPY", KEY),
    ];
    let cases = [
        ("", vec!["HTTPS_PROXY", "LC_TIME"]),
        ("inherit_env = ['AWS_*', 'UP_*']", vec!["HTTPS_PROXY", "LC_TIME", "AWS_SECRET"]),
        ("inherit_env = true", vec!["HTTPS_PROXY", "LC_TIME", "AWS_SECRET", "OTHER"]),
        ("inherit_env = ['UP_KEY']", vec!["HTTPS_PROXY", "LC_TIME", "UP_KEY"]),
    ];
    for (setting, expected) in cases {
        let home =
            Home::new(&format!("upstreams.up.api_key = '$UP_KEY'\n{}{setting}", server("s", &[])));
        let seen = variables
            .iter()
            .fold(home, |home, (name, value)| home.with(name, value))
            .serve()
            .environment();

        let passed =
            variables.iter().map(|(name, _)| *name).filter(|name| seen["env"][name].is_string());
        assert_eq!(passed.collect::<Vec<_>>(), expected, "{setting}");
        assert!(seen["env"]["TOOLMUX_OWNER_KEY"].is_null() && seen["env"]["PATH"].is_string());
    }
}

#[test]
fn certificates_and_the_desktop_reach_a_child_beside_its_own_variables() {
    let names =
        ["NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "no_proxy", "DISPLAY", "LANG", "XDG_DATA_DIRS"];
    let home = Home::new(&(server("s", &[]) + "env.OWN = 'x'"));

    let seen = names.iter().fold(home, |home, name| home.with(name, "C")).serve().environment();

    assert_eq!(names.map(|name| &seen["env"][name]), ["C"; 6]);
    assert_eq!(seen["env"]["OWN"], "x");
}

#[test]
fn a_number_or_a_date_reaches_a_server_as_it_was_spelled() {
    let (command, args) = server_command(&[]);
    let toml = Home::new(&(server("s", &[]) + "env = { A = 3.10, B = 2024-01-31, C = 0.5 }"));
    let json = Home::new("");
    let env = r#"{"A": 3.10, "B": 123456789012345678901234567890, "C": 0.5}"#;
    json.write(
        ".config/toolmux/mcp.json",
        &format!(
            r#"{{"servers": {{"s": {{"command": {command:?}, "args": {args:?}, "env": {env}}}}}}}"#
        ),
    );

    for (home, long) in [(toml, "2024-01-31"), (json, "123456789012345678901234567890")] {
        let seen = home.serve().environment();

        assert_eq!(["A", "B", "C"].map(|name| &seen["env"][name]), ["3.10", long, "0.5"]);
    }
}

#[test]
fn a_secret_is_masked_wherever_an_argument_or_a_value_wraps_it() {
    let args = [
        r#"--config={"apiKey":"json-secret"}"#,
        "Host=db;Password=pair-secret;Port=5",
        "cd x && TOKEN='shell-secret' run --key flag-secret --fast",
        "git+https://user-name-secret-1234@code.invalid/x",
        "https://api.invalid/?key=query%2Bsecret",
    ];
    let env = "env = { AUTH = 'Basic scheme-secret', DB = 'Host=db;Password=env-secret' }";
    let daemon = Daemon::with(&(server("s", &args) + env));
    let line = "json-secret pair-secret shell-secret flag-secret user-name-secret-1234 query+secret scheme-secret env-secret --fast";

    daemon.call("act", json!({"stderr": line})).ok();

    let kept = eventually("the line is kept", || {
        daemon.get("/admin/servers/s/logs").json["lines"].get(0).cloned()
    });
    assert_eq!(kept, "*** ".repeat(8) + "--fast");
}

#[test]
fn secrets_are_masked_in_logs_even_of_traffic() {
    let entry = server("s", &["--api-key", "arg-secret", "postgres://me:url-secret@db/x"])
        + "env.TOKEN = 'env-secret'";
    let daemon = Daemon::with(&format!("features.debug_logging = true\n{entry}"));

    daemon.call("act", json!({"stderr": "arg-secret url-secret env-secret"})).ok();

    until("the line is kept", || {
        daemon.get("/admin/servers/s/logs").json["lines"] == json!(["*** *** ***"])
    });
    assert_holds(daemon.log(), "tools/call");
    assert!(!daemon.log().contains("-secret"));
}

#[test]
fn tools_get_legal_distinct_names_in_every_format() {
    let long = format!("tool={}end", "x".repeat(100));
    let cases = [
        ("mcp__{server}__{tool}", ["mcp__My_Srv__a_b", "mcp__1x__echo"]),
        ("mcp_{server}_tool_{tool}", ["mcp_My_Srv_tool_a_b", "mcp_1x_tool_echo"]),
        ("{tool}", ["a_b", "_1x__echo"]),
    ];
    for (format, expected) in cases {
        let servers = server("My.Srv", &["tool=a.b", &long]) + &server("1x", &[]);
        let daemon = Daemon::with(&format!("tool_name_format = '{format}'\n{servers}"));

        let names = daemon.tool_names();

        assert!(expected.iter().all(|name| names.contains(&json!(name))), "{names:?}");
        for name in names.iter().map(|name| name.as_str().unwrap()) {
            assert!(name.len() <= 64);
            daemon.post(&format!("/admin/tools/{name}/call"), "").ok();
        }
        let called = pluck(&daemon.received("tools/call").into(), "/params/name");
        assert_eq!(called, pluck(&daemon.get("/admin/tools").json["tools"], "/tool"));
        assert_eq!(daemon.server("My.Srv")["tool_count"], 6);
    }
}

#[test]
fn the_env_file_is_taken_as_written() {
    let home = Home::new(&(server("s", &[]) + "inherit_env = ['V*']"));
    let file = "V1=pa$word#1 \nV2 = two words # note\nV3='a \"b\" \\n'\nV4=\"x\\n\\\"$y\\d\" # note\nV5=\"two\nlines\"\nV6=";
    home.write(".config/toolmux/env", file);
    let daemon = home.serve();

    let seen = daemon.environment();

    let expected = ["pa$word#1", "two words", "a \"b\" \\n", "x\n\"$y\\d", "two\nlines", ""];
    assert_eq!(["V1", "V2", "V3", "V4", "V5", "V6"].map(|name| &seen["env"][name]), expected);
    daemon.write(".config/toolmux/env", "A=1\nhunter2\nB=2");
    assert!(
        daemon
            .post("/admin/reload", "")
            .error(400, "invalid_config")
            .ends_with("env, line 2, column 1: expected NAME=value")
    );
}
