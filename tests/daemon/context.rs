//! Many tools, large results and small contexts, as the model sees them.

use std::sync::{Arc, Mutex};

use axum::routing::{get, post};
use axum::{Json, Router};

use crate::support::*;

const OWN_TOOLS: [&str; 3] = ["toolmux_search_tools", "toolmux_call_tool", "toolmux_read_result"];

fn tools(count: usize) -> Vec<Value> {
    let tool = |at| {
        let schema = json!({"type": "object", "properties": {"file": {"type": "string"}, "n": {"type": "integer"}}, "required": ["n"]});
        let about = if at == 7 {
            "Forecasts the weather".into()
        } else {
            format!("Does chore {at}. {}", "More words. ".repeat(20))
        };
        json!({"name": format!("t{at}"), "description": about, "inputSchema": schema})
    };
    (0..count).map(tool).collect()
}

/// About a megabyte of JSON.
fn rows(row: impl Fn(usize) -> Value) -> String {
    json!({"rows": (0..12_000).map(row).collect::<Value>()}).to_string()
}

fn with_large_file(config: &str, count: usize) -> Daemon {
    let home = Home::listing(config, &tools(count));
    home.write(
        "large",
        &rows(|id| json!({"id": id, "name": format!("row {id}"), "note": "x".repeat(50)})),
    );
    home.serve()
}

fn read_large() -> Step {
    calls(&[("t0", json!({"n": 1, "file": "large"}))])
}

fn id_in(result: &str) -> &str {
    result.rsplit_once("id \"").unwrap().1.split('"').next().unwrap()
}

#[test]
fn a_large_catalog_becomes_an_index_and_every_tool_is_still_reached() {
    let daemon = Home::listing(
        "permissions.rules = [{ tool = 'mcp__s__t9', decision = 'deny' }]",
        &tools(200),
    )
    .serve();

    let results = daemon.model_calls(&[
        ("/toolmux_search_tools", json!({"query": "weather forecast"})),
        ("/toolmux_call_tool", json!({"name": "t7", "arguments": {"n": 1}})),
        ("t150", json!({"n": "2"})),
        ("t151", json!({})),
        ("/toolmux_call_tool", json!({"name": "mcp__s__t9", "arguments": {"n": 3}})),
    ]);

    assert_eq!(daemon.model.offered(), OWN_TOOLS);
    assert!(
        results[0].starts_with("mcp__s__t7: Forecasts")
            && results[0].contains(r#""required":["n"]"#)
    );
    assert_eq!(results[1..3], [r#"{"n": 1}"#, r#"{"n": 2}"#]);
    assert_holds(&results[3], "`n` is missing");
    assert_holds(&results[3], r#""required":["n"]"#);
    assert_holds(&results[4], "rules deny it");
    assert_eq!(daemon.audit("/tool"), ["t7", "t150", "t9"]);

    daemon.post("/admin/servers/s/restart", "").ok();
    daemon.model.script([say("Hi.")]);
    daemon.chat(json!({})).ok();
    let sent = |at| daemon.model.request(at)["tools"].to_string();
    assert!(sent(0) == sent(1) && sent(0) == sent(2));
    assert!(sent(0).len() * 20 < json!(tools(200)).to_string().len());
}

#[test]
fn a_wrapped_call_is_asked_about_as_the_tool_that_it_is() {
    let daemon = Daemon::with(&format!("features.tool_search = 'always'\n{}", server("s", &[])));
    daemon.model.script([
        calls(&[("/toolmux_call_tool", json!({"name": "write", "arguments": {"path": "a"}}))]),
        say("Done."),
    ]);
    let _chat = daemon.open_chat(json!({}));
    let approval = daemon.waiting_approval();
    assert_eq!(
        (&approval["tool"], &approval["arguments"]),
        (&json!("mcp__s__write"), &json!({"path": "a"}))
    );
}

#[test]
fn a_forced_tool_is_offered_beside_the_index() {
    let daemon = Home::listing("", &tools(200)).serve();
    daemon.model.script([say("Hi.")]);
    daemon
        .chat(json!({"tool_choice": {"type": "function", "function": {"name": "mcp__s__t42"}}}))
        .ok();
    assert_eq!(daemon.model.offered()[3], "mcp__s__t42");
}

#[test]
fn a_cut_result_is_read_on_a_later_turn_after_a_restart_and_by_no_other_key() {
    let (daemon, mut chat) = (with_large_file("", 2), Chat::new());
    chat.turn(&daemon, "Read it.", [read_large(), say("It is long.")]);
    let cut = daemon.model.tool_results().remove(0);
    assert!(cut.len() <= 100_000 && daemon.model.offered().contains(&json!(OWN_TOOLS[2])));
    let pick =
        || calls(&[("/toolmux_read_result", json!({"id": id_in(&cut), "path": "rows[-1].name"}))]);

    let daemon = daemon.stop_and(|_| {});
    chat.turn(&daemon, "And the last?", [pick(), say("There.")]);
    assert_holds(&daemon.model.tool_results()[1], "row 11999");

    let mut other = Chat::with_key(&daemon.add_key(&["other"]));

    other.turn(&daemon, "Mine?", [pick(), say("No.")]);
    assert_holds(&daemon.model.tool_results()[0], "no result with that `id`");
}

#[test]
fn in_a_known_context_older_results_give_way_and_can_be_read_again() {
    let (daemon, mut chat) =
        (with_large_file("upstreams.up.context_tokens = 4096", 140), Chat::new());
    chat.turn(
        &daemon,
        "Read it.",
        [read_large(), read_large(), read_large(), read_large(), say("Done.")],
    );

    let results = daemon.model.tool_results();
    assert!(results[0].starts_with("[Left out") && results[3].starts_with(r#"{"rows":"#));
    assert!(daemon.model.requests().iter().all(|request| request.body.len() < 3 * 4096));
    let again = calls(&[(
        "/toolmux_read_result",
        json!({"id": id_in(&results[0]), "search": "row 11000"}),
    )]);
    chat.turn(&daemon, "Find one.", [again, say("Found.")]);
    assert_holds(daemon.model.tool_results().last().unwrap(), r#""id":11000"#);
}

#[test]
fn in_a_crowded_context_the_newest_result_still_shows_its_start() {
    let daemon = with_large_file("upstreams.up.context_tokens = 4096", 2);
    Chat::new().turn(&daemon, &"word ".repeat(2200), [read_large(), say("Done.")]);
    assert!(daemon.model.tool_results()[0].starts_with(r#"{"rows":"#));
}

#[test]
fn a_prompt_that_cannot_fit_is_an_error_and_is_not_sent() {
    let daemon = Daemon::with("upstreams.up.context_tokens = 2048");
    let refusal =
        daemon.chat(json!({"messages": [{"role": "user", "content": "word ".repeat(3000)}]}));
    assert_holds(refusal.error(400, "context_length_exceeded"), "2048");
    assert!(daemon.model.requests().is_empty());
}

#[test]
fn a_round_that_is_refused_as_too_long_is_sent_shorter_and_no_tool_runs_again() {
    let daemon = with_large_file("", 2);
    let refusal = |message: &str| Step::json(400, json!({"error": {"message": message}}));
    let stated = || refusal("This model's maximum context length is 16000 tokens.");
    daemon.model.script([
        read_large(),
        refusal("The prompt exceeds the context window."),
        stated(),
        say("Done."),
        stated(),
    ]);

    assert_eq!(daemon.chat(json!({})).ok().text(), "Done.");

    let sizes: Vec<_> = daemon.model.requests().iter().map(|request| request.body.len()).collect();
    assert!(sizes[1] > sizes[2] && sizes[2] > sizes[3] && sizes[3] < 3 * 16_000, "{sizes:?}");
    assert_eq!(daemon.received("tools/call").len(), 1);
    assert_holds(daemon.chat(json!({})).error(400, "upstream_error"), "16000");
}

#[test]
fn ollama_on_any_port_is_recognised_and_asked_for_its_context() {
    let (prompts, is_loaded) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(false)));
    let (seen, loading) = (prompts.clone(), is_loaded.clone());
    let chat = async move |body: String| {
        seen.lock().unwrap().push(body.len());
        let content = if body.len() > 3 * 4096 { "Nonsense." } else { "Sense." };
        Json(
            json!({"system_fingerprint": "fp_ollama", "choices": [{"message": {"content": content}}]}),
        )
    };
    let running = async move || {
        let loaded =
            is_loaded.lock().unwrap().then(|| json!({"name": "m:latest", "context_length": 4096}));
        Json(json!({"models": Vec::from_iter(loaded)}))
    };
    let load = async move || *loading.lock().unwrap() = true;
    let ollama = serve_http(|_| {
        Router::new()
            .route("/v1/chat/completions", post(chat))
            .route("/api/ps", get(running))
            .route("/api/generate", post(load))
    });
    let daemon =
        Home::listing(&format!("upstreams.o.base_url = '{ollama}/v1'"), &tools(60)).serve();

    (0..2).for_each(|_| assert_eq!(daemon.chat(json!({"model": "o/m"})).ok().text(), "Sense."));
    assert_eq!(prompts.lock().unwrap().len(), 3);
}

#[test]
fn a_script_joins_two_large_results_and_the_model_reads_only_the_answer() {
    let daemon = with_large_file("features.code_mode = true", 2);
    daemon.write(
        "orders",
        &rows(|id| json!({"row": 11_999 - id, "total": id % 9001, "note": "y".repeat(50)})),
    );
    let code = "const [a, b] = await Promise.all(['large', 'orders'].map(file => tools.s.t0({n: 1, file})));
        const top = b.rows.find(order => order.total === 9000);
        return a.rows.find(row => row.id === top.row).name;";

    let results = daemon.model_calls(&[("/toolmux_run_script", json!({"code": code}))]);

    assert_holds(&results[0], "row 2999");
    assert_holds(&daemon.model.last()["tools"][2]["function"]["description"], "t0(");
    let sent: usize = daemon.model.requests().iter().map(|request| request.body.len()).sum();
    assert!(sent * 50 < daemon.read("large").len() + daemon.read("orders").len());
    assert_eq!(daemon.audit("/status"), ["ok", "ok"]);
}

#[test]
fn each_call_of_a_script_passes_the_door() {
    let rules = "permissions.rules = [{ tool = 'mcp__s__act', decision = 'deny' }]";
    let daemon = Daemon::with(&format!("features.code_mode = true\n{rules}\n{}", server("s", &[])));
    let code = "const denied = await tools.s.act({}).catch(() => 'refused'); return [denied, await tools.s.write({path: 'a'})]";
    let script = || [calls(&[("/toolmux_run_script", json!({"code": code}))]), say("Done.")];
    daemon.model.script(script());

    std::thread::scope(|scope| {
        let chat = scope.spawn(|| daemon.chat(json!({})).ok());
        let approval = daemon.waiting_approval();
        assert!(approval["tool"] == "mcp__s__write" && daemon.received("tools/call").is_empty());
        daemon.answer(&approval, "allow");
        assert_eq!(
            pluck(&chat.join().unwrap().json["toolmux"]["calls"], "/status"),
            ["invalid", "ok", "ok"]
        );
    });
    assert_holds(&daemon.model.tool_results()[0], r#"["refused",{"path":"a"}]"#);

    Chat::with_key(&daemon.add_key(&["web", "--approvals", "chat"])).turn(&daemon, "Go.", script());
    assert_holds(&daemon.model.tool_results()[0], "Call it directly");
    assert_eq!(daemon.received("tools/call").len(), 1);
}

#[test]
fn other_requests_go_on_beside_an_endless_script_and_a_hang_up_kills_it() {
    let daemon = Daemon::trusting("features.code_mode = true");
    daemon.model.script([
        calls(&[(
            "/toolmux_run_script",
            json!({"code": "await tools.s.echo({}); for (;;) Array(2 ** 32 - 1).sort()"}),
        )]),
        say("Beside."),
    ]);
    let endless = daemon.open_chat(json!({}));
    daemon.await_calls(1);
    assert_eq!(daemon.chat(json!({"user": "other"})).ok().text(), "Beside.");
    let children = daemon.read(&format!("/proc/{0}/task/{0}/children", daemon.pid()));
    let script = children
        .split_whitespace()
        .find(|pid| daemon.read(&format!("/proc/{pid}/cmdline")).contains("__script"));
    let script: Value = script.unwrap().parse().unwrap();
    drop(endless);
    until("the script has ended", || !is_running(&script));
}
