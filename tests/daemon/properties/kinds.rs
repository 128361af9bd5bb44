//! Faults that providers are known for, tried on every way through the daemon.

use super::ways::{self, Way};
use super::wire::{Call, Dialect, Speech};
use crate::support::*;

/// Calls of the tools of `s`, each an id, a name and arguments.
fn calling(calls: &[(&str, &str, Value)]) -> Speech {
    let call = |(id, tool, arguments): &(&str, &str, Value)| Call {
        id: (*id).into(),
        name: format!("mcp__s__{tool}"),
        arguments: arguments.clone(),
    };
    Speech { calls: calls.iter().map(call).collect(), ..Speech::default() }
}

/// Has the model do `step` and then finish, and gives the results that it read.
fn results_of(way: Way, daemon: &Daemon, step: Step) -> Vec<String> {
    let answer = way.ask(daemon, [step, way.step(&Speech::saying("Done."))]);
    assert_eq!((&*answer.text, answer.error), ("Done.", None), "{way:?}");
    way.dialect.results(&daemon.model.last())
}

/// The reply with one part of its text replaced.
fn altered(way: Way, speech: &Speech, from: &str, to: &str) -> Step {
    match way.is_streamed {
        true => Step::Stream(vec![speech.stream(way.dialect).replace(from, to).into()]),
        false => Step::Http(200, "", speech.whole(way.dialect).to_string().replace(from, to)),
    }
}

/// Every string under one of these keys.
fn strings<'a>(value: &'a Value, keys: &[&str]) -> Vec<&'a str> {
    let members = value.as_object().into_iter().flatten();
    let own = members.clone().filter(|(key, _)| keys.contains(&key.as_str()));
    let inner = members.map(|(_, inner)| inner).chain(value.as_array().into_iter().flatten());
    own.filter_map(|(_, text)| text.as_str())
        .chain(inner.flat_map(|inner| strings(inner, keys)))
        .collect()
}

#[test]
fn calls_with_blank_shared_or_used_ids_each_get_their_own_result() {
    let daemon = ways::daemon("", "");
    let echo = |id, number| (id, "echo", json!({"limit": number}));
    for way in Way::all() {
        let first = calling(&[echo("same", 1), echo("same", 2), echo("", 3)]);
        way.hear(&daemon, &[first, calling(&[echo("same", 4)]), Speech::saying("Done.")]);

        let sent = daemon.model.last();
        assert_eq!(
            way.dialect.results(&sent),
            [1, 2, 3, 4].map(|n| format!(r#"{{"limit":{n}}}"#)),
            "{way:?}"
        );
        let mut ids = strings(&sent, &["id", "call_id", "tool_call_id", "tool_use_id"]);
        ids.sort_unstable();
        let uses: Vec<_> = ids.chunk_by(PartialEq::eq).map(<[_]>::len).collect();
        assert!(uses == [2; 4] && !ids[0].is_empty(), "{way:?}: {ids:?}");
    }
}

#[test]
fn arguments_that_are_no_object_are_neither_run_nor_sent_back() {
    let daemon = ways::daemon("", "");
    for way in Way::all() {
        let speech = calling(&[("a", "write", json!(["unsendable"])), ("b", "ech", json!({}))]);
        let results = results_of(way, &daemon, way.step(&speech));

        assert_holds(&results[0], "not a JSON object");
        assert_holds(&results[1], "mcp__s__echo");
        assert!(!daemon.model.last().to_string().contains("unsendable"), "{way:?}");
    }
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn null_arguments_mean_none_and_a_quoted_number_is_a_number() {
    let daemon = ways::daemon("", "");
    for way in Way::all() {
        let speech = calling(&[("a", "echo", Value::Null), ("b", "echo", json!({"limit": "12"}))]);
        assert_eq!(
            results_of(way, &daemon, way.step(&speech)),
            ["{}", r#"{"limit":12}"#],
            "{way:?}"
        );
    }
}

#[test]
fn a_stream_that_ends_after_any_event_before_its_finish_runs_nothing() {
    let daemon = ways::daemon("", "");
    let speech =
        Speech { text: vec!["First.".into()], ..calling(&[("a", "write", json!({"path": "p"}))]) };
    for way in Way::streamed() {
        let events = speech.events(way.dialect);
        let said = events.iter().position(|event| event.to_string().contains("First.")).unwrap();
        let finish = events.len() - if way.dialect == Dialect::Anthropic { 2 } else { 1 };
        for end in said + 1..=finish {
            let answer = way.ask(&daemon, [Step::events(events[..end].to_vec())]);
            assert_holds(answer.error.unwrap_or_default(), "broke off");
        }
    }
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn an_error_inside_a_200_keeps_its_words_and_stops_the_rounds_calls() {
    let daemon = ways::daemon("", "");
    let error = json!({"type": "error", "error": {"type": "invalid_request_error", "code": 400, "message": "Not today."}});
    let speech = Speech { text: vec!["First.".into()], ..calling(&[("a", "write", json!({}))]) };
    for way in Way::all() {
        let mut events = speech.events(way.dialect);
        events.insert(events.len() - 1, error.clone());
        let step =
            if way.is_streamed { Step::events(events) } else { Step::json(200, json!([error])) };
        assert_holds(way.ask(&daemon, [step]).error.unwrap_or_default(), "Not today.");
    }
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn silence_times_out_and_a_body_left_open_after_the_end_is_not_waited_for() {
    let daemon = ways::daemon("", ", timeout_secs = 1");
    for way in Way::streamed() {
        let stream = Speech::saying("All said.").stream(way.dialect);
        let [whole, part] = [&stream[..], &stream[..stream.find("said").unwrap()]].map(|sent| {
            let (sender, step) = Step::live();
            sender.send(sent.into()).unwrap();
            way.ask(&daemon, [step])
        });
        assert_eq!((&*whole.text, whole.error), ("All said.", None));
        assert_holds(part.error.unwrap_or_default(), "timeout_secs");
    }
}

#[test]
fn comments_pings_and_a_missing_space_change_nothing_and_a_call_in_text_stays_text() {
    let daemon = ways::daemon("", "");
    let text = r#"<tool_call> {"name": "mcp__s__write"} </tool_call>"#;
    for way in Way::all() {
        let noise = "\n\n: busy\n\nevent: ping\ndata:{\"type\":\"ping\"}\n\n";
        let answer = way.ask(&daemon, [altered(way, &Speech::saying(text), "\n\n", noise)]);
        assert_eq!((&*answer.text, answer.tokens), (text, json!(10)), "{way:?}");
    }
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn reasoning_goes_back_to_its_maker_with_its_seal() {
    let daemon = ways::daemon("", "");
    for way in Way::all() {
        let speech =
            Speech { thought: "Let me see.".into(), ..calling(&[("a", "echo", json!({}))]) };
        results_of(way, &daemon, way.step(&speech));

        let sent = daemon.model.last();
        assert_holds(&sent, "Let me see.");
        let seals = strings(&sent, &["signature", "encrypted_content"]);
        assert_eq!(seals.len(), usize::from(way.dialect != Dialect::Chat), "{way:?}");
    }
}

#[test]
fn a_connection_that_was_closed_between_rounds_costs_no_call_twice() {
    let daemon = ways::daemon("", "");
    for way in Way::all() {
        let steps = [
            way.step(&calling(&[("a", "write", json!({}))])),
            Step::HangUp,
            way.step(&Speech::saying("Done.")),
        ];
        assert_eq!(way.ask(&daemon, steps).text, "Done.");
    }
    assert_eq!(daemon.received("tools/call").len(), Way::all().count());
}

#[test]
fn nothing_blank_goes_upstream_and_no_image_as_text() {
    let daemon = ways::daemon("", "");
    let giving = |id, content: Value| (id, "act", json!({"result": {"content": content}}));
    let calls = [
        giving("a", json!([{"type": "image", "mimeType": "image/png", "data": "cGljdHVyZQ=="}])),
        giving("b", json!([])),
        giving("c", json!([{"type": "text", "text": " \n"}])),
    ];
    for way in Way::all() {
        let results = results_of(way, &daemon, way.step(&calling(&calls)));

        assert_eq!(results.len(), 3);
        assert!(
            results.iter().all(|text| !text.trim().is_empty() && !text.contains("cGlj")),
            "{way:?}: {results:?}"
        );
        assert!(!strings(&daemon.model.last(), &["content", "text"]).contains(&""), "{way:?}");
    }
}

#[test]
fn schemas_and_names_are_made_fit_for_every_dialect() {
    let schema = json!({"$schema": "x", "anyOf": [
        {"properties": {"zebra": {"type": "array"}, "title": {"$ref": "#/$defs/gone"}}, "required": ["zebra"]},
        {"properties": {"apple": true}}]});
    let home = Home::listing(
        "",
        &[json!({"name": format!("9 a.b/{}", "long".repeat(20)), "inputSchema": schema})],
    );
    let config = home.read(".config/toolmux/config.toml");
    home.write(
        ".config/toolmux/config.toml",
        &(Dialect::upstreams(&home.model.url(), "") + &config),
    );
    let daemon = home.serve();
    for way in Way::all() {
        way.hear(&daemon, &[Speech::saying("Hi.")]);

        let tools = &daemon.model.last()["tools"];
        assert_holds(
            tools,
            r#""properties":{"zebra":{"type":"array","items":{}},"title":{},"apple":{}}"#,
        );
        assert!(
            !["$schema", "anyOf", "required"].iter().any(|key| tools.to_string().contains(key)),
            "{tools}"
        );
        let is_legal = |name: &&str| {
            name.len() <= 64
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        assert_eq!(strings(tools, &["name"]).into_iter().filter(is_legal).count(), 2, "{tools}");
    }
}

#[test]
fn with_no_tools_nothing_that_depends_on_them_is_sent_and_instructions_are_one_message() {
    let profiles = Dialect::ALL.map(|dialect| {
        format!(
            "profiles.{} = {{ model = {:?}, servers = [], system_prompt = 'Ours.' }}\n",
            dialect.name(),
            dialect.model()
        )
    });
    let daemon = ways::daemon(&profiles.concat(), "");
    for way in Way::all() {
        let (path, mut request) = way.request();
        let messages =
            json!([{"role": "system", "content": "Theirs."}, {"role": "user", "content": "Go."}]);
        request[if way.serves_responses { "input" } else { "messages" }] = messages;
        let changes = json!({"model": way.dialect.name(), "tools": [], "tool_choice": "auto", "parallel_tool_calls": true});
        request.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        daemon.model.script([way.step(&Speech::saying("Hi."))]);
        assert_holds(daemon.posting(path, request).send().unwrap().text().unwrap(), "Hi.");

        let sent = daemon.model.last();
        assert!(!sent.to_string().contains("tool"), "{way:?}: {sent}");
        assert!(
            ["Ours.", "Theirs."].iter().all(|text| sent.to_string().matches(text).count() == 1),
            "{way:?}: {sent}"
        );
        assert!(
            strings(&sent, &["role"]).iter().filter(|role| **role == "system").count() <= 1,
            "{way:?}: {sent}"
        );
    }
}

#[test]
fn a_client_that_hangs_up_drops_the_upstream_request() {
    let daemon = ways::daemon("", "");
    for (before, way) in Way::streamed().enumerate() {
        let (sender, step) = Step::live();
        daemon.model.script([step]);
        let stream = Speech::saying("Not finished").stream(way.dialect);
        sender.send(stream[..stream.find("finished").unwrap()].into()).unwrap();
        let (path, request) = way.request();

        drop(daemon.posting(path, request).send().unwrap());

        until("the upstream is hung up on", || daemon.model.hang_ups() > before);
    }
}
