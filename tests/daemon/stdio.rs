//! Speaking MCP to servers of every revision, and to ones that speak it badly.

use crate::support::*;

fn start(quirks: &[&str]) -> Daemon {
    Daemon::with(&format!("features.auto_approve_tools = true\n{}", server("s", quirks)))
}

/// A call that makes the server print these lines, with `$ID` as the call's id.
fn printing(lines: &[&str]) -> Value {
    json!({"lines": lines})
}

const HI: &str = r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":"hi"}]}}"#;

#[test]
fn all_five_revisions_work() {
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"] {
        let daemon = start(&[&if revision == "2026-07-28" {
            "modern".into()
        } else {
            format!("revision={revision}")
        }]);

        assert_eq!(daemon.call("echo", json!({"a": 1})).ok().text(), r#"{"a":1}"#);
        assert_eq!(daemon.server("s")["protocol_version"], revision);
        assert_eq!(
            daemon.received("notifications/initialized").len(),
            usize::from(revision != "2026-07-28")
        );
    }
}

#[test]
fn a_server_that_dies_of_the_probe_or_ignores_it_is_not_probed_again() {
    for quirk in ["probe=exit", "probe=ignore", "probe=empty"] {
        let daemon = start(&[quirk]);
        assert_eq!(daemon.server_in("s", "ready")["restarts"], 0);

        daemon.post("/admin/servers/s/restart", "").ok();

        daemon.call("echo", json!({})).ok();
        assert_eq!(daemon.received("server/discover").len(), 1, "{quirk}");
    }
}

#[test]
fn a_slow_server_of_either_era_is_understood_once_it_wakes() {
    for (era, revision) in
        [("modern", "2026-07-28"), ("dual", "2025-11-25"), ("revision=2025-06-18", "2025-06-18")]
    {
        let daemon = Home::new(&format!(
            "features.debug_logging = true\n{}",
            server("s", &[era, "gate=awake"])
        ))
        .serve();
        until("the probe has been given up on", || {
            daemon.log().contains(r#""method":"initialize""#)
        });

        daemon.write("awake", "");

        daemon.call("echo", json!({})).ok();
        assert_eq!(daemon.server("s")["protocol_version"], revision);
        assert_eq!(daemon.received("start").len(), 1);
    }
}

#[test]
fn a_pinned_revision_skips_the_probe() {
    let daemon = Daemon::with(&(server("s", &["dual"]) + "protocol_version = '2025-03-26'"));

    assert_eq!(daemon.server_in("s", "ready")["protocol_version"], "2025-03-26");
    assert!(daemon.received("server/discover").is_empty());
}

#[test]
fn a_modern_server_can_ask_for_a_call_to_be_resumed_but_not_for_a_model() {
    let daemon = start(&["modern"]);
    let question = json!({"resultType": "input_required", "inputRequests": {"q": {"method": "sampling/createMessage"}}});

    assert_eq!(daemon.call("act", json!({"resume": "step 2"})).ok().text(), "step 2");
    assert_holds(
        daemon.call("act", json!({"result": question})).error(502, "tool_failed"),
        "question",
    );
}

#[test]
fn junk_on_stdout_and_a_flood_on_stderr_are_logged_within_a_bound_and_not_answered() {
    let daemon = start(&["noisy", "string-ids"]);

    assert_eq!(daemon.call("act", printing(&["Working...", HI])).ok().text(), "hi");

    let lines = || daemon.get("/admin/servers/s/logs").json["lines"].as_array().unwrap().clone();
    until("the log is full", || lines().len() == 500);
    assert!(daemon.journal().iter().all(|message| message["method"].is_string()));
}

#[test]
fn awkward_replies_are_still_understood() {
    let daemon = start(&[]);
    let deep = format!(
        r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"x":{}{},"content":[{{"text":"hi"}}]}}}}"#,
        "[".repeat(300),
        "]".repeat(300)
    );
    let cases = [
        (format!("Loading... {HI}"), "hi"),
        (format!("{HI}Done."), "hi"),
        (format!(r#"{HI}{{"jsonrpc":"2.0","method":"notifications/message"}}"#), "hi"),
        (format!("Loading... {{ {}", &HI[1..]), "hi"),
        (HI.replace("$ID", "$ID.0"), "hi"),
        (format!("[{HI}]"), "hi"),
        (format!("{HI}\r"), "hi"),
        (deep, "hi"),
        (HI.replace("hi", r"cut \ud83d"), "cut \u{fffd}"),
        (HI.replace("hi", "bad $BAD"), "bad \u{fffd}"),
    ];

    let results = daemon.model_calls(&cases.clone().map(|(line, _)| ("act", printing(&[&line]))));

    for (result, (line, expected)) in results.iter().zip(cases) {
        assert!(result.starts_with(expected), "{line} gave {result}");
    }
}

#[test]
fn an_unreadable_or_oversized_reply_fails_its_call_and_no_other() {
    let daemon = start(&[]);
    let id_last = r#"{"result":{"content":[{"text":"$PAD"}]},"jsonrpc":"2.0","id":$ID}"#;

    let not_json =
        daemon.call("act", printing(&[r#"{"jsonrpc":"2.0","id":$ID,"result":{"x":NaN}}"#]));
    let too_long = daemon.call("act", json!({"lines": [id_last], "padding": 70 << 20}));

    assert_holds(not_json.error(502, "tool_failed"), "not valid JSON");
    let nested = format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"x":NaN,"y":{HI}}}}}"#);
    assert_holds(
        daemon.call("act", printing(&[&nested])).error(502, "tool_failed"),
        "not valid JSON",
    );
    assert_holds(too_long.error(502, "tool_failed"), "64 MiB");
    daemon.call("echo", json!({})).ok();
    assert_eq!(daemon.server("s")["restarts"], 0);
}

#[test]
fn a_servers_own_requests_are_answered_even_under_an_id_that_we_use() {
    let daemon = start(&[]);
    let requests = [
        r#"{"jsonrpc":"2.0","id":$ID,"method":"ping"}"#,
        r#"{"jsonrpc":"2.0","id":"r","method":"roots/list"}"#,
    ];

    assert_eq!(daemon.call("act", printing(&[requests[0], requests[1], HI])).ok().text(), "hi");

    let answers = || {
        daemon
            .journal()
            .into_iter()
            .filter(|message| message["method"].is_null())
            .collect::<Vec<_>>()
    };
    until("both are answered", || answers().len() == 2);
    assert_eq!(answers()[0]["result"], json!({}));
    assert_eq!(
        (&answers()[1]["id"], &answers()[1]["error"]["code"]),
        (&json!("r"), &json!(-32601))
    );
}

#[test]
fn odd_lists_give_each_usable_tool_once() {
    for (quirk, count) in
        [("list=paged", 4), ("list=circular", 4), ("list=refused", 0), ("list=sloppy", 1)]
    {
        assert_eq!(start(&[quirk]).server_in("s", "ready")["tool_count"], count, "{quirk}");
    }
}

#[test]
fn a_storm_of_change_notices_costs_few_listings_and_loses_no_change() {
    for era in ["legacy", "modern"] {
        let daemon = start(&[era]);
        for name in ["first", "last"] {
            daemon.call("act", json!({"define": {"name": name}, "announce": 200})).ok();
        }

        until("the last tool is listed", || daemon.tool_names().contains(&json!("mcp__s__last")));
        assert!(daemon.received("tools/list").len() < 10);
    }
}

#[test]
fn a_server_that_announces_a_change_after_every_listing_stays_usable() {
    let daemon = start(&["list=restless"]);
    until("it has been listed again", || daemon.received("tools/list").len() >= 3);

    daemon.call("act", json!({"define": {"name": "new"}})).ok();

    until("the new tool is listed", || daemon.tool_names().contains(&json!("mcp__s__new")));
    assert!(daemon.received("tools/list").len() < 12);
}

#[test]
fn arguments_with_line_breaks_reach_the_server_as_one_line() {
    let reply = start(&[]).post("/admin/tools/mcp__s__echo/call", "{\r\n  \"a\": \"x\\ny\"\n}\n");

    assert_eq!(reply.ok().text(), r#"{"a":"x\ny"}"#);
}

#[test]
fn logs_that_look_like_messages_are_not_taken_for_the_reply() {
    let daemon = start(&[]);
    let echoed = r#"received: {"jsonrpc":"2.0","id":$ID,"method":"tools/call"}"#;
    let logged = r#"{"level":"warn","id":$ID,"error":"row not cached"}"#;

    assert_eq!(daemon.call("act", printing(&[echoed, logged, HI])).ok().text(), "hi");

    let empty = daemon.call("act", printing(&[r#"{"jsonrpc":"2.0","id":$ID}"#]));
    assert_holds(empty.error(502, "tool_failed"), "without a result");
    assert!(daemon.journal().iter().all(|message| message["method"].is_string()));
}

#[test]
fn a_subscription_that_the_server_cancels_is_made_again() {
    let daemon = start(&["modern"]);
    let listens = || daemon.received("subscriptions/listen");
    let id = eventually("it is listened to", || listens().pop())["id"].clone();
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}});

    daemon.call("act", printing(&[&cancel.to_string(), HI])).ok();

    until("it is listened to again", || listens().len() == 2);
}

#[test]
fn a_question_that_the_server_cancels_is_taken_from_the_person() {
    let daemon = start(&[]);
    let question =
        r#"{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"Sure?"}}"#;
    let cancel =
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"q"}}"#;
    daemon.model.script([calls(&[("act", printing(&[question]))])]);
    let _chat = daemon.open_chat(json!({}));
    daemon.waiting_approval();

    daemon.call("act", printing(&[cancel, HI])).ok();

    until("the question is gone", || daemon.get("/admin/approvals").json["approvals"] == json!([]));
    daemon.call("echo", json!({})).ok();
    assert!(daemon.journal().iter().all(|message| message["id"] != "q"));
}

#[test]
fn a_refusal_of_our_headers_has_the_tools_listed_again() {
    let daemon = start(&["modern"]);
    let refusal = r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32020,"message":"mismatch"}}"#;

    daemon
        .call("act", json!({"define": {"name": "new"}, "lines": [refusal]}))
        .error(502, "tool_failed");

    until("the new tool is listed", || daemon.tool_names().contains(&json!("mcp__s__new")));
}
