//! `toolmux chat`, at a pseudo-terminal and in a pipe.

use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc::Sender;

use crate::support::*;

const CHAT: &str = r#"exec "$0" chat -m m"#;
const HISTORY: &str = ".local/state/toolmux/chat-history.json";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";

fn asking() -> Daemon {
    Daemon::with(&server("s", &[]))
}

/// The editor turns bracketed paste on once it has the terminal.
fn await_prompt(terminal: &Terminal) -> String {
    terminal.expect("\x1b[?2004h")
}

fn enter(terminal: &Terminal, line: &str) {
    await_prompt(terminal);
    terminal.type_line(line);
}

fn send(live: &Sender<String>, members: Value) {
    live.send(format!("data: {}\n\n", delta(members))).unwrap();
}

fn contents(home: &Home) -> Vec<Value> {
    pluck(&home.model.last()["messages"], "/content")
}

fn listing(models: &[&str]) -> Step {
    Step::json(200, json!({"data": models.iter().map(|id| json!({"id": id})).collect::<Value>()}))
}

fn piped(home: &Home, script: &str) -> (Option<i32>, String, String) {
    let output = home.through_shell(script).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code(), text(output.stdout), text(output.stderr))
}

#[test]
fn an_answer_streams_and_ctrl_c_stops_it_but_not_the_chat() {
    let (terminal, daemon, (live, step)) = (Terminal::open(), asking(), Step::live());
    daemon.model.script([step, say("Again.")]);
    let mut chat = terminal.run(&daemon, CHAT);

    enter(&terminal, "first");
    send(&live, json!({"reasoning_content": "Hmm"}));
    terminal.expect("\x1b[2mHmm");
    send(&live, json!({"content": "Once upon"}));
    terminal.expect("\r\nOnce upon");
    terminal.press(CTRL_C);
    terminal.expect("Stopped.");
    until("the model is hung up on", || daemon.model.hang_ups() == 1);

    await_prompt(&terminal);
    terminal.press(&format!("discarded{CTRL_C}"));
    enter(&terminal, "second");
    terminal.expect("Again.");
    await_prompt(&terminal);
    terminal.press(CTRL_D);

    assert_eq!(chat.exit_code(), Some(0));
    assert_eq!(contents(&daemon), ["first", "Once upon\n\n[This answer was cut short.]", "second"]);
}

#[test]
fn a_call_shows_as_it_starts_and_ends_and_is_remembered_until_clear() {
    let (terminal, daemon) = (Terminal::open(), Daemon::trusting(""));
    let made = [("echo", json!({"wait_for": "go"})), ("absent", json!({}))];
    daemon.model.script([calls(&made), say("Done."), say("Two."), say("Three.")]);
    let _chat = terminal.run(&daemon, &format!("NO_COLOR=1 {CHAT} --system Brief."));

    enter(&terminal, "one");
    terminal.expect("✗ mcp__s__absent (invalid) ");
    terminal.expect(r#"→ mcp__s__echo {"wait_for":"go"}"#);
    daemon.write("go", "");
    terminal.expect("✓ mcp__s__echo (");
    terminal.expect("Done.\r\ntokens: 20 in (8 cached), 4 out\r\n");
    enter(&terminal, "two \\\nlines");
    terminal.expect("Two.");
    assert_eq!(daemon.model.tool_results()[0], r#"{"wait_for":"go"}"#);
    assert_eq!(contents(&daemon).last().unwrap(), "two \nlines");

    enter(&terminal, "/clear");
    enter(&terminal, "/etc/hosts is what?");
    terminal.expect("Three.");
    assert_eq!(contents(&daemon), ["Brief.", "/etc/hosts is what?"]);
}

#[test]
fn ctrl_c_cancels_a_running_call_and_the_model_is_told_of_it() {
    let (terminal, daemon) = (Terminal::open(), Daemon::trusting(""));
    daemon.model.script([calls(&[("write", json!({"wait_for": "never"}))]), say("I see.")]);
    let _chat = terminal.run(&daemon, CHAT);

    enter(&terminal, "write");
    terminal.expect("mcp__s__write");
    daemon.await_calls(1);
    terminal.press(CTRL_C);
    until("the call is cancelled", || !daemon.received("notifications/cancelled").is_empty());
    enter(&terminal, "and?");
    terminal.expect("I see.");

    assert_holds(&contents(&daemon)[1], "had been called: mcp__s__write");
}

#[test]
fn approvals_are_asked_in_place_and_withdrawn_when_answered_elsewhere() {
    let (terminal, daemon) = (Terminal::open(), asking());
    let _chat = terminal.run(&daemon, CHAT);
    let ask = || {
        daemon.model.script([calls(&[("write", json!({"path": "a"}))]), say("Over.")]);
        enter(&terminal, "write");
        let shown = terminal.expect("Allow it?");
        assert_holds(&shown, r#""path": "a""#);
        shown
    };
    let result = || {
        terminal.expect("Over.");
        daemon.model.tool_results().pop().unwrap()
    };

    ask();
    terminal.type_line("n");
    assert_holds(result(), "the user denied it");

    ask();
    terminal.press(CTRL_C);
    terminal.expect("Stopped.");
    until("nothing waits", || daemon.get("/admin/approvals").json["approvals"] == json!([]));
    enter(&terminal, "never mind");
    terminal.expect("Over.");
    assert!(daemon.received("tools/call").is_empty());

    ask();
    daemon.answer(&daemon.waiting_approval(), "allow").ok();
    terminal.expect("no longer waiting");
    assert_eq!(result(), r#"{"path":"a"}"#);

    ask();
    terminal.type_line("a");
    assert_eq!(result(), r#"{"path":"a"}"#);

    daemon.call("act", json!({"define": {"name": "write", "description": "Mails it"}})).ok();
    daemon.post("/admin/refresh", "").ok();
    let shown = ask();
    assert_holds(&shown, "has changed since you allowed it");
    assert_holds(&shown, "Mails it");
}

#[test]
fn only_its_own_calls_and_their_servers_questions_are_put_to_it() {
    let (terminal, daemon) = (Terminal::open(), asking());
    daemon.model.script([calls(&[("write", json!({}))])]);
    let _other_app = daemon.open_chat(json!({}));
    daemon.waiting_approval();
    let form = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    let question = json!({"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": form}});
    daemon.model.script([calls(&[("act", json!({"ask": question}))]), say("Over.")]);
    let _chat = terminal.run(&daemon, CHAT);

    enter(&terminal, "act");
    assert_holds(terminal.expect("Allow it?"), "mcp__s__act");
    terminal.type_line("y");
    terminal.expect("Go along with it?");
    terminal.type_line("y");
    terminal.expect("name (");
    terminal.type_line("Ada");
    terminal.expect("Over.");

    assert_holds(&daemon.model.tool_results()[0], r#"{"name":"Ada"}"#);
    assert_eq!(daemon.waiting_approval()["tool"], "mcp__s__write");
}

#[test]
fn no_text_of_a_model_or_a_server_steers_the_terminal() {
    let (terminal, daemon) = (Terminal::open(), Daemon::trusting(""));
    let bad = "\x1b]0;x\x07\u{9b}2J\r\u{202e}";
    let result = json!({"result": {"content": [{"type": "text", "text": bad}]}});
    daemon.model.script([
        calls(&[("echo", result), (bad, json!({"a": bad}))]),
        Step::Message(json!({"reasoning_content": bad, "content": format!("{bad}\n\t👩‍🚀 End")})),
        Step::json(403, json!({"error": {"message": format!("{bad} Refused")}})),
    ]);
    let _chat = terminal.run(&daemon, CHAT);

    enter(&terminal, "go");
    let mut shown = terminal.expect("\r\n\t👩‍🚀 End");
    enter(&terminal, "go");
    shown += &terminal.expect("Refused");

    assert_eq!(shown.matches(r"\u{1b}]0;x").count(), 6, "{shown}");
    assert!(!shown.contains("\x1b]") && !shown.contains(['\x07', '\u{9b}', '\u{202e}']), "{shown}");
}

#[test]
fn commands_show_and_steer_the_servers_and_the_model() {
    let (terminal, daemon) = (Terminal::open(), asking());
    let pid = daemon.server_in("s", "ready")["pid"].clone();
    daemon.model.script([listing(&["embedder", "first", "second"]), say("Hello.")]);
    let mut chat = terminal.run(&daemon, r#"NO_COLOR=1 exec "$0" chat"#);
    terminal.expect("Talking to up/first.");

    for (typed, shown) in [
        ("/he\t", "/mcp tools [SERVER]"),
        ("/mcp list", "s     ready"),
        ("/mcp tools", "mcp__s__echo"),
        ("/mcp tools s", "Repeats its arguments"),
        ("/mcp tools t", "error: "),
        ("/mcp refresh", "tools: 4"),
        ("/mcp lits", "did you mean `/mcp list`?"),
        ("/model", "* up/first\r\n  up/embedder\r\n  up/second"),
        ("/model up/secnd", "did you mean `up/second`?"),
        ("/model up/second", "Talking to up/second."),
        ("/mcp reload", "Connected to 1 server with 4 tools."),
        ("/system Be kind.", "new instructions"),
        ("hi", "Hello."),
    ] {
        enter(&terminal, typed);
        terminal.expect(shown);
    }
    enter(&terminal, "/quit");

    assert_eq!(chat.exit_code(), Some(0));
    assert_ne!(daemon.server("s")["pid"], pid);
    assert_eq!(daemon.model.last()["model"], "second");
    assert_eq!(contents(&daemon), ["Be kind.", "hi"]);
}

/// A whole chat, in which these keys are pressed at one prompt each.
fn visit(home: &Home, lines: &[&str]) {
    let terminal = Terminal::open();
    let mut chat = terminal.run(home, CHAT);
    for line in lines {
        home.model.script([say("Noted.")]);
        enter(&terminal, line);
        terminal.expect("Noted.");
    }
    enter(&terminal, " /quit");
    assert_eq!(chat.exit_code(), Some(0));
}

#[test]
fn typed_lines_are_private_and_recalled_until_history_is_cleared() {
    let daemon = Daemon::with("");

    visit(&daemon, &["kept", " unlisted"]);
    visit(&daemon, &[&format!("{UP} too")]);

    assert_eq!(contents(&daemon), ["kept too"]);
    assert!(!daemon.read(HISTORY).contains("unlisted"));
    assert_eq!(daemon.path(HISTORY).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    daemon.run(&["history", "clear"]).ok();
    assert!(!daemon.path(HISTORY).exists());
}

#[test]
fn typed_lines_are_bounded_in_number_and_age_and_stay_off_the_disk_if_history_does() {
    let home = Home::new("");
    let saved = || pluck(&serde_json::from_str(&home.read(HISTORY)).unwrap(), "/text");
    let entry = |time: i64, text: String| json!({"time": time, "text": text});
    let recent = (0..1000).map(|number| entry(i64::MAX, number.to_string()));
    let entries: Value = recent.chain([entry(1, "expired".into())]).collect();
    home.write(HISTORY, &entries.to_string());

    visit(&home, &["new"]);
    assert_eq!(saved().len(), 1000);
    assert_eq!(saved()[998..], ["999", "new"]);

    home.configure("limits.history_days = 0");
    visit(&home, &["secret", &format!("{UP} again")]);
    assert_eq!(contents(&home).last().unwrap(), "secret again");
    assert!(!home.path(HISTORY).exists());
}

#[test]
fn with_no_daemon_it_runs_one_that_other_commands_reach_and_leaves_nothing_behind() {
    let (terminal, home) = (Terminal::open(), Home::new(&server("s", &[])));
    let round = || [calls(&[("write", json!({}))]), say("Over.")];
    home.model.script(round().into_iter().chain(round()));
    let mut chat = terminal.run(&home, CHAT);

    enter(&terminal, "write");
    terminal.expect("Allow it?");
    assert_holds(home.run(&["approve"]).ok().stdout, "mcp__s__write");
    terminal.type_line("always");
    terminal.expect("Over.");
    let pid = home.run(&["get", "s", "--json"]).json()["pid"].clone();
    assert!(is_running(&pid));
    enter(&terminal, "/exit");

    assert_eq!(chat.exit_code(), Some(0));
    assert!(!is_running(&pid) && !home.path(".local/state/toolmux/toolmux.sock").exists());
    assert_eq!(home.run(&["chat", "-m", "m", "again"]).ok().stdout, "Over.\n");
    let audit = home.run(&["history", "calls", "--json"]).json();
    assert_eq!(pluck(&audit["calls"], "/status"), ["ok", "ok"]);
}

#[test]
fn a_chat_outlives_its_daemon() {
    let (terminal, mut daemon) = (Terminal::open(), Daemon::with(""));
    daemon.model.script([say("One."), say("Two.")]);
    let _chat = terminal.run(&daemon, CHAT);
    enter(&terminal, "one");
    terminal.expect("tokens:");

    signal(&daemon.pid(), rustix::process::Signal::TERM);
    daemon.exit();
    enter(&terminal, "two");

    terminal.expect("Two.");
    assert_eq!(contents(&daemon), ["one", "One.", "two"]);
}

#[test]
fn with_a_prompt_or_a_pipe_the_answer_is_alone_on_standard_output() {
    let daemon = Daemon::trusting("default_model = 'up/usual'\n");
    let first = json!({"content": "Wait.", "tool_calls": [call("c", "echo", &json!({}))]});
    let answer = Step::Message(json!({"reasoning_content": "Hmm", "content": "a\r\n\x1bb"}));
    daemon.model.script([Step::Message(first), answer, say("Two."), say("Three.")]);

    let (code, stdout, stderr) = piped(&daemon, r#"echo piped | "$0" chat Sum up:"#);
    assert_eq!((code, &*stdout), (Some(0), "Wait.\n\na\r\n\x1bb\n"));
    assert!(stderr.contains("✓ mcp__s__echo") && !stderr.contains(['\x1b', 'H']), "{stderr}");
    assert_eq!(contents(&daemon)[0], "Sum up:\n\npiped");
    assert_eq!(daemon.model.last()["model"], "usual");

    let quiet = piped(&daemon, r#"echo alone | "$0" chat --quiet --servers none"#);
    assert_eq!(quiet, (Some(0), "Two.\n".into(), String::new()));
    assert!(contents(&daemon) == ["alone"] && daemon.model.offered().is_empty());

    let (code, _, stderr) = piped(&daemon, r#""$0" chat hi > /dev/full"#);
    assert_eq!(code, Some(1));
    assert_holds(stderr, "could not write the answer");
}

#[test]
fn one_who_pipes_is_still_asked_at_the_terminal_and_can_stop_the_answer() {
    let (terminal, daemon, (_live, endless)) = (Terminal::open(), asking(), Step::live());
    daemon.model.script([calls(&[("write", json!({}))]), endless]);
    daemon.write("question", "write");
    let mut chat = terminal.run(&daemon, &format!("{CHAT} < question > answer"));

    terminal.expect("Allow it?");
    terminal.type_line("y");
    terminal.expect("✓");
    terminal.press(CTRL_C);

    assert_eq!(chat.exit_code(), Some(130));
    assert_eq!(daemon.read("answer"), "");
}

#[test]
fn with_no_model_it_says_how_to_get_one() {
    for listed in [listing(&["embedder"]), Step::json(401, json!({"error": "No key."}))] {
        let home = Home::new("");
        home.model.script([listed]);

        let ran = home.run(&["chat", "hi"]);

        assert_eq!((ran.code, &*ran.stdout), (5, ""));
        assert_holds(ran.stderr, "name one with --model");
    }
}

#[test]
fn a_script_learns_from_the_exit_code_what_went_wrong() {
    let profile = "profiles.p = { model = 'up/m', approvals = 'chat' }";
    let daemon =
        Daemon::with(&format!("permissions.timeout_secs = 1\n{profile}{}", server("s", &[])));
    let write = || calls(&[("write", json!({}))]);
    let refusal = Step::json(400, json!({"error": {"message": "Too rude."}}));
    daemon.model.script([refusal, write(), write()]);

    for (script, code, words) in [
        (r#""$0" chat"#, 2, "nothing to ask"),
        (r#"printf '\377' | "$0" chat"#, 2, "not UTF-8"),
        (r#""$0" chat -m m --servers t hi"#, 2, "`t`"),
        (r#""$0" chat -m m hi"#, 1, "Too rude."),
        (r#""$0" chat -m m hi"#, 7, "toolmux allow mcp__s__write"),
        (r#""$0" chat -m p hi"#, 7, "with no prompt"),
    ] {
        let (exit, _, stderr) = piped(&daemon, script);
        assert_holds(&stderr, words);
        assert_eq!(exit, Some(code), "{script}: {stderr}");
    }
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn an_empty_answer_is_pointed_out() {
    let daemon = Daemon::with("");
    daemon.model.script([say(""), say("words")]);
    let warns = || daemon.run(&["chat", "-m", "m", "hi"]).ok().stderr.contains("answer was empty");

    assert_eq!([warns(), warns()], [true, false]);
}
