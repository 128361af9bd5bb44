//! What the model is given back on later turns, and what it must never be given.

use crate::support::*;
use crate::tool_loop::client_tool;

const NOTHING: [&str; 0] = [];

fn three_turns(daemon: &Daemon) -> Chat {
    let mut chat = Chat::new();
    chat.learn(daemon, "Check my mail.", "mail", "You have mail.");
    chat.turn(daemon, "Thanks.", [say("Welcome.")]);
    chat.learn(daemon, "And my diary?", "diary", "You are busy.");
    chat
}

/// The text of a request's `messages`, without the closing bracket.
fn messages_sent(daemon: &Daemon, at: usize) -> String {
    let body = &daemon.model.requests()[at].body;
    body.split_once(r#""messages":"#).unwrap().1.strip_suffix("]}").unwrap().to_owned()
}

#[test]
fn hidden_rounds_come_back_byte_for_byte_also_after_a_restart() {
    for stream in [false, true] {
        let (daemon, mut chat) = (Daemon::trusting(""), Chat::new());
        chat.options["stream"] = stream.into();
        let first = json!({"content": "One moment.", "reasoning_content": "é\n", "tool_calls": [call("a", "echo", &json!("{ \"n\": 1.10 }"))]});
        chat.turn(&daemon, "Go.", [Step::Message(first), say("Done.")]);
        let daemon = daemon.stop_and(|_| {});

        chat.turn(&daemon, "More.", [calls(&[("echo", json!({}))]), say("More done.")]);
        chat.turn(&daemon, "Bye.", [say("Bye.")]);

        for at in 0..4 {
            assert!(
                messages_sent(&daemon, at + 1).starts_with(&messages_sent(&daemon, at)),
                "request {at}"
            );
        }
        let contents = pluck(&daemon.model.last()["messages"], "/content");
        assert_eq!(
            json!(contents),
            json!([
                "Go.",
                "One moment.",
                r#"{"n":1.1}"#,
                "Done.",
                "More.",
                null,
                "{}",
                "More done.",
                "Bye."
            ])
        );
    }
}

#[test]
fn memory_survives_what_clients_do_to_a_conversation() {
    type Change = fn(&mut Vec<Value>);
    let cases: [(&str, Change, &[&str]); 8] = [
        (
            "a new system prompt",
            |messages| messages.insert(0, json!({"role": "system", "content": "It is noon."})),
            &["mail", "diary"],
        ),
        (
            "white space",
            |messages| messages[1]["content"] = " You  have\nmail.\n".into(),
            &["mail", "diary"],
        ),
        (
            "parts",
            |messages| {
                messages[5]["content"] =
                    json!([{"type": "text", "text": "You are"}, {"type": "text", "text": "busy."}])
            },
            &["mail", "diary"],
        ),
        (
            "shown reasoning",
            |messages| messages[5]["content"] = "<think>Calling</think>\nYou are busy.".into(),
            &["mail", "diary"],
        ),
        ("the oldest turn dropped", |messages| drop(messages.drain(..2)), &["diary"]),
        ("the oldest message dropped", |messages| drop(messages.remove(0)), &["mail", "diary"]),
        ("the last turn taken back", |messages| messages.truncate(4), &["mail"]),
        (
            "the last answer edited",
            |messages| messages[5]["content"] = "You are free.".into(),
            &["mail"],
        ),
    ];
    let daemon = Daemon::trusting("");
    let chat = three_turns(&daemon);
    for (case, change, expected) in cases {
        let mut changed = chat.clone();
        change(&mut changed.messages);

        assert_eq!(changed.remembered(&daemon), expected, "{case}");
    }
}

#[test]
fn each_branch_of_a_regenerated_turn_keeps_its_own_results() {
    let (daemon, mut first, mut second) = (Daemon::trusting(""), Chat::new(), Chat::new());

    first.learn(&daemon, "Roll a die.", "3", "Low.");
    second.learn(&daemon, "Roll a die.", "6", "High.");

    assert_eq!([first.remembered(&daemon), second.remembered(&daemon)], [["3"], ["6"]]);
}

#[test]
fn chats_that_read_the_same_get_nothing_rather_than_each_others_results() {
    let (daemon, mut early, mut alice, mut bob) =
        (Daemon::trusting(""), Chat::new(), Chat::new(), Chat::new());
    early.learn(&daemon, "check my mail", "early's", "Done.");
    early.turn(&daemon, "Any news?", [say("No.")]);

    alice.learn(&daemon, "check my mail", "alice's", "Done.");
    bob.learn(&daemon, "check my mail", "bob's", "Done.");

    assert_eq!([alice.remembered(&daemon), bob.remembered(&daemon)], [NOTHING; 2]);
    assert_eq!(early.remembered(&daemon), ["early's"]);
}

#[test]
fn a_twin_that_used_no_tool_or_has_a_longer_past_is_a_doubt_too() {
    let (daemon, mut with_tool, mut without, mut longer, mut short) =
        (Daemon::trusting(""), Chat::new(), Chat::new(), Chat::new(), Chat::new());

    with_tool.learn(&daemon, "check my mail", "mail", "Done.");
    without.turn(&daemon, "check my mail", [say("Done.")]);
    longer.turn(&daemon, "Hello.", [say("Hi.")]);
    longer.learn(&daemon, "check my diary", "longer's", "Done.");
    short.learn(&daemon, "check my diary", "short's", "Done.");

    assert_eq!([without.remembered(&daemon), short.remembered(&daemon)], [NOTHING; 2]);
    assert_eq!(longer.remembered(&daemon), ["longer's"]);
}

#[test]
fn keys_users_and_chat_ids_keep_twins_apart() {
    let daemon = Daemon::trusting("");
    let mut chats = [
        Chat::new(),
        Chat::with_key(&daemon.add_key(&["app"])),
        Chat::new(),
        Chat::new(),
        Chat::new(),
    ];
    chats[2].options["user"] = "carol".into();
    chats[3].headers.push(("x-openwebui-chat-id", "1".into()));
    chats[4].headers.push(("x-openwebui-user-id", "1".into()));

    for (at, chat) in chats.iter_mut().enumerate() {
        chat.learn(&daemon, "check my mail", &at.to_string(), "Done.");
    }

    assert_eq!(
        chats.each_ref().map(|chat| chat.remembered(&daemon).concat()),
        ["0", "1", "2", "3", "4"]
    );
    daemon.run(&["key", "revoke", "app"]).ok();
    let successor = Chat { key: daemon.add_key(&["app"]), ..chats[1].clone() };
    assert_eq!(successor.remembered(&daemon), NOTHING);
}

#[test]
fn results_go_to_another_upstream_only_if_a_profile_says_so_and_reasoning_never() {
    let other = Model::start();
    let config = format!(
        "upstreams.other.base_url = '{}'\nprofiles.sharing = {{ model = 'other/m', share_memory = true }}\nprofiles.not = {{ model = 'other/m', fallbacks = ['up/m'] }}",
        other.url()
    );
    let (daemon, mut chat) = (Daemon::trusting(&config), Chat::new());
    chat.options["model"] = "up/m".into();
    let thought =
        json!({"reasoning_content": "private", "tool_calls": [call("a", "echo", &json!({}))]});
    chat.turn(&daemon, "Go.", [Step::Message(thought), say("Done.")]);
    chat.messages.push(json!({"role": "user", "content": "And?"}));

    for (model, expected) in [("other/m", &[][..]), ("not", &[]), ("sharing", &["{}"])] {
        other.script([say("Well.")]);
        chat.options["model"] = model.into();
        chat.send(&daemon).ok();

        assert_eq!(other.tool_results(), expected);
        assert!(!other.last().to_string().contains("private"));
    }
}

#[test]
fn an_upstream_that_refuses_the_memory_gets_the_conversation_as_it_came() {
    let daemon = Daemon::trusting("");
    let mut chat = three_turns(&daemon);

    chat.turn(&daemon, "Well?", [Step::json(400, json!({"error": "Too long."})), say("Fine.")]);

    assert_eq!(daemon.model.last()["messages"], json!(chat.messages[..7]));
}

fn mixed_round(daemon: &Daemon, mark: &str) -> Chat {
    let mut chat = Chat::new();
    chat.options["tools"] = json!([client_tool("mine")]);
    let image = json!({"result": {"content": [{"type": "text", "text": mark}, {"type": "image", "mimeType": "image/png", "data": "AAAA"}]}});
    let reply = chat.turn(
        daemon,
        "Go.",
        [calls(&[("/mine", json!({"a": 1})), ("act", image), ("/mine", json!({}))])],
    );
    for (id, answer) in
        pluck(&reply.message()["tool_calls"], "/id").into_iter().zip(["first", "last"]).rev()
    {
        chat.messages.push(json!({"role": "tool", "tool_call_id": id, "content": answer}));
    }
    chat.messages[1]["tool_calls"][0]["function"]["arguments"] = "{ \"a\": 1 }".into();
    chat
}

#[test]
fn a_mixed_round_is_joined_in_the_order_of_its_calls_even_among_identical_chats() {
    let daemon = Daemon::trusting("");
    let chats = ["one", "two"].map(|mark| (mark, mixed_round(&daemon, mark)));

    for (mark, chat) in chats {
        daemon.model.script([say("Done.")]);
        chat.send(&daemon).ok();

        let sent = daemon.model.last()["messages"].clone();
        assert_eq!(pluck(&sent, "/role"), ["user", "assistant", "tool", "tool", "tool", "user"]);
        assert_eq!(pluck(&sent, "/tool_call_id")[2..5], pluck(&sent[1]["tool_calls"], "/id"));
        assert_eq!(
            daemon.model.tool_results(),
            ["first", &format!("{mark}\n[image/png, 1 KB, attached]"), "last"]
        );
    }
    assert_eq!(daemon.received("tools/call").len(), 2);
}

#[test]
fn reasoning_that_the_client_drops_comes_back_with_its_own_calls() {
    let (daemon, mut chat) = (Daemon::with("upstreams.up.api = 'responses'"), Chat::new());
    chat.options["tools"] = json!([client_tool("mine")]);
    let output = json!([{"type": "reasoning", "encrypted_content": "opaque"}, {"type": "function_call", "call_id": "k", "name": "mine", "arguments": "{}"}]);
    chat.turn(
        &daemon,
        "Go.",
        [Step::json(200, json!({"output": output})), Step::json(200, json!({"output": []}))],
    );
    chat.messages.push(json!({"role": "tool", "tool_call_id": "k", "content": "42"}));

    chat.send(&daemon).ok();

    assert_eq!(
        pluck(&daemon.model.last()["input"], "/type"),
        ["message", "reasoning", "function_call", "function_call_output"]
    );
}

#[test]
fn a_deleted_turns_results_do_not_turn_up_under_another_question() {
    let (daemon, mut chat) = (Daemon::trusting(""), Chat::new());
    chat.learn(&daemon, "One.", "first", "Done.");
    chat.learn(&daemon, "Two.", "second", "Done.");
    for turn in 3..7 {
        chat.turn(&daemon, &turn.to_string(), [say("Yes.")]);
    }

    chat.messages.drain(2..4);

    assert_eq!(chat.remembered(&daemon), NOTHING);
}

#[test]
fn past_the_bound_it_is_the_oldest_results_that_are_left_out() {
    let (daemon, mut chat) = (Daemon::trusting("limits.max_result_bytes = 8_000_000"), Chat::new());
    for turn in 0..6 {
        let line = format!(
            r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"content":[{{"text":"{turn}$PAD"}}]}}}}"#
        );
        chat.turn(
            &daemon,
            "Next.",
            [
                calls(&[("read", json!({"lines": [line], "padding": 6_000_000}))]),
                say(&format!("{turn}.")),
            ],
        );
    }

    assert_eq!(
        chat.remembered(&daemon).iter().map(|result| &result[..1]).collect::<String>(),
        "345"
    );
}
