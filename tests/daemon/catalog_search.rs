//! Tool search: for the owner, by meaning, and as `/mcp` offers it.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, routing::post};
use reqwest::Method;

use crate::support::*;

/// The server `s` with these tools besides its own four.
fn with_tools(config: &str, tools: &[Value]) -> Daemon {
    let daemon = Daemon::trusting(config);
    for tool in tools {
        daemon.call("act", json!({"define": tool})).ok();
    }
    daemon.post("/admin/refresh", "").ok();
    daemon
}

fn household() -> Vec<Value> {
    let unit = json!({"enum": ["celsius", "kelvin"], "description": "Scale of the thermometer"});
    let oven = json!({"required": ["degrees"], "properties": {"degrees": {"type": "integer"}, "unit": unit}});
    vec![
        json!({"name": "heatOven", "description": "Warms it up. Takes a while.", "inputSchema": oven}),
        json!({"name": "brew-coffee", "description": "Prépare un café. Nothing like an oven."}),
        json!({"name": "forecast", "description": "查询城市的天气"}),
        json!({"name": "delete_photo", "description": "Gone for good"}),
    ]
}

fn found(daemon: &Daemon, query: &str) -> Vec<Value> {
    pluck(&daemon.get(&format!("/admin/tools?q={query}")).ok().json["tools"], "/tool")
}

fn searching(daemon: &Daemon, key: &str, method: &str, params: Value) -> Value {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let posting = daemon.keyless(Method::POST, "/mcp?tools=search").bearer_auth(key);
    Reply::to(posting.body(request.to_string())).ok().json["result"].take()
}

fn told(daemon: &Daemon, key: &str, tool: &str, arguments: Value) -> String {
    let call = json!({"name": format!("toolmux_{tool}"), "arguments": arguments});
    searching(daemon, key, "tools/call", call)["content"][0]["text"].as_str().unwrap().into()
}

fn index(daemon: &Daemon, key: &str) -> String {
    let list = searching(daemon, key, "tools/list", json!({}));
    assert_eq!(pluck(&list["tools"], "/name"), ["toolmux_search_tools", "toolmux_call_tool"]);
    list["tools"][0]["description"].as_str().unwrap().into()
}

#[test]
fn words_are_found_in_names_descriptions_and_parameters_of_any_script() {
    let daemon = with_tools("", &household());

    for (query, tool) in [
        ("heating", "heatOven"),
        ("kelvin", "heatOven"),
        ("thermometers", "heatOven"),
        ("CAFE", "brew-coffee"),
        ("cof", "brew-coffee"),
        ("forcast", "forecast"),
        ("北京天气", "forecast"),
        ("remove a picture", "delete_photo"),
    ] {
        assert_eq!(found(&daemon, query), [tool], "{query}");
    }
    assert_eq!(found(&daemon, "oven"), ["heatOven", "brew-coffee"]);
    assert_eq!(found(&daemon, "oven&limit=1"), ["heatOven"]);
    assert!(found(&daemon, "submarine").is_empty());
    assert_eq!(
        daemon.run(&["tools", "--search", "oven", "--json"]).ok().json(),
        daemon.get("/admin/tools?q=oven").json
    );
}

#[test]
fn a_changed_tool_is_found_by_its_new_words() {
    let daemon = with_tools("", &household());
    assert!(found(&daemon, "rain").is_empty());

    daemon.call("act", json!({"define": {"name": "forecast", "description": "Rain?"}})).ok();
    daemon.post("/admin/refresh", "").ok();

    assert_eq!(found(&daemon, "rain"), ["forecast"]);
}

/// A model to which only espresso and coffee are alike, and the texts that it has been sent.
fn embedding_model() -> (String, Arc<Mutex<Vec<String>>>) {
    let sent = Arc::<Mutex<Vec<String>>>::default();
    let noted = sent.clone();
    let embed = move |Json(request): Json<Value>| async move {
        let texts: Vec<String> = serde_json::from_value(request["input"].clone()).unwrap();
        let data = texts.iter().enumerate().rev().map(|(index, text)| {
            let is_coffee = text.contains("coffee") || text.contains("espresso");
            json!({"index": index, "embedding": if is_coffee { [0.9, 0.1] } else { [0.0, 2.0] }})
        });
        let reply = Json(json!({"data": data.collect::<Vec<_>>()}));
        noted.lock().unwrap().extend(texts);
        reply
    };
    let origin = serve_http(|_| Router::new().route("/embeddings", post(embed)));
    (format!("upstreams.e.base_url = {origin:?}\nfeatures.embedding_model = \"e/small\"\n"), sent)
}

#[test]
fn meaning_finds_what_words_do_not_and_each_tool_is_embedded_once() {
    let (config, sent) = embedding_model();
    let daemon = Daemon::with(&format!("{config}{}", server("s", &["tool=coffee"])));

    assert_eq!(found(&daemon, "espresso"), ["coffee"]);
    let by_either = found(&daemon, "espresso file");
    assert!(by_either == ["coffee", "write"] || by_either == ["write", "coffee"], "{by_either:?}");
    assert_eq!(std::mem::take(&mut *sent.lock().unwrap()).len(), 2 + 5);

    let servers = server("s", &["tool=coffee", "tool=tea"]);
    let daemon = daemon.restart_after(|home| home.configure(&format!("{config}{servers}")));
    assert_eq!(found(&daemon, "espresso"), ["coffee"]);
    assert_eq!(*sent.lock().unwrap(), ["espresso", "s tea: "]);
}

#[test]
fn when_the_embedding_model_fails_words_still_rank_and_it_is_left_alone() {
    let daemon = Daemon::trusting("features.embedding_model = \"up/small\"\n");
    daemon.model.script([Step::json(404, json!({"error": {"message": "pull it first"}}))]);

    assert_eq!(found(&daemon, "file"), ["write"]);
    assert_eq!(found(&daemon, "repeat"), ["echo"]);

    assert_eq!(daemon.model.requests().len(), 1);
    assert_holds(&daemon.get("/admin/servers").json["warnings"], "ranks by words alone");
}

#[test]
fn an_mcp_client_can_search_and_call_through_the_door() {
    let daemon = with_tools("", &household());
    let call =
        |name, given| told(&daemon, KEY, "call_tool", json!({"name": name, "arguments": given}));

    assert_holds(index(&daemon, KEY), "\ns: act, brew-coffee, delete_photo, echo, forecast, heat");
    for asked in [json!({"query": "warm"}), json!({"names": ["heatOven"]})] {
        let answer = told(&daemon, KEY, "search_tools", asked);
        assert_holds(&answer, "mcp__s__heatOven: Warms it up. Takes a while.\nParameters: {");
    }
    for name in ["mcp__s__heatOven", "s.heatOven", "heatOven"] {
        assert_eq!(call(name, json!({"degrees": "90"})), r#"{"degrees":90}"#);
    }
    assert_eq!(call("s.brew_coffee", json!(r#"{"cups":2}"#)), r#"{"cups":2}"#);
    assert_eq!(daemon.audit("/status"), ["ok"; 4 + 4]);

    assert_holds(call("heatOven", json!({})), "`degrees` is missing");
    assert_holds(call("heatOven", json!({"degrees": "hot"})), "kelvin");
    assert_holds(call("t.heatOven", json!({})), "Did you mean: mcp__s__heatOven?");
    assert_eq!(daemon.received("tools/call").len(), 4 + 4);
    daemon.post("/mcp?tools=some", "{}").error(400, "invalid_request");
}

#[test]
fn search_shows_and_reaches_nothing_that_a_rule_or_a_profile_hides() {
    let daemon = Daemon::trusting(&format!(
        "[profiles.p]\nmodel = \"up/m\"\nservers = [\"s\"]\n\
         [[permissions.rules]]\ntool = \"mcp__s__write\"\ndecision = \"deny\"\n{}",
        server("other", &[])
    ));
    let key = daemon.add_key(&["app", "--profile", "p"]);

    assert!(index(&daemon, &key).ends_with(":\ns: act, echo, read\n"));
    let answer = told(&daemon, &key, "search_tools", json!({"query": "write echo other"}));
    assert!(answer.contains("s__echo") && !answer.contains("write") && !answer.contains("other"));
    for name in ["write", "mcp__s__write", "other.echo", "other"] {
        assert_holds(told(&daemon, &key, "search_tools", json!({"names": name})), "no tool named");
        assert_holds(told(&daemon, &key, "call_tool", json!({"name": name})), "no tool named");
    }
    assert_holds(
        told(&daemon, KEY, "call_tool", json!({"name": "echo"})),
        "Choose one of: mcp__other__echo, mcp__s__echo.",
    );
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn the_index_is_bounded_and_stable_and_reaches_the_tools_that_it_does_not_name() {
    let tools: Vec<_> = (0..1500).map(|number| format!("tool=job_number_{number}")).collect();
    let big = server("big", &tools.iter().map(String::as_str).collect::<Vec<_>>());
    let daemon = Daemon::trusting(&big);
    daemon.server_in("big", "ready");

    let first = index(&daemon, KEY);
    assert!((11_000..13_000).contains(&first.len()), "{}", first.len());
    assert!(first.ends_with("\ns: act, echo, read, write\n") && !first.contains("number_999"));
    assert_holds(&first, ", +");
    let answer = told(&daemon, KEY, "search_tools", json!({"query": "job 999"}));
    assert!(answer.starts_with("mcp__big__job_number_999:"), "{answer}");
    assert_eq!(told(&daemon, KEY, "call_tool", json!({"name": "job_number_999"})), "{}");

    daemon.post("/admin/servers/big/restart", "").ok();
    assert_eq!(index(&daemon, KEY), first);
}
