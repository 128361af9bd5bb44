//! Servers that crash, hang or cannot start.

mod remote;

use std::thread::scope;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn after_a_kill_the_very_next_call_succeeds() {
    let daemon = Daemon::with(&server("s", &[]));
    let pid = daemon.server_in("s", "ready")["pid"].clone();

    signal(&pid, Signal::KILL);

    daemon.call("echo", json!({})).ok();
    assert_eq!(daemon.server("s")["restarts"], 1);
    assert_eq!(daemon.received("tools/call").len(), 1);
}

#[test]
fn a_call_that_the_dead_server_never_read_goes_to_the_next_one() {
    let daemon = Daemon::with(&format!("features.debug_logging = true\n{}", server("s", &[])));
    let pid = daemon.server_in("s", "ready")["pid"].clone();
    signal(&pid, Signal::STOP);
    until("it has stopped", || {
        std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ")
    });

    scope(|threads| {
        let call = threads.spawn(|| daemon.call("write", json!({})));
        until("the call is in the pipe", || daemon.log().contains("tools/call"));
        signal(&pid, Signal::KILL);
        call.join().unwrap().ok();
    });

    assert_eq!(daemon.received("tools/call").len(), 1);
}

#[test]
fn a_crash_in_mid_call_is_reported_and_never_resent_even_if_a_grandchild_holds_the_pipes() {
    let daemon = Daemon::trusting(&server("other", &[]));
    let crash = json!({"grandchild": "plain", "stderr": "out of cheese", "exit": 3});

    let results = daemon.model_calls(&[
        ("write", crash),
        ("echo", json!({})),
        ("/mcp__other__echo", json!({})),
    ]);

    for expected in ["`s`", "outcome is unknown", "status 3", "out of cheese"] {
        assert_holds(&results[0], expected);
    }
    assert_eq!(results[1..], ["{}", "{}"]);
    assert_eq!(daemon.received("tools/call").len(), 3);
    until("the grandchild is gone", || !is_running(&daemon.received("grandchild")[0]["pid"]));
}

#[test]
fn a_server_that_cannot_start_shows_why_spoils_nothing_and_is_tried_until_it_can() {
    let daemon = Daemon::trusting(&(server("broken", &["crash"]) + "env.TOKEN = 'hunter2'"));
    daemon.model.script([say("hi")]);

    let error = daemon.server_in("broken", "backoff")["error"].clone();

    assert_eq!(error, "exited with status 1; its last output:\ncannot log in with ***");
    assert_eq!(daemon.chat(json!({})).ok().header("x-toolmux-unavailable"), Some("broken"));
    assert_eq!(daemon.model.offered().len(), 4);
    daemon.write("mended", "");
    assert_eq!(daemon.server_in("broken", "ready")["error"], Value::Null);
    assert!(!daemon.log().contains("hunter2"));
}

#[test]
fn a_long_stack_does_not_push_the_error_out_of_a_servers_last_words() {
    let output = format!("Error: no such table{}", "\n    at step (db.js:1:1)".repeat(30));

    let reply = Daemon::trusting("").call("act", json!({"stderr": output, "exit": 1}));

    assert_holds(reply.body, "its last output:\\nError: no such table");
}

#[test]
fn what_is_missing_is_named() {
    let home = Home::new(
        r#"[mcp_servers]
        command = { command = "no-such-program" }
        folder = { command = "sh", cwd = "~/nowhere" }
        node = { command = "~/via-env" }
        interpreter = { command = "~/direct" }
        variable = { command = "sh", env = { TOKEN = "$UNSET_TOKEN" } }
        entry = { args = ["x"] }
        shape = { command = "sh", args = "--token hunter2" }"#,
    );
    for (name, text) in
        [("via-env", "#!/usr/bin/env no-such-node\n"), ("direct", "#!/no/such/python\n")]
    {
        home.write_program(name, text);
    }
    let daemon = home.serve();

    let cases = [
        (
            "command",
            "failed",
            "`no-such-program` was not found; install it, or give its full path (PATH is /usr/bin:/bin)",
        ),
        ("folder", "failed", "nowhere, is not a folder"),
        ("node", "backoff", "(PATH is /usr/bin:/bin)"),
        ("interpreter", "failed", "interpreter"),
        ("variable", "failed", "`env.TOKEN`: the variable `UNSET_TOKEN` is not set"),
        ("entry", "failed", "no `command`"),
        ("shape", "failed", "`args`: invalid type: a string, expected a sequence"),
    ];
    for (name, state, error) in cases {
        assert_holds(&daemon.server_in(name, state)["error"], error);
    }
}

#[test]
fn a_script_named_by_its_full_path_finds_the_interpreter_that_lies_beside_it() {
    let (python, args) = server_command(&[]);
    let home = Home::new("mcp_servers.s.command = '~/versions/22/bin/launcher'");
    home.write_program("versions/22/bin/launcher", "#!/usr/bin/env own-runtime\n");
    home.write_program(
        "versions/22/bin/own-runtime",
        &format!("#!/bin/sh\nexec '{python}' -IS '{}'", args[1]),
    );
    let daemon = home.serve();

    let expected = format!("/usr/bin:/bin:{}", daemon.path("versions/22/bin").display());
    assert_eq!(daemon.environment()["env"]["PATH"], expected);
}

#[test]
fn a_server_that_exits_after_a_cancellation_is_there_for_the_next_call() {
    let daemon =
        Daemon::with(&format!("features.auto_approve_tools = true{}", server("s", &["quits"])));
    daemon.model.script([calls(&[("write", json!({"wait_for": "never"}))])]);
    let client = daemon.open_chat(json!({}));
    daemon.await_calls(1);

    drop(client);

    until("it is started again", || daemon.received("start").len() == 2);
    daemon.call("echo", json!({})).ok();
    let sent = Value::from(daemon.received("tools/call"));
    assert_eq!(pluck(&sent, "/params/name"), ["write", "echo"]);
    assert!(pluck(&sent, "/id").iter().all(|id| id.as_u64().is_some_and(|id| id < 100)));
}

#[test]
fn the_old_tools_are_offered_while_a_new_list_is_awaited() {
    let daemon = Daemon::with(&server("s", &["list=held"]));
    daemon.server_in("s", "ready");
    daemon.write("hold", "");
    daemon.call("act", json!({"define": {"name": "new"}, "announce": 5})).ok();
    until("it is asked again", || daemon.received("tools/list").len() == 2);
    daemon.model.script([say("hi")]);

    daemon.chat(json!({})).ok();

    assert_eq!(daemon.model.offered().len(), 4);
    std::fs::remove_file(daemon.path("hold")).unwrap();
    until("the new tool is listed", || daemon.tool_names().len() == 5);
}

#[test]
fn a_slow_start_has_its_own_deadline_and_holds_up_no_chat_for_long() {
    let slow = server("slow", &["gate=downloaded"]) + "timeout_secs = 1\n";
    let daemon =
        Daemon::trusting(&(slow + &server("stuck", &["gate=never"]) + "start_timeout_secs = 1\n"));
    daemon.model.script([say("hi")]);

    assert_eq!(daemon.chat(json!({})).ok().header("x-toolmux-unavailable"), Some("slow,stuck"));

    assert_holds(&daemon.server("stuck")["error"], "start_timeout_secs");
    daemon.write("downloaded", "");
    assert_eq!(daemon.server_in("slow", "ready")["restarts"], 0);
}

#[test]
fn a_timed_out_call_is_cancelled_and_a_server_that_still_answers_is_kept() {
    let daemon = Daemon::with(&(server("s", &["no-ping"]) + "timeout_secs = 1"));

    assert_holds(
        daemon.call("write", json!({"wait_for": "never"})).error(504, "tool_timeout"),
        "outcome is unknown",
    );

    until("it has been checked on", || daemon.received("tools/list").len() == 2);
    assert_eq!(daemon.received("notifications/cancelled").len(), 1);
    daemon.call("write", json!({"wait_for": "never"})).error(504, "tool_timeout");
    assert_eq!(daemon.received("start").len(), 1);
}

#[test]
fn a_server_that_goes_deaf_after_a_cancellation_is_replaced() {
    let daemon = Daemon::with(&(server("s", &["deaf"]) + "timeout_secs = 1"));
    let old = daemon.server_in("s", "ready")["pid"].clone();

    daemon.call("write", json!({"wait_for": "never"})).error(504, "tool_timeout");

    until("it is restarted", || daemon.server("s")["restarts"] == 1);
    assert_eq!(daemon.tool_names().len(), 4);
    daemon.call("echo", json!({})).ok();
    until("the old one is gone", || !is_running(&old));
}

#[test]
fn a_call_that_reached_the_server_below_a_killed_wrapper_is_still_answered() {
    let (python, args) = server_command(&[]);
    let wrapped =
        json!([&["-c".into(), "\"$@\"; true".into(), "sh".into(), python][..], &args[..]].concat());
    let daemon = Daemon::with(&format!("mcp_servers.s = {{ command = 'sh', args = {wrapped} }}"));
    let wrapper = daemon.server_in("s", "ready")["pid"].clone();

    scope(|threads| {
        let call = threads.spawn(|| daemon.call("write", json!({"wait_for": "go"})));
        daemon.await_calls(1);
        signal(&wrapper, Signal::KILL);
        until("the next one has started", || daemon.received("start").len() == 2);
        daemon.write("go", "");
        call.join().unwrap().ok();
    });
}

#[test]
fn a_server_that_is_replaced_in_a_cancelled_call_gets_to_finish_it() {
    let daemon =
        Daemon::with(&format!("features.auto_approve_tools = true{}", server("s", &["deaf"])));
    let old = daemon.server_in("s", "ready")["pid"].clone();
    daemon.model.script([calls(&[("write", json!({"wait_for": "go"}))])]);
    let client = daemon.open_chat(json!({}));
    daemon.await_calls(1);

    drop(client);
    until("it is replaced", || daemon.server("s")["restarts"] == 1);
    daemon.call("echo", json!({})).ok();

    assert!(is_running(&old));
    daemon.write("go", "");
    until("the old one has finished", || daemon.received("finished").len() == 2);
}

#[test]
fn a_server_outlives_the_threads_that_worked_while_it_started() {
    let daemon = Daemon::trusting("");
    let pid = daemon.server_in("s", "ready")["pid"].clone();
    let threads = || std::fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap().count();
    daemon.call("read", json!({"path": "/a/look/at/the/file/system"})).ok();
    let busy = threads();

    until("an idle thread has ended", || threads() < busy);

    daemon.call("echo", json!({})).ok();
    assert_eq!(daemon.server("s")["pid"], pid);
}

#[test]
fn a_relative_command_starts_from_cwd_and_a_relative_cwd_from_the_files_folder() {
    let (python, args) = server_command(&[]);
    for cwd in ["~/work", "../../work"] {
        let home = Home::new(&format!(
            "mcp_servers.s = {{ command = './go', args = ['~/x'], cwd = '{cwd}' }}"
        ));
        home.write_program(
            "work/go",
            &format!("#!/bin/sh\nexec '{python}' -IS '{}' \"$@\"", args[1]),
        );
        let daemon = home.serve();

        let seen = daemon.environment();

        assert_eq!(
            (&seen["cwd"], &seen["args"]),
            (&json!(daemon.path("work")), &json!([daemon.path("x")]))
        );
    }
}
