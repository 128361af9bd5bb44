//! `/admin/runs`, `/admin/stats` and the filters of `/admin/calls`.

use reqwest::Method;

use crate::support::*;

fn runs(daemon: &Daemon, query: &str) -> Value {
    daemon.get(&format!("/admin/runs?{query}")).ok().json["runs"].take()
}

fn newest(daemon: &Daemon) -> Value {
    let id = eventually("there is a run", || runs(daemon, "")[0]["id"].as_str().map(str::to_owned));
    daemon.get(&format!("/admin/runs/{id}")).ok().json
}

/// The newest run, once its steps are these, each as `type status`.
#[track_caller]
fn with_steps(daemon: &Daemon, wanted: &[&str]) -> Value {
    eventually(&format!("the steps are {wanted:?}"), || {
        let run = newest(daemon);
        let name = |step: &Value| format!("{} {}", step["type"], step["status"]).replace('"', "");
        run["steps"].as_array()?.iter().map(name).eq(wanted.iter().copied()).then_some(run)
    })
}

fn text_result(text: &str) -> Value {
    json!({"result": {"content": [{"type": "text", "text": text}]}})
}

#[test]
fn a_timeline_holds_every_round_and_call_and_survives_a_restart() {
    let daemon = Daemon::trusting("permissions.rules = [{ tool = '*write', decision = 'deny' }]\n");
    let made = [("write", json!({})), ("/nonesuch", json!({})), ("echo", json!({"zebra": "z"}))];
    daemon.model.script([calls(&made), say("Done.")]);
    let reply = daemon.chat(json!({"stream": true, "model": "up/m"})).ok();

    let steps = ["round ok", "call denied", "call invalid", "call ok", "round ok"];
    let run = with_steps(&daemon, &steps);

    assert_eq!(reply.json["id"], format!("chatcmpl-{}", run["id"].as_str().unwrap()));
    assert_eq!(
        json!([
            run["api"],
            run["caller"],
            run["model"],
            run["outcome"],
            run["rounds"],
            run["calls"]
        ]),
        json!(["chat", "owner", "up/m", "ok", 2, 3])
    );
    assert_eq!(run["tokens"], json!({"input": 20, "output": 4, "cached": 8}));
    let (first, call, last) = (&run["steps"][0], &run["steps"][3], &run["steps"][4]);
    assert_eq!(
        json!([
            first["upstream"],
            first["model"],
            first["finish_reason"],
            first["first_output_ms"]
        ]),
        json!(["up", "m", "tool_calls", null])
    );
    assert_eq!(first["sent_bytes"], daemon.model.requests()[0].body.len());
    assert!(
        (1..first["sent_bytes"].as_u64().unwrap()).contains(&first["tool_bytes"].as_u64().unwrap())
    );
    assert_eq!(
        json!([call["server"], call["tool"], call["arguments"], call["result"]]),
        json!(["s", "echo", r#"{"zebra":"z"}"#, r#"{"zebra":"z"}"#])
    );
    let ms = |value: &Value| value.as_f64().unwrap();
    assert!(ms(&last["first_output_ms"]) <= ms(&last["elapsed_ms"]));
    assert!(
        ms(&call["start_ms"]) < ms(&last["start_ms"])
            && ms(&last["start_ms"]) < ms(&run["elapsed_ms"])
    );
    let daemon = daemon.restart();
    assert_eq!(
        daemon.get(&format!("/admin/runs/{}", reply.json["id"].as_str().unwrap())).json,
        run
    );
    daemon.get("/admin/runs/1").error(404, "run_not_found");
    daemon.get("/admin/runs/first").error(404, "run_not_found");
}

#[test]
fn a_run_shows_while_it_waits_and_a_retry_adds_to_it() {
    let (daemon, key) = (Daemon::with(&server("s", &[])), "idempotency-key: one\r\n");
    let (_held, held) = Step::live();
    daemon.model.script([calls(&[("write", json!({"wait_for": "never"}))]), held]);
    let chat = daemon.open_chat_with(key, json!({}));

    let waiting = with_steps(&daemon, &["round ok", "wait running"]);
    assert_eq!(pluck(&runs(&daemon, "outcome=running"), "/id"), [waiting["id"].clone()]);
    daemon.answer(&daemon.waiting_approval(), "allow").ok();
    with_steps(&daemon, &["round ok", "wait ok", "call running"]);
    drop(chat);
    assert_eq!(
        with_steps(&daemon, &["round ok", "wait ok", "call cancelled"])["outcome"],
        "cancelled"
    );

    let retry = daemon.open_chat_with(key, json!({}));
    let steps = |last| ["round ok", "wait ok", "call cancelled", "resume ok", last];
    let resumed = with_steps(&daemon, &steps("round running"));
    assert_eq!(pluck(&runs(&daemon, ""), "/rounds"), [2]);
    drop(retry);
    let ended = with_steps(&daemon, &steps("round cancelled"));
    assert_eq!((&ended["id"], &ended["rounds"]), (&waiting["id"], &json!(2)));
    assert_eq!(pluck(&ended["steps"], "/start_ms"), pluck(&resumed["steps"], "/start_ms"));
}

#[test]
fn a_run_of_the_responses_api_is_found_by_the_id_of_its_response() {
    let daemon = Daemon::trusting("");
    daemon.model.script([calls(&[("echo", json!({}))]), say("Done.")]);

    let response = daemon.post("/v1/responses", json!({"model": "m", "input": "Go."})).ok().json;

    let run = daemon.get(&format!("/admin/runs/{}", response["id"].as_str().unwrap())).ok().json;
    assert_eq!(json!([run["api"], run["outcome"], run["calls"]]), json!(["responses", "ok", 1]));
}

#[test]
fn a_scripts_calls_are_steps_and_its_result_is_masked_too() {
    let features = "features = { auto_approve_tools = true, code_mode = true }";
    let daemon = Daemon::with(&format!("{features}{}env.TOKEN = 'hunter2'", server("s", &[])));
    let code = "return await tools.s.echo({zebra: 'hunter' + 2})";

    assert_holds(
        &daemon.model_calls(&[("/toolmux_run_script", json!({"code": code}))])[0],
        "hunter2",
    );

    let run = with_steps(&daemon, &["round ok", "call ok", "call ok", "round ok"]);
    assert_eq!(pluck(&run["steps"], "/tool")[1..3], [Value::Null, json!("echo")]);
    assert_holds(&run["steps"][1]["result"], "***");
}

#[test]
fn secrets_are_masked_even_across_the_cut() {
    let config =
        format!("features.auto_approve_tools = true{}env.TOKEN = 'hunter2'", server("s", &[]));
    let (daemon, long) = (Daemon::with(&config), "x".repeat(996) + "hunter2" + &"y".repeat(3000));

    daemon.model_calls(&[("echo", json!({"zebra": "hunter2"})), ("echo", text_result(&long))]);

    let run = newest(&daemon);
    assert_eq!(run["steps"][1]["result"], r#"{"zebra":"***"}"#);
    assert_eq!(run["steps"][2]["result"], "x".repeat(996) + "***y");
    assert_eq!(run["steps"][2]["result_bytes"], long.len());
    assert_eq!(run["steps"][2]["arguments"].as_str().unwrap().len(), 2048);
    assert!(!run.to_string().contains("hunt"));
}

#[test]
fn a_failure_is_explained_and_without_history_nothing_is_quoted() {
    for (days, quotes) in [(30, true), (0, false)] {
        let daemon = Daemon::trusting(&format!("limits.history_days = {days}"));
        let refusal = || Step::json(403, json!({"error": {"message": "private prompt"}}));
        daemon.model.script([
            calls(&[("/private", json!({})), ("echo", json!({"a": "private"}))]),
            refusal(),
        ]);

        assert_eq!(daemon.chat(json!({})).status, 403);

        let run = with_steps(&daemon, &["round ok", "call invalid", "call ok", "round error"]);
        assert_eq!(run["outcome"], "error");
        assert_holds(&run["error"], "The upstream `up` refused the request (403)");
        assert_eq!(run["error"].to_string().contains("private"), quotes);
        assert_eq!(run.to_string().contains("private"), quotes);
    }
}

#[test]
fn a_timeline_is_bounded() {
    let daemon = Daemon::trusting("");

    daemon.model_calls(&vec![("/nonesuch", json!({})); 450]);

    let run = newest(&daemon);
    assert_eq!((run["steps"].as_array().unwrap().len(), &run["steps_left_out"]), (400, &json!(52)));
    assert_eq!(run["tokens"]["input"], 20);
}

#[test]
fn runs_and_calls_are_paged_and_filtered() {
    let daemon = Daemon::trusting("");
    let mut app = Chat::with_key(&daemon.add_key(&["app"]));
    app.options["model"] = "other".into();
    daemon.model_calls(&[("echo", json!({}))]);
    app.turn(
        &daemon,
        "Go.",
        [calls(&[("read", json!({"result": {"isError": true}}))]), say("No.")],
    );
    assert_eq!(daemon.chat(json!({})).status, 418);

    let page = daemon.get("/admin/runs?limit=2").json;
    let rest =
        daemon.get(&format!("/admin/runs?limit=2&before={}", page["next"].as_str().unwrap())).json;

    assert_eq!(pluck(&page["runs"], "/outcome"), ["error", "ok"]);
    assert_eq!(
        (pluck(&rest["runs"], "/caller"), &rest["next"]),
        (vec![json!("owner")], &Value::Null)
    );
    for filter in ["caller=app", "model=other", "outcome=ok&limit=1"] {
        assert_eq!(runs(&daemon, filter), json!([page["runs"][1]]));
    }
    let of_run = format!("run={}", page["runs"][1]["id"].as_str().unwrap());
    for filter in ["tool=read", "status=error", &of_run] {
        assert_eq!(
            pluck(&daemon.get(&format!("/admin/calls?{filter}")).json["calls"], "/caller"),
            ["app"]
        );
    }
    assert_holds(daemon.get("/admin/calls?status=fine").error(400, "invalid_request"), "`ok`");
}

#[test]
fn stats_count_what_is_in_the_window_until_history_is_cleared() {
    let daemon = Daemon::trusting("");
    assert_eq!(daemon.get("/admin/stats").ok().json["totals"]["call_p50_ms"], Value::Null);
    daemon.model_calls(&[("echo", json!({}))]);
    assert_eq!(daemon.chat(json!({})).status, 418);
    let two_hours_ago =
        daemon.audit("/id")[0].as_str().unwrap().parse::<i64>().unwrap() - 7_200_000_000;
    let store = rusqlite::Connection::open(daemon.path(".local/state/toolmux/toolmux.db")).unwrap();
    let earlier = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 110)
        INSERT INTO calls SELECT ? - i, NULL, 'owner', 'old', 'tool' || (i % 2),
            iif(i > 100, 'denied', iif(i > 97, 'unknown', 'ok')), iif(i > 100, 0, i), NULL FROM n";
    store.execute(earlier, [two_hours_ago]).unwrap();

    let [hour, day] =
        ["1h", "24h"].map(|window| daemon.get(&format!("/admin/stats?window={window}")).json);

    let sum = |stats: &Value, name| {
        pluck(&stats["buckets"], name).iter().flat_map(Value::as_u64).sum::<u64>()
    };
    assert_eq!((hour["buckets"].as_array().unwrap().len(), &hour["bucket_secs"]), (60, &json!(60)));
    assert_eq!(
        ["/runs", "/run_errors", "/calls", "/tokens/cached"].map(|name| sum(&hour, name)),
        [2, 1, 1, 8]
    );
    assert_eq!(json!([hour["models"][0]["model"], hour["models"][0]["errors"]]), json!(["m", 1]));
    assert_eq!(
        json!([sum(&day, "/calls"), day["totals"]["calls"], day["totals"]["call_errors"]]),
        json!([111, 111, 3])
    );
    assert_eq!(
        day["servers"][0],
        json!({"server": "old", "calls": 110, "errors": 3, "p50_ms": 50.0, "p95_ms": 95.0})
    );
    assert_eq!(pluck(&day["tools"], "/tool"), ["tool0", "tool1", "echo"]);
    assert_holds(daemon.get("/admin/stats?window=2h").error(400, "invalid_request"), "`24h`");
    Reply::to(daemon.keyless(Method::DELETE, "/admin/history").bearer_auth(KEY)).ok();
    assert_eq!(daemon.get("/admin/stats?window=24h").json["totals"]["calls"], 0);
    assert_eq!(runs(&daemon, ""), json!([]));
}
