//! A request that comes again: as an SDK's retry, under an `Idempotency-Key`, or on purpose.

use std::thread::scope;

use crate::support::*;

fn attempt(daemon: &Daemon, retries: u32) -> Reply {
    Reply::to(daemon.chatting(json!({})).header("x-stainless-retry-count", retries))
}

fn keyed(daemon: &Daemon, key: &str, extra: Value) -> Reply {
    Reply::to(daemon.chatting(extra).header("idempotency-key", key))
}

fn writes(daemon: &Daemon) -> usize {
    daemon.received("tools/call").iter().filter(|call| call["params"]["name"] == "write").count()
}

#[test]
fn a_retry_resumes_where_the_client_hung_up_and_repeats_no_call() {
    let daemon = Daemon::trusting("");
    let made = [
        call("a", "write", &json!({"n": 1})),
        call("b", "write", &json!({"wait_for": "never"})),
        call("c", "act", &json!({})),
    ];
    daemon
        .model
        .script([Step::Message(json!({"content": "Sending.", "tool_calls": made})), say("Sent.")]);
    let first = daemon.open_chat(json!({}));
    daemon.await_calls(2);

    drop(first);
    let reply = attempt(&daemon, 1).ok();

    assert_eq!(
        (reply.text(), &reply.json["usage"]["total_tokens"]),
        ("Sending.\n\nSent.", &json!(24))
    );
    let results = daemon.model.tool_results();
    assert_eq!([&results[0], &results[2]], [r#"{"n":1}"#, "{}"]);
    assert_holds(&results[1], "outcome is unknown");
    assert_eq!((writes(&daemon), daemon.model.requests().len()), (2, 2));
    assert_eq!(daemon.audit("/status"), ["ok", "cancelled", "abandoned", "ok"]);
}

#[test]
fn a_retry_that_overtakes_the_hang_up_waits_for_it() {
    let daemon = Daemon::trusting("");
    let (_silent, thinking) = Step::live();
    daemon.model.script([calls(&[("write", json!({}))]), thinking, say("Sent.")]);
    let first = daemon.open_chat(json!({}));
    until("the model is thinking", || daemon.model.requests().len() == 2);

    scope(|threads| {
        let retry = threads.spawn(|| attempt(&daemon, 1));
        daemon.get("/healthz").ok();
        drop(first);
        assert_eq!(retry.join().unwrap().ok().text(), "Sent.");
    });

    assert_eq!((writes(&daemon), daemon.model.tool_results()), (1, vec!["{}".to_owned()]));
}

#[test]
fn a_retry_after_a_crash_of_the_daemon_repeats_no_call() {
    let daemon = Daemon::trusting("");
    daemon.model.script([calls(&[("write", json!({"wait_for": "never"}))]), say("Perhaps sent.")]);
    let _first = daemon.open_chat(json!({}));
    daemon.await_calls(1);
    daemon.audit("/status");

    let daemon = daemon.restart();

    assert_eq!(attempt(&daemon, 1).ok().text(), "Perhaps sent.");
    assert_holds(&daemon.model.tool_results()[0], "outcome is unknown");
    assert_eq!((writes(&daemon), daemon.audit("/status")), (1, vec![json!("unknown")]));
}

#[test]
fn a_retry_whose_reply_was_lost_gets_it_but_a_repeat_on_purpose_runs_again() {
    let daemon = Daemon::trusting("");
    daemon.model.script([
        calls(&[("write", json!({}))]),
        say("First."),
        calls(&[("write", json!({}))]),
        say("Second."),
    ]);

    let replies = [0, 1, 0].map(|retries| attempt(&daemon, retries).ok());

    assert_eq!(replies.each_ref().map(Reply::text), ["First.", "First.", "Second."]);
    assert_eq!((&replies[0].json, writes(&daemon)), (&replies[1].json, 2));
}

#[test]
fn identical_requests_in_a_batch_share_nothing() {
    let daemon = Daemon::trusting("");
    let refusal = || Step::Http(429, "retry-after: 60\r\n", "Later.".into());
    daemon.model.script([
        refusal(),
        calls(&[("write", json!({}))]),
        say("Sibling's."),
        calls(&[("write", json!({}))]),
        say("Its own."),
    ]);

    assert_eq!(attempt(&daemon, 0).status, 429);
    assert_eq!(attempt(&daemon, 0).ok().text(), "Sibling's.");
    assert_eq!(attempt(&daemon, 1).ok().text(), "Its own.");

    daemon.model.script([1, 2].map(|n| calls(&[("write", json!({"n": n, "wait_for": "never"}))])));
    let batch = [3, 4].map(|count| (daemon.open_chat(json!({})), daemon.await_calls(count)));
    drop(batch);
    until("both are cancelled", || daemon.received("notifications/cancelled").len() == 2);
    daemon.model.script([say("a"), say("b")]);
    let mut resumed = [1, 1].map(|retries| {
        attempt(&daemon, retries).ok().json["toolmux"]["calls"][0]["arguments"]["n"].to_string()
    });
    resumed.sort();
    assert_eq!((resumed, writes(&daemon)), (["1", "2"].map(String::from), 4));
}

#[test]
fn an_idempotency_key_gives_one_run_through_failures_and_restarts() {
    let daemon = Daemon::trusting("");
    daemon.model.script([
        calls(&[("write", json!({}))]),
        Step::json(404, json!({"error": "Gone."})),
        say("Sent."),
        say("Plain."),
    ]);

    assert_eq!(keyed(&daemon, "k", json!({})).status, 404);
    let first = [
        keyed(&daemon, "k", json!({})).ok().json,
        keyed(&daemon, "plain", json!({"stream": true})).ok().json,
    ];
    let daemon = daemon.stop_and(|_| {});

    assert_eq!(
        [
            keyed(&daemon, "k", json!({})).json,
            keyed(&daemon, "plain", json!({"stream": true})).json
        ],
        first
    );
    keyed(&daemon, "k", json!({"seed": 1})).error(422, "idempotency_key_reused");
    assert_eq!((writes(&daemon), daemon.model.requests().len()), (1, 4));
}

#[test]
fn another_key_cannot_resume_a_run() {
    let daemon = Daemon::trusting("");
    let mut chats = [Chat::new(), Chat::with_key(&daemon.add_key(&["app"]))];

    for (chat, answer) in chats.iter_mut().zip(["Owner's.", "App's."]) {
        chat.headers.push(("idempotency-key", "k".into()));
        assert_eq!(chat.turn(&daemon, "Go.", [say(answer)]).text(), answer);
    }
}

#[test]
fn a_client_that_does_not_mark_its_retries_still_resumes_a_run_that_failed() {
    let daemon = Daemon::trusting("");
    daemon.model.script([
        calls(&[("write", json!({}))]),
        Step::Http(503, "retry-after: 60\r\n", "Down.".into()),
        say("Sent."),
    ]);

    assert_eq!(daemon.chat(json!({})).status, 503);

    assert_eq!(daemon.chat(json!({})).ok().text(), "Sent.");
    assert_eq!((writes(&daemon), daemon.model.tool_results().len()), (1, 1));
}
