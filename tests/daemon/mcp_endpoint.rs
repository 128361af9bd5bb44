//! `/mcp` on the wire. The official SDKs and the conformance suite cover the common paths.

mod revisions;

use std::io::{BufRead, BufReader};

use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};

use crate::support::*;

const TRUSTING: &str = "features.auto_approve_tools = true\n";

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

fn tool_call(tool: &str, arguments: Value) -> Value {
    request("tools/call", json!({"name": format!("mcp__s__{tool}"), "arguments": arguments}))
}

fn posting(daemon: &Daemon, key: &str, body: &Value) -> RequestBuilder {
    let request = daemon.keyless(Method::POST, "/mcp").bearer_auth(key).body(body.to_string());
    request.header("accept", "application/json, text/event-stream")
}

fn open_session(daemon: &Daemon, key: &str, revision: &str) -> String {
    let opening = request("initialize", json!({"protocolVersion": revision, "capabilities": {}}));
    let response = posting(daemon, key, &opening).send().unwrap();
    response.headers()["mcp-session-id"].to_str().unwrap().into()
}

fn in_session(daemon: &Daemon, session: &str, body: &Value) -> RequestBuilder {
    posting(daemon, KEY, body).header("mcp-session-id", session)
}

/// From a modern client that can show forms, and sample without tools.
fn modern_posting(daemon: &Daemon, mut call: Value) -> RequestBuilder {
    let meta = &mut call["params"]["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    meta["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}, "sampling": {}});
    let name = ["name", "uri"].into_iter().find_map(|key| call["params"][key].as_str());
    daemon
        .posting("/mcp", &call)
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", call["method"].as_str().unwrap())
        .header("mcp-name", name.unwrap_or_default())
}

fn modern(daemon: &Daemon, call: Value) -> Value {
    Reply::to(modern_posting(daemon, call)).json
}

fn events(response: Response) -> impl Iterator<Item = String> {
    let lines = BufReader::new(response).lines().map_while(Result::ok);
    lines.filter_map(|line| line.strip_prefix("data: ").map(String::from))
}

fn elicitation() -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    json!({"ask": {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": schema}}})
}

#[test]
fn a_result_passes_as_the_server_wrote_it() {
    let (daemon, result) =
        (Daemon::trusting(""), r#"{"content":[],"n":1.10,"big":12345678901234567890123}"#);
    let line = format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{result}}}"#);

    let reply = daemon.posting("/mcp", tool_call("act", json!({"lines": [line]}))).send().unwrap();

    assert_holds(reply.text().unwrap(), result);
    assert_eq!(daemon.audit("/status"), ["ok"]);
}

#[test]
fn a_tied_key_reaches_only_its_profiles_tools_and_its_own_sessions() {
    let daemon = Daemon::trusting("profiles.narrow = { model = 'm', tools = ['mcp__s__read'] }\n");
    let key = daemon.add_key(&["app", "--profile", "narrow"]);
    let ask = |body: &Value| Reply::to(posting(&daemon, &key, body)).json;

    let listed = ask(&request("tools/list", json!({})));
    assert_eq!(pluck(&listed["result"]["tools"], "/name"), ["mcp__s__read"]);
    assert_eq!(ask(&tool_call("write", json!({})))["error"]["code"], -32602);
    let owners = open_session(&daemon, KEY, "2025-11-25");
    let intruding = posting(&daemon, &key, &tool_call("read", json!({})));
    assert_eq!(intruding.header("mcp-session-id", owners).send().unwrap().status(), 404);
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn rules_hold_for_tools_resources_and_prompts() {
    let rules = "permissions.rules = [{ tool = 'mcp__s__write', decision = 'deny' }, { tool = 'mcp__s__resources_read', decision = 'deny' }]\n";
    let daemon = Daemon::with(&format!("{TRUSTING}{rules}{}", server("s", &["library"])));
    let ask = |body| daemon.post("/mcp", body).json;

    assert_eq!(ask(tool_call("write", json!({})))["result"]["isError"], true);
    assert!(ask(request("resources/read", json!({"uri": "note://a"})))["error"].is_object());
    let prompt = ask(request("prompts/get", json!({"name": "mcp__s__greet"})));

    assert_eq!(prompt["result"]["description"], "greet");
    assert!(
        daemon.received("tools/call").is_empty() && daemon.received("resources/read").is_empty()
    );
}

#[test]
fn what_may_not_be_read_cannot_be_followed() {
    let rules = "permissions.rules = [{ tool = '*resources_read', args.uri = 'note://secret*', decision = 'deny' }]\n";
    let daemon = Daemon::with(&format!("{rules}{}", server("s", &["library"])));
    let follow =
        |uri| daemon.post("/mcp", request("resources/subscribe", json!({"uri": uri}))).json;

    assert!(follow("note://secret")["error"].is_object());
    assert_eq!(follow("note://a")["result"], json!({}));
}

#[test]
fn a_revoked_keys_stream_says_no_more() {
    let daemon = Daemon::trusting("");
    let key = daemon.add_key(&["app"]);
    let session = open_session(&daemon, &key, "2025-11-25");
    let listening =
        daemon.keyless(Method::GET, "/mcp").bearer_auth(&key).header("mcp-session-id", session);
    let mut stream = events(listening.send().unwrap());

    daemon.run(&["key", "revoke", "app"]).ok();
    daemon.call("act", json!({"define": {"name": "new"}, "announce": 1})).ok();

    assert_eq!(stream.next(), None);
}

#[test]
fn a_cancellation_reaches_the_server_and_no_other_clients_call() {
    let daemon = Daemon::trusting("");
    let [first, second] = [(); 2].map(|()| open_session(&daemon, KEY, "2025-11-25"));
    let slow = tool_call("act", json!({"wait_for": "go"}));
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});

    std::thread::scope(|scope| {
        let [cancelled, kept] = [&first, &second].map(|session| {
            let call = in_session(&daemon, session, &slow);
            scope.spawn(|| call.send().unwrap().text().unwrap())
        });
        daemon.await_calls(2);
        in_session(&daemon, &first, &cancel).send().unwrap();

        assert!(!cancelled.join().unwrap().contains("result"));
        until("the server hears", || daemon.received("notifications/cancelled").len() == 1);
        daemon.write("go", "");
        assert_holds(kept.join().unwrap(), "wait_for");
    });
}

#[test]
fn a_modern_client_answers_an_older_servers_question_and_the_tool_runs_once() {
    let (daemon, mut call) = (Daemon::trusting(""), tool_call("act", elicitation()));

    let asked = modern(&daemon, call.clone())["result"].take();
    assert_eq!(asked["inputRequests"]["input"]["params"]["message"], "Who?");
    call["params"]["requestState"] = asked["requestState"].clone();
    call["params"]["inputResponses"] =
        json!({"input": {"action": "accept", "content": {"name": "Ann"}}});

    assert_holds(&modern(&daemon, call.clone())["result"]["content"], "Ann");
    assert_eq!(modern(&daemon, call)["error"]["code"], -32602);
    assert_eq!(daemon.received("tools/call").len(), 1);
}

#[test]
fn a_question_that_a_client_walks_away_from_holds_up_neither_the_next_nor_a_shutdown() {
    let daemon = Daemon::trusting("");

    for _ in 0..2 {
        let reply = modern(&daemon, tool_call("act", elicitation()));
        assert_eq!(reply["result"]["resultType"], "input_required");
    }

    daemon.stop_and(|home| assert_eq!(home.received("end of input").len(), 1));
}

#[test]
fn with_several_callers_in_flight_the_owner_is_asked() {
    let daemon = Daemon::trusting("");
    let _other_caller = {
        daemon.model.script([calls(&[("act", json!({"wait_for": "never"}))])]);
        daemon.open_chat(json!({}))
    };
    daemon.await_calls(1);

    std::thread::scope(|scope| {
        let reply = scope.spawn(|| modern(&daemon, tool_call("act", elicitation())));
        daemon.answer(&daemon.waiting_approval(), "deny").ok();

        assert_holds(&reply.join().unwrap()["result"]["content"], "decline");
    });
}

#[test]
fn one_yes_covers_a_modern_servers_further_rounds_and_no_later_call() {
    let (daemon, mut call) =
        (Daemon::with(&server("s", &["modern"])), tool_call("act", elicitation()));
    let with_owners = |decision, call: &Value| {
        std::thread::scope(|scope| {
            let reply = scope.spawn(|| modern(&daemon, call.clone()));
            daemon.answer(&daemon.waiting_approval(), decision).ok();
            reply.join().unwrap()["result"].take()
        })
    };

    assert_eq!(with_owners("allow", &call)["resultType"], "input_required");
    call["params"]["inputResponses"] = json!({"it": {"action": "decline"}});

    assert_holds(&modern(&daemon, call.clone())["result"]["content"], "decline");
    assert_eq!(with_owners("deny", &call)["isError"], true);
}

#[test]
fn a_question_in_the_middle_of_a_chat_goes_to_the_owner() {
    for quirks in [&[][..], &["modern"]] {
        let daemon = Daemon::with(&format!("{TRUSTING}{}", server("s", quirks)));

        std::thread::scope(|scope| {
            let results = scope.spawn(|| daemon.model_calls(&[("act", elicitation())]));
            let approval = daemon.waiting_approval();
            assert_eq!(approval["question"]["message"], "Who?");
            let id = approval["id"].as_str().unwrap();
            daemon.run(&["approve", id, "--content", r#"{"name": "Ann"}"#]).ok();

            assert_holds(&results.join().unwrap()[0], "Ann");
        });
    }
}

#[test]
fn sampling_in_a_chat_is_refused_and_asks_no_model() {
    let daemon = Daemon::trusting("");
    let sampling = json!({"ask": {"method": "sampling/createMessage", "params": {}}});

    assert_holds(&daemon.model_calls(&[("act", sampling)])[0], "-32601");
    assert_eq!(daemon.model.requests().len(), 2);
}

#[test]
fn a_model_gets_a_servers_instructions_and_reads_its_resources() {
    let daemon = Daemon::with(&format!("{TRUSTING}{}", server("s", &["library"])));
    let tools = ["toolmux_list_resources", "toolmux_read_resource"];
    let made = [
        call("a", tools[0], &json!({"server": "s"})),
        call("b", tools[1], &json!({"server": "s", "uri": "note://a"})),
    ];
    let numbered = made.into_iter().zip(0..).map(|(mut call, index)| {
        call["index"] = json!(index);
        call["function"]["name"] = json!(tools[index]);
        json!({"tool_calls": [call]})
    });

    let results = daemon.round(Step::deltas(numbered, "tool_calls"));

    assert_holds(&results[0], "note://a");
    assert_eq!(results[1], "the note");
    assert_holds(&daemon.model.request(0)["messages"][0]["content"], "Be brief.");
}

#[test]
fn the_oldest_clients_get_their_transport_their_batches_and_only_content_that_they_know() {
    let daemon = Daemon::trusting("");
    let mut stream = events(daemon.keyless(Method::GET, "/mcp").bearer_auth(KEY).send().unwrap());
    let endpoint = stream.next().unwrap();
    let link = json!({"content": [{"type": "resource_link", "uri": "note://a", "name": "a"}]});

    daemon.post(&endpoint, request("initialize", json!({"protocolVersion": "2024-11-05"})));
    assert_holds(stream.next().unwrap(), r#""protocolVersion":"2024-11-05""#);
    daemon.post(&endpoint, json!([tool_call("act", json!({"result": link}))]));

    let reply: Value = serde_json::from_str(&stream.next().unwrap()).unwrap();
    assert_eq!(reply["result"]["content"][0]["type"], "text");
    assert_holds(&reply["result"]["content"][0]["text"], "note://a");
}

#[test]
fn a_listening_client_hears_of_a_new_tool_and_does_not_hold_up_a_shutdown() {
    let mut daemon = Daemon::trusting("");
    let session = open_session(&daemon, KEY, "2025-06-18");
    let listening =
        daemon.keyless(Method::GET, "/mcp").bearer_auth(KEY).header("mcp-session-id", session);
    let mut stream = events(listening.send().unwrap());

    daemon.call("act", json!({"define": {"name": "new"}, "announce": 1})).ok();
    assert_holds(stream.next().unwrap(), "notifications/tools/list_changed");
    signal(&daemon.pid(), rustix::process::Signal::TERM);

    assert_eq!(stream.next(), None);
    assert!(daemon.exit().success());
}

#[test]
fn bad_requests_are_refused_with_their_cause() {
    let daemon = Daemon::trusting("");

    assert_eq!(daemon.post("/mcp", "{").json["error"]["code"], -32700);
    assert_eq!(daemon.post("/mcp", "[]").json["error"]["code"], -32600);
    assert_holds(&daemon.post("/mcp/z", "{}").json["error"]["message"], "no server named `z`");
    assert_eq!(daemon.keyless(Method::POST, "/mcp").send().unwrap().status(), 401);
}

#[test]
fn a_toolmux_that_is_its_own_server_is_caught() {
    for args in ["['mcp']", "['mcp', '--ask']"] {
        let program = env!("CARGO_BIN_EXE_toolmux");
        let daemon =
            Daemon::with(&format!("[mcp_servers.own]\ncommand = '{program}'\nargs = {args}"));

        let error =
            eventually("it fails", || daemon.server("own")["error"].as_str().map(String::from));

        assert_holds(error, "toolmux itself");
    }
}

#[test]
fn another_toolmux_works_as_a_remote_server_in_either_era() {
    let far = Daemon::trusting("");
    let key = far.add_key(&["near"]);
    for revision in ["2026-07-28", "2025-06-18"] {
        let entry = format!(
            "[mcp_servers.s]\nurl = '{}/mcp/s'\nprotocol_version = '{revision}'\n",
            far.url
        );
        let near =
            Daemon::with(&format!("{TRUSTING}{entry}headers.Authorization = 'Bearer {key}'"));

        assert_eq!(near.model_calls(&[("echo", json!({"zebra": "z"}))]), [r#"{"zebra":"z"}"#]);
        assert!(!near.get("/admin/servers/s").json.to_string().contains(&key));
    }
}

#[test]
fn a_client_that_passes_on_no_runtime_folder_still_finds_the_daemon() {
    let runtime = tempfile::TempDir::new().unwrap();
    let daemon = Home::new("").with("XDG_RUNTIME_DIR", runtime.path().to_str().unwrap()).serve();

    let bridge = daemon.command(&["mcp"]).env_remove("XDG_RUNTIME_DIR").output().unwrap();

    assert!(bridge.status.success(), "{bridge:?}");
}
