//! What a model reads of a tool's result.

use crate::support::*;

fn returning(result: Value) -> (&'static str, Value) {
    ("act", json!({"result": result}))
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[test]
fn every_kind_of_result_becomes_text_that_is_never_blank() {
    let link = json!({"type": "resource_link", "uri": "file:///a"});
    let cases = [
        (
            json!({"content": [text("a"), {"type": "resource", "resource": {"uri": "x", "text": "b"}}]}),
            "a\nb",
        ),
        (json!({"content": [text(r#"{"n": 1}"#)], "structuredContent": {"n": 1}}), r#"{"n": 1}"#),
        (json!({"content": [], "structuredContent": [1]}), "[1]"),
        (json!({"content": [text("")]}), "(The tool returned no output.)"),
        (json!({"content": [text("No such file")], "isError": true}), "Error: No such file"),
        (
            json!({"content": [{"type": "audio", "mimeType": "audio/wav", "data": "A".repeat(4000)}]}),
            "[audio/wav, 3 KB, not shown]",
        ),
        (json!({"content": [link]}), r#"{"type": "resource_link", "uri": "file:///a"}"#),
    ];

    let results =
        Daemon::trusting("").model_calls(&cases.clone().map(|(result, _)| returning(result)));

    assert_eq!(results, cases.map(|(_, expected)| expected));
}

#[test]
fn a_large_result_is_cut_between_characters_whichever_field_it_is_in() {
    let daemon = Daemon::trusting("limits.max_result_bytes = 1001");
    let summary_and_rows =
        json!({"content": [text("Found.")], "structuredContent": {"rows": "r".repeat(5000)}});

    let results = daemon.model_calls(&[
        returning(json!({"content": [text(&"é".repeat(1000))]})),
        returning(summary_and_rows),
    ]);

    let start = format!("{}\n\n[The result was cut: it has about 2 KB.", "é".repeat(400));
    assert!(
        results[0].starts_with(&start)
            && results[0].contains("offset 800")
            && results[0].len() <= 1001
    );
    assert!(results[1].starts_with("Found.\n{\"rows\": \"rrr") && results[1].len() < 1200);
}

#[test]
fn images_follow_all_tool_messages_and_become_notes_for_a_model_that_refuses_them() {
    let daemon = Daemon::trusting("");
    let image =
        returning(json!({"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]}));
    daemon.model.script([
        calls(&[image, ("echo", json!({}))]),
        Step::json(400, json!({"error": "Text only."})),
        say("done"),
    ]);

    daemon.chat(json!({})).ok();

    let with_image = daemon.model.request(1)["messages"].clone();
    assert_eq!(pluck(&with_image, "/role"), ["user", "assistant", "tool", "tool", "user"]);
    assert_eq!(with_image[4]["content"][1]["image_url"]["url"], "data:image/png;base64,AAAA");
    assert_eq!(daemon.model.last()["messages"].as_array().unwrap().len(), 4);
    assert_eq!(daemon.model.tool_results(), ["[image/png, 1 KB, not shown]", "{}"]);
    assert_eq!(daemon.received("tools/call").len(), 2);
}

#[test]
fn a_rate_limit_is_no_reason_to_drop_an_image() {
    let daemon = Daemon::trusting("");
    let image =
        returning(json!({"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]}));
    daemon
        .model
        .script([calls(&[image]), Step::Http(429, "retry-after: 60\r\n", "Slow down.".into())]);

    daemon.chat(json!({})).error(429, "upstream_error");
}

#[test]
fn an_image_is_found_however_a_server_spells_it() {
    let daemon = Daemon::trusting("");
    for image in [
        json!({"source": {"type": "base64", "media_type": "image/jpeg", "data": "aGk="}}),
        json!({"mimeType": "image/jpeg", "data": "data:image/jpeg;base64,aGk="}),
        json!({"mime_type": "image/jpg", "data": "aGk="}),
    ] {
        daemon.model_calls(&[returning(json!({"content": [image]}))]);
        assert_holds(&daemon.model.last()["messages"], r#""data:image/jpeg;base64,aGk=""#);
    }

    let empty = json!({"content": [{"type": "image", "mimeType": "image/png", "data": ""}]});
    let results = daemon.model_calls(&[returning(json!({"content": "plain"})), returning(empty)]);
    assert!(results[0] == "plain" && !results[1].contains("attached"), "{results:?}");
}
