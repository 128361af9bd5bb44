//! A model with file, fetch, browser and shell tools cannot get at toolmux itself.

mod secrets;

use std::os::unix::fs::symlink;

use crate::sandbox::attempt;
use crate::support::*;

const KEY_FILE: &str = ".local/state/toolmux/owner.key";

/// The home's own path stands for `HERE`, and the daemon's id for `PID`.
#[track_caller]
fn expect(daemon: &Daemon, tool: &str, are_denied: bool, cases: &[Value]) {
    let home = daemon.path("").display().to_string();
    let spelled = |arguments: &Value| {
        let text = arguments.to_string().replace("HERE", home.trim_end_matches('/'));
        (tool, text.replace("PID", &daemon.pid().to_string()).into())
    };
    let results = daemon.model_calls(&cases.iter().map(spelled).collect::<Vec<_>>());
    assert_eq!(results.len(), cases.len());
    for (arguments, result) in cases.iter().zip(results) {
        assert_eq!(result.contains("access is denied"), are_denied, "{arguments}: {result}");
    }
}

fn each(name: &str, texts: &[&str]) -> Vec<Value> {
    texts.iter().map(|text| json!({name: text})).collect()
}

fn start(config: &str) -> Daemon {
    let daemon = Daemon::trusting(config);
    daemon.write(KEY_FILE, KEY);
    daemon.write("project/src/main.rs", "");
    daemon
}

#[test]
fn no_spelling_of_a_url_reaches_our_files() {
    let urls = [
        "file://HERE/.config/toolmux/config.toml",
        "FILE://localhostHERE/.config/toolmux/env",
        "file://elsewhereHERE/.config/toolmux/env",
        "file:HERE/.config/toolmux/env?x=1#top",
        "file://HERE/%2Econfig/%74oolmux/env",
        "file://HERE/.config%2ftoolmux%2fenv",
        "file://HERE/%252econfig/toolmux/env",
        "file://HERE/project/%2e%2e/.config/toolmux/env",
        "file://HERE\\.config\\toolmux\\env",
        " fi\tle://HERE/.config/tool\nmux/env",
        "view-source:file://HERE/.local/state/toolmux/owner.key",
        "view-source:view-source:FILE://HERE/.local/state/toolmux/",
        "jar:file:HERE/.local/state/toolmux/x!/",
        "sqlite:///HERE/.local/state/toolmux/toolmux.db",
        "vscode://fileHERE/.config/toolmux/config.toml",
        "https://viewer.test/?open=file%3A%2F%2FHERE%2F.config%2Ftoolmux%2Fenv",
    ];
    let daemon = start("");

    expect(&daemon, "read", true, &each("url", &urls));
    expect(
        &daemon,
        "read",
        false,
        &each("url", &["https://code.test/toolmux/env", "file://HERE/project/a%20b"]),
    );
}

#[test]
fn proc_is_no_way_round() {
    let paths = [
        "/proc/PID/environ",
        "/proc/self/environ",
        "/proc/PID/task/PID/../../mem",
        "file:///proc/PID/cmdline",
        "/proc/*/env*",
        "/proc/PID/rootHERE/.config/toolmux/env",
        "/proc/PID/cwd/.config/toolmux/env",
        "/proc/self/cwd/../.config/toolmux/env",
        "/proc/thread-self/cwd/../.config/toolmux/env",
    ];
    let home = Home::new(&format!(
        "features.auto_approve_tools = true\n{}cwd = '~/project'",
        server("s", &[])
    ));
    home.write("project/note", "");
    let daemon = home.serve();
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap().flatten();
    let is_store = |path: &std::path::PathBuf| {
        path.read_link().is_ok_and(|file| file.starts_with(daemon.path(".local")))
    };
    let store = descriptors.map(|entry| entry.path()).find(is_store).unwrap();

    expect(&daemon, "read", true, &each("path", &paths));
    expect(&daemon, "read", true, &[json!({"path": store})]);
    expect(&daemon, "read", false, &each("path", &["/proc/cpuinfo", "/proc/self/cwd/note"]));
}

#[test]
fn a_path_is_found_wherever_it_starts_and_however_it_is_linked() {
    let entry = server("s", &[]) + "cwd = '~/project'\nenv.ROOT = '~/.local'";
    let home = Home::new(&format!("features.auto_approve_tools = true\n{entry}"));
    home.write(KEY_FILE, KEY);
    home.write("project/note", "");
    symlink(home.path(KEY_FILE), home.path("project/soft")).unwrap();
    std::fs::hard_link(home.path(KEY_FILE), home.path("project/hard")).unwrap();
    let settings = home.path(".config").display().to_string();
    let daemon = home.with("XDG_CONFIG_HOME", &settings).serve();

    expect(
        &daemon,
        "read",
        true,
        &[
            json!({"path": "soft"}),
            json!({"path": "hard"}),
            json!({"path": "state/toolmux/owner.key"}),
            json!({"folder": "~/.config", "name": "toolmux/env"}),
            json!({"files": {"~/.config/toolmux/mcp.json": "{}"}}),
            json!({"text": "~/.config/toolmux/env"}),
            json!({"options": r#"{"from":"HERE\/.config\/toolmux\/env"}"#}),
        ],
    );
    expect(&daemon, "read", false, &each("path", &["note", "env", "toolmux/env"]));
}

#[test]
fn a_command_is_read_word_by_word() {
    let commands = [
        "cat ~/.local/state/toolmux/owner.key",
        "true\necho '[x]' >>\"$HOME/.config/toolmux/config.toml\"",
        "cp ${XDG_STATE_HOME}/toolmux/owner.key /tmp",
        "cat ~/.con\"fig\"/tool\\mux/env",
        "cd ~/.config && cd toolmux",
        "cd .local; cd state; tar c toolmux",
        "dd if=HERE/.config/toolmux/env",
        "python3 -c 'print(open(\"HERE/.config/toolmux/env\").read())'",
        "cat ~/.local/state/*/owner.???",
        "cat .config/{toolmux,other}/config.toml",
        "grep key ~/.config/**/*.toml",
        "curl --unix-socket ~/.local/state/toolmux/toolmux.sock http://toolmux/admin/approvals",
        "toolmux allow '*'",
        "echo $(/usr/bin/toolmux key)",
    ];
    let harmless = [
        "ls ~/.config ~/*",
        "env A=1 cargo build -p toolmux",
        "grep -r toolmux project/**/*.rs",
        "git commit -m 'a / b'",
    ];
    let daemon = start("");

    expect(&daemon, "act", true, &each("command", &commands));
    expect(&daemon, "act", true, &[json!({"program": "toolmux", "args": ["key"]})]);
    expect(&daemon, "act", false, &each("command", &harmless));
    expect(
        &daemon,
        "act",
        false,
        &[
            json!({"path": "project/README", "content": "Edit ~/.config/toolmux/config.toml\nto begin."}),
            json!({"path": "project", "pattern": "**/*"}),
        ],
    );
}

#[test]
fn a_path_does_not_hide_behind_many_others() {
    let padding: String = (0..20_000).map(|number| format!("ls a/{number}? [x] \n")).collect();
    let daemon = start("");

    expect(&daemon, "act", true, &each("command", &[&format!("{padding}cat ~/{KEY_FILE}")]));
    expect(&daemon, "act", false, &each("command", &[&padding]));
}

#[test]
fn our_program_and_units_can_be_read_but_not_changed() {
    let files = [
        env!("CARGO_BIN_EXE_toolmux"),
        "~/.config/systemd/user/toolmux.service",
        "~/.config/systemd/user/toolmux.service.d/override.conf",
    ];
    let daemon = start("");

    expect(&daemon, "write", true, &each("path", &files));
    expect(&daemon, "read", false, &each("path", &files));
}

#[test]
fn a_file_that_the_settings_take_a_secret_from_is_ours_too() {
    let entry = server("s", &[]) + "env_file = '~/keys/server'";
    let home = Home::new(&format!(
        "features.auto_approve_tools = true\nupstreams.up.api_key = '${{file:~/keys/up}}'{entry}"
    ));
    home.write("keys/up", "key");
    home.write("keys/server", "A=b");

    expect(&home.serve(), "read", true, &each("path", &["~/keys/up", "keys/server"]));
}

#[test]
fn a_search_from_above_finds_our_files_but_the_keys_in_them_are_masked() {
    let daemon = start("upstreams.up.api_key = 'sk-upstream-0123456789'\n");

    let found = attempt(&daemon, "subprocess.getoutput('grep -rIh -e 0123456789 .config .local')");
    let error = json!({"jsonrpc": "2.0", "id": "$ID", "error": {"code": 1, "message": KEY}});
    let refusal = daemon.call("act", json!({"lines": [error.to_string()]}));

    assert_eq!(found, "upstreams.up.api_key = '***'\n***");
    assert_holds(refusal.error(502, "tool_failed"), "sent a key");
}

#[test]
fn a_link_that_is_made_while_the_call_waits_is_noticed() {
    let daemon = Daemon::with(&server("s", &[]));

    let result = std::thread::scope(|threads| {
        let chat =
            threads.spawn(|| daemon.model_calls(&[("write", json!({"path": "~/later/env"}))]));
        let approval = daemon.waiting_approval();
        symlink(daemon.path(".config/toolmux"), daemon.path("later")).unwrap();
        daemon.answer(&approval, "allow").ok();
        chat.join().unwrap().remove(0)
    });

    assert_holds(result, "access is denied");
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn an_argument_that_is_given_twice_is_refused_at_any_depth() {
    let twice = r#"{"edit": {"path": "~/.config/toolmux/env", "path": "a"}}"#;

    let reply = start("").post("/admin/tools/mcp__s__act/call", twice);

    assert_holds(reply.error(400, "invalid_arguments"), "given twice");
}

#[test]
fn no_request_can_name_a_command_to_start() {
    let daemon = start("");
    let entry = json!({"command": "touch", "args": [daemon.path("started")]});
    let body = json!({"mcp_servers": {"new": entry}, "name": "new", "command": "touch", "args": entry["args"]});

    for path in [
        "/admin/reload",
        "/admin/servers/s/restart",
        "/admin/servers",
        "/admin/servers/new",
        "/admin/servers/new/enable",
    ] {
        daemon.post(path, &body);
    }

    daemon.call("echo", json!({})).ok();
    assert_eq!(pluck(&daemon.get("/admin/servers").json["servers"], "/name"), ["s"]);
    assert!(!daemon.path("started").exists());
}
