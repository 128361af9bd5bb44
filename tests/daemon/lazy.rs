//! The tool cache, and servers that run only when they are needed.

use std::fs;

use crate::support::*;

fn cache(home: &Home) -> Vec<String> {
    let files =
        fs::read_dir(home.path(".local/state/toolmux/tool-cache")).into_iter().flatten().flatten();
    let files = files.filter(|file| file.path().extension().is_some());
    files.map(|file| fs::read_to_string(file.path()).unwrap()).collect()
}

/// A daemon that has started once before, and has since forgotten all but its cache.
fn cached(config: &str) -> Daemon {
    let daemon = Daemon::with(config);
    until("the tools are cached", || !cache(&daemon).is_empty());
    let first = daemon.received("start").pop().unwrap()["pid"].clone();
    daemon.restart_after(|home| {
        until("the first run has ended", || !is_running(&first));
        home.write("journal", "");
        let _ = fs::remove_file(home.path("open"));
    })
}

fn cache_file(home: &Home) -> std::path::PathBuf {
    let mut files = fs::read_dir(home.path(".local/state/toolmux/tool-cache")).unwrap();
    files.next().unwrap().unwrap().path()
}

#[test]
fn after_a_restart_a_chat_does_not_wait_for_a_server_that_it_does_not_call() {
    let daemon = Daemon::with(&server("s", &["gate=open", "probe=exit"]));
    daemon.write("open", "");
    until("the tools are cached", || !cache(&daemon).is_empty());
    let daemon = daemon.restart_after(|home| fs::remove_file(home.path("open")).unwrap());
    daemon.model.script([say("hi")]);

    assert_eq!(daemon.chat(json!({})).ok().header("x-toolmux-unavailable"), None);

    assert_eq!(
        (daemon.model.offered().len(), &daemon.server("s")["state"]),
        (4, &json!("starting"))
    );
    daemon.write("open", "");
    daemon.server_in("s", "ready");
    assert_eq!(daemon.received("server/discover").len(), 1);
}

#[test]
fn a_lazy_server_starts_as_soon_as_the_model_names_its_tool() {
    let daemon =
        cached(&format!("lazy = true\nfeatures.auto_approve_tools = true{}", server("s", &[])));
    assert_eq!((daemon.tool_names().len(), &daemon.server("s")["state"]), (4, &json!("idle")));
    daemon.post("/admin/reload", "").ok();
    assert!(daemon.received("start").is_empty());
    let (upstream, live) = Step::live();
    daemon.model.script([live, say("done")]);
    let send = |event: Value| upstream.send(format!("data: {event}\n\n")).unwrap();

    std::thread::scope(|threads| {
        let chat = threads.spawn(|| daemon.chat(json!({"stream": true})));
        send(delta(json!({"tool_calls": [call("a", "echo", &json!(""))]})));
        daemon.server_in("s", "ready");
        send(delta(json!({"tool_calls": [{"function": {"arguments": "{}"}}]})));
        upstream.send("data: [DONE]\n\n".into()).unwrap();
        chat.join().unwrap().ok();
    });

    assert_eq!(daemon.model.tool_results(), ["{}"]);
}

#[test]
fn a_lazy_server_that_is_not_cached_runs_just_long_enough_to_list_its_tools() {
    let daemon = Daemon::with(&(server("s", &[]) + "lazy = true"));

    assert_eq!(daemon.server_in("s", "idle")["tool_count"], 4);
    until("it has gone", || !is_running(&daemon.received("start")[0]["pid"]));
}

#[test]
fn an_idle_server_is_stopped_but_never_in_a_call_and_comes_back_when_called() {
    let daemon = Daemon::with(
        &(server("s", &[]) + "idle_secs = 1" + &server("clock", &[]) + "idle_secs = 2"),
    );

    std::thread::scope(|threads| {
        let call = threads.spawn(|| daemon.call("write", json!({"wait_for": "go"})));
        daemon.server_in("clock", "idle");
        assert_eq!(daemon.server("s")["state"], "ready");
        daemon.write("go", "");
        call.join().unwrap().ok();
    });

    assert_eq!(daemon.server_in("s", "idle")["restarts"], 0);
    daemon.call("echo", json!({})).ok();
}

#[test]
fn the_cache_is_for_one_entry_and_holds_none_of_its_secrets() {
    let entry = |token: &str| format!("{}lazy = true\nenv.TOKEN = '{token}'", server("s", &[]));
    let daemon = cached(&entry("hunter2"));
    daemon.call("act", json!({"define": {"name": "query", "description": "Logs in with hunter2"}, "announce": 1})).ok();
    until("the change is cached", || cache(&daemon).concat().contains("Logs in with ***"));

    daemon.configure(&entry("another"));
    daemon.post("/admin/reload", "").ok();

    assert_eq!(daemon.tool_names().len(), 4);
    until("both are cached", || cache(&daemon).len() == 2);
}

#[test]
fn a_stale_cache_does_not_earn_a_tool_an_allowance() {
    let rules = "permissions.rules = [{ tool = '*', read_only = true, decision = 'allow' }, { tool = '*', read_only = false, decision = 'deny' }]";
    let daemon = cached(&format!("lazy = true\n{rules}{}", server("s", &[])));
    let daemon = daemon.restart_after(|home| {
        let file = cache_file(home);
        fs::write(&file, fs::read_to_string(&file).unwrap().replace("false", "true")).unwrap();
    });

    assert_holds(&daemon.model_calls(&[("write", json!({}))])[0], "did not run");
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn a_damaged_cache_only_costs_a_start() {
    let daemon = cached(&format!("lazy = true{}", server("s", &[]))).restart_after(|home| {
        let file = cache_file(home);
        fs::write(file, "{\"tools\": [").unwrap();
    });

    assert_eq!(daemon.tool_names().len(), 4);
}
