//! What the permission rules let through.

use std::os::unix::fs::symlink;
use std::thread::scope;

use crate::support::*;

fn with_rules(default: &str, rules: &[&str]) -> Daemon {
    let rules: Vec<_> = rules.iter().map(|rule| format!("{{ {rule} }}")).collect();
    Daemon::with(&format!(
        "permissions = {{ default = '{default}', rules = [{}] }}\n{}",
        rules.join(", "),
        server("s", &[])
    ))
}

/// What becomes of a model's call.
fn decision(daemon: &Daemon, tool: &str, arguments: Value) -> &'static str {
    scope(|threads| {
        let chat = threads.spawn(|| daemon.model_calls(&[(tool, arguments)]).remove(0));
        while !chat.is_finished() {
            if let Some(approval) = daemon.get("/admin/approvals").json["approvals"].get(0) {
                daemon.answer(approval, "deny");
            }
        }
        match chat.join().unwrap() {
            result if result.contains("the user denied it") => "ask",
            result if result.contains("did not run") => "deny",
            _ => "allow",
        }
    })
}

fn decisions(daemon: &Daemon) -> Vec<Value> {
    pluck(&daemon.get("/admin/tools").json["tools"], "/decision")
}

#[test]
fn deny_wins_then_the_most_specific_rule_then_the_default() {
    let rules = [
        "tool = 'mcp__s__write', decision = 'allow'",
        "tool = '*write', decision = 'deny'",
        "tool = 'mcp__s__e*', decision = 'allow'",
        "tool = 'mcp__s__ech?', decision = 'ask'",
        "tool = '*', read_only = true, decision = 'allow'",
    ];

    assert_eq!(decisions(&with_rules("ask", &rules)), ["ask", "ask", "allow", "deny"]);
    let named = [
        "tool = '*', read_only = false, decision = 'ask'",
        "tool = 'mcp__s__write', decision = 'allow'",
    ];
    assert_eq!(decisions(&with_rules("deny", &named)), ["ask", "ask", "deny", "allow"]);
    assert_eq!(decisions(&with_rules("deny", &rules[2..3])), ["deny", "allow", "deny", "deny"]);
}

#[test]
fn a_denied_tool_is_not_offered_and_runs_for_nobody_whatever_it_is_called() {
    let config = "tool_name_format = '{tool}'\npermissions.rules = [{ tool = 'mcp__s__write', decision = 'deny' }]";
    let daemon = Daemon::trusting(config);

    assert_eq!(decision(&daemon, "/write", json!({})), "deny");
    assert_eq!(daemon.model.offered(), ["act", "echo", "read"]);
    daemon.post("/admin/tools/write/call", "").error(403, "tool_denied");
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn a_rule_for_one_server_does_not_let_in_another_whose_name_begins_the_same() {
    let daemon = Daemon::with(&format!(
        "permissions.rules = [{{ tool = 'mcp__s__*', decision = 'allow' }}]{}{}",
        server("s", &[]),
        server("s__x", &[])
    ));

    assert_eq!(decisions(&daemon), [["allow"; 4], ["ask"; 4]].concat());
}

#[test]
fn a_path_is_allowed_only_where_it_really_leads() {
    let daemon = with_rules(
        "ask",
        &["tool = 'mcp__s__write', args = { path = '~/notes/**' }, decision = 'allow'"],
    );
    daemon.write("real-notes/a/b/keep", "");
    daemon.write("private/deep/keep", "");
    for (target, link) in [
        ("real-notes", "notes"),
        ("private/deep", "notes/out"),
        ("private/new", "notes/dangling"),
        ("notes/a/b", "notes/in"),
        ("notes/circle", "notes/circle"),
    ] {
        symlink(daemon.path(target), daemon.path(link)).unwrap();
    }
    let cases = [
        (json!("~/notes/new/a.txt"), "allow"),
        (json!(daemon.path("real-notes")), "allow"),
        (json!(format!("file://{}", daemon.path("notes/a%20b").display())), "allow"),
        (json!(["~/notes/a", "~/notes/b"]), "allow"),
        (json!(["~/notes/a", "~/private/b"]), "ask"),
        (json!("~/notes-2/a"), "ask"),
        (json!("~/notes/../private/a"), "ask"),
        (json!("~/notes/out/a"), "ask"),
        (json!("~/notes/out/../a"), "ask"),
        (json!("~/notes/in/../../private"), "ask"),
        (json!("~/notes/dangling"), "ask"),
        (json!("~/notes/circle"), "ask"),
        (json!("notes/a"), "ask"),
        (json!("~/notes/%2e%2e/private/a"), "ask"),
        (json!("~/notes/..\\private"), "ask"),
        (json!([]), "ask"),
        (json!({"a": 1}), "ask"),
        (Value::Null, "ask"),
    ];
    for (path, expected) in cases {
        assert_eq!(decision(&daemon, "write", json!({"path": path})), expected, "{path}");
    }
}

#[test]
fn one_denied_element_denies_the_call_and_a_doubt_is_asked() {
    let rules = [
        "tool = '*', args = { path = '~/.ssh/**' }, decision = 'deny'",
        "tool = '*', args = { limit = 0 }, decision = 'deny'",
    ];
    let daemon = with_rules("allow", &rules);
    let cases = [
        ("read", json!({"path": "~/a"}), "allow"),
        ("read", json!({"path": ["~/a", "~/x/../.ssh/id"]}), "deny"),
        ("read", json!({"path": ".ssh/id"}), "ask"),
        ("read", json!({}), "ask"),
        ("act", json!({"sources": ["~/.ssh/id"]}), "deny"),
        (
            "act",
            json!({"url": format!("view-source:file://{}/%2Essh/id", daemon.path("").display())}),
            "deny",
        ),
        ("act", json!({"command": "cp \"$HOME/.ssh/id\" ."}), "deny"),
        ("act", json!({}), "allow"),
        ("echo", json!({"limit": "0"}), "deny"),
    ];
    for (tool, arguments, expected) in cases {
        assert_eq!(decision(&daemon, tool, arguments.clone()), expected, "{tool} {arguments}");
    }
}

#[test]
fn of_two_rules_that_are_each_more_specific_in_one_way_the_stricter_decides() {
    let daemon = with_rules(
        "deny",
        &[
            "tool = 'mcp__s__act', decision = 'allow'",
            "tool = '*', args = { to = '*@work.example' }, decision = 'ask'",
        ],
    );

    assert_eq!(decision(&daemon, "act", json!({"to": "me@home.example"})), "allow");
    assert_eq!(decision(&daemon, "act", json!({"to": "boss@work.example"})), "ask");
}

#[test]
fn a_link_made_earlier_in_the_round_does_not_fool_a_rule() {
    let daemon = with_rules(
        "allow",
        &["tool = 'mcp__s__write', args = { path = '~/private/**' }, decision = 'deny'"],
    );
    let link = json!({"link": [daemon.path("private"), daemon.path("door")]});

    let results = daemon.model_calls(&[("act", link), ("write", json!({"path": "~/door/a"}))]);

    assert_holds(&results[1], "rules deny it");
}

#[test]
fn no_call_may_name_our_own_files() {
    let daemon = Daemon::trusting("");
    symlink(daemon.path(".local/state"), daemon.path("shortcut")).unwrap();
    let paths = [
        "~/.config/toolmux/config.toml",
        ".config/toolmux/env",
        "~/x/../.config/toolmux",
        "~/shortcut/toolmux/owner.key",
        "~/.config",
        ".local",
        "~/.config/toolmux/mcp.json",
    ];

    for path in paths {
        assert_eq!(decision(&daemon, "act", json!({"edits": [{"to": path}]})), "deny", "{path}");
    }
    daemon.call("read", json!({"path": paths[0]})).error(403, "tool_denied");
    assert_eq!(decision(&daemon, "read", json!({"path": "~/.config/other/config.toml"})), "allow");
}

#[test]
fn a_rule_that_matches_no_tool_is_flagged() {
    let daemon = with_rules(
        "ask",
        &["tool = 'mcp__s__raed', decision = 'allow'", "tool = 'mcp__s__read', decision = 'allow'"],
    );

    assert_eq!(
        daemon.post("/admin/reload", "").ok().json["warnings"],
        json!(["the rule for `mcp__s__raed` matches no tool"])
    );
}

#[test]
fn allow_and_deny_write_rules_and_keep_the_rest_of_the_file() {
    let path = ".config/toolmux/config.toml";
    for rules in [
        "",
        "permissions.default = 'ask'\n",
        "permissions = { rules = [] }\n",
        "[[permissions.rules]] # mine\ntool = 'x'\ndecision = 'ask'\n",
    ] {
        let daemon = Daemon::with(&format!("# Keep me.\n{rules}{}", server("s", &[])));

        for args in [
            ["allow", "mcp__s__*"],
            ["deny", "mcp__s__read"],
            ["deny", "mcp__s__write"],
            ["allow", "mcp__s__read"],
        ] {
            assert_eq!(daemon.run(&args).code, 0);
        }

        assert_eq!(
            decisions(&daemon),
            ["allow", "allow", "allow", "deny"],
            "{}",
            daemon.read(path)
        );
        assert_holds(daemon.read(path), "# Keep me.");
    }
}

#[test]
fn a_rule_can_be_written_with_no_daemon_or_file_but_never_into_a_broken_one() {
    let (home, path) = (Home::empty(), ".config/toolmux/config.toml");

    assert_eq!(home.run(&["allow", "mcp__a__*"]).code, 0);
    assert_eq!(
        home.read(path),
        "[[permissions.rules]]\ntool = \"mcp__a__*\"\ndecision = \"allow\"\n"
    );

    home.write(path, "oops = ");
    assert_eq!(home.run(&["deny", "mcp__a__x"]).code, 5);
    assert_eq!(home.read(path), "oops = ");
}
