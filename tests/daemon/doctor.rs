//! `toolmux doctor`, and the unit that `service install` writes.

use std::net::TcpListener;

use crate::support::*;

fn listing() -> Step {
    Step::json(200, json!({"data": [{"id": "m"}]}))
}

/// Stands in for systemd: it agrees to everything, and has nothing running.
fn with_systemctl(home: Home) -> Home {
    home.write_program(
        "bin/systemctl",
        "#!/bin/sh\necho \"$@\" >>~/systemctl.log\n[ \"$2\" != is-active ]",
    );
    let path = format!("{}:relative:/usr/bin:/bin", home.path("bin").display());
    home.with("PATH", &path)
}

#[test]
fn a_sound_set_up_has_no_problems() {
    let daemon = Daemon::with(&server("s", &[]));
    daemon.model.script([listing()]);

    let findings = daemon.run(&["doctor", "--json"]).ok().json()["findings"].clone();

    assert!(
        pluck(&findings, "/level").iter().all(|level| level == "ok" || level == "note"),
        "{findings}"
    );
    assert_holds(findings, "lists 1 model");
}

#[test]
fn what_people_get_wrong_is_found_with_its_fix() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = r#"[mcp_servers]
        time = { command = "uvx mcp-server-time" }
        notes = { command = "/bin/sh", env = { A = "$UNSET" } }
        slack = { command = "/bin/sh" }
        db = { command = "docker", args = ["run", "--rm", "image", "postgres://localhost/x"] }"#;
    let home = Home::new(config).with("PATH", "/nowhere").with("SLACK_BOT_TOKEN", "hunter2");
    let home = home.with("TOOLMUX_LISTEN", &taken.local_addr().unwrap().to_string());
    home.model.script([Step::json(401, json!({"error": "Bad key."}))]);

    let ran = home.run(&["doctor"]);

    assert_eq!(ran.code, 1);
    for fix in [
        "install uv",
        "`UNSET` is not set",
        "$SLACK_BOT_TOKEN",
        "--network=host",
        "add `-i`",
        "upstreams.up.api_key",
        "another port",
        "toolmux serve",
    ] {
        assert_holds(&ran.stdout, fix);
    }
    assert!(!ran.stdout.contains("hunter2"));
}

#[test]
fn the_service_gets_this_shells_path_and_the_variables_that_it_needs() {
    let home = Home::new(&format!(
        "upstreams.up.api_key = '$UP_KEY'{}env.A = '${{NEEDED}}'",
        server("s", &[])
    ));
    let home = with_systemctl(home)
        .with("UP_KEY", "sk-1")
        .with("NEEDED", "a \"$b\"\n\\")
        .with("UNRELATED", "x");
    home.write(".config/toolmux/env", "# Mine.\nUP_KEY=stale\nKEPT=1\n");

    home.run(&["service", "install"]).ok();

    let unit = home.read(".config/systemd/user/toolmux.service");
    assert_holds(
        &unit,
        &format!("ExecStart=\"{}\" \"serve\" \"--no-project\"\n", env!("CARGO_BIN_EXE_toolmux")),
    );
    assert_holds(
        &unit,
        &format!("Environment=\"PATH={}:/usr/bin:/bin\"\n", home.path("bin").display()),
    );
    assert!(home.read("systemctl.log").ends_with(
        "daemon-reload\n--user enable toolmux.service\n--user restart toolmux.service\n"
    ));
    let variables = home.read(".config/toolmux/env");
    assert!(
        variables.starts_with("# Mine.\nKEPT=1\n")
            && !variables.contains("UNRELATED")
            && !unit.contains("sk-1")
    );

    let mut as_service = home.command(&["serve"]);
    as_service.env_clear().env("HOME", home.path(""));
    let daemon = Daemon::spawn(home, as_service);
    daemon.model.script([say("hi")]);
    daemon.chat(json!({})).ok();
    assert_eq!(daemon.model.requests()[0].headers["authorization"], "Bearer sk-1");
    assert_eq!(daemon.environment()["env"]["A"], "a \"$b\"\n\\");
}

#[test]
fn a_service_that_has_drifted_from_the_shell_is_noticed() {
    let home = with_systemctl(Home::new(""));
    home.run(&["service", "install", "--socket"]).ok();
    assert_holds(
        home.read(".config/systemd/user/toolmux.socket"),
        "ListenStream=127.0.0.1:0\nListenStream=%t/toolmux.sock\n",
    );
    home.configure("mcp_servers.s = { command = 'new-runner', env = { A = '$LATER' } }");
    home.write_program("new/new-runner", "#!/bin/sh");
    let path = format!("{}:{}", home.path("new").display(), home.path("bin").display());
    let home = home.with("PATH", &path).with("LATER", "1");
    home.model.script([listing()]);

    let found = home.run(&["doctor"]).stdout;

    assert_holds(&found, "`new-runner` is on your shell's PATH, but not on the service's");
    assert_holds(&found, "does not have your shell's value of LATER");
    home.run(&["service", "uninstall"]).ok();
    let status = home.run(&["service", "status", "--json"]);
    assert_eq!((status.code, &status.json()["installed"]), (3, &json!(false)));
}
