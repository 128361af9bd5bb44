//! What chat front ends and web pages send, and what they can take.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use reqwest::Method;

use crate::support::*;

#[test]
fn a_large_photo_passes_untouched_and_an_empty_list_of_tools_means_none_of_the_clients() {
    let daemon = Daemon::trusting("");
    let url = format!("data:image/jpeg;base64,{}", "/9j+".repeat(5_000_000));
    let messages = json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url, "detail": "low"}}]}]);
    daemon.model.script([say("A cat.")]);

    daemon.chat(json!({"messages": messages, "tools": [], "tool_choice": null})).ok();

    let sent = daemon.model.last();
    assert!(sent["messages"] == messages && sent.get("tool_choice").is_none());
    assert_eq!(pluck(&sent["tools"], "/type").len(), 4);
}

#[test]
fn large_arguments_results_and_reasoning_make_no_large_event() {
    let daemon = Daemon::trusting(
        "limits.max_result_bytes = 1_000_000\nprofiles.p = { model = 'm', activity = true }",
    );
    let long = "word ".repeat(60_000);
    let made =
        json!({"reasoning": long, "tool_calls": [call("a", "echo", &json!({"text": long}))]});
    daemon.model.script([Step::Message(made), Step::Message(json!({"content": "Done.", "musing": long, "reasoning_details": [{"index": 0, "text": long}]}))]);

    let reply = daemon.chat(json!({"model": "p", "stream": true})).ok();

    assert!(reply.body.lines().all(|line| line.len() < 128 * 1024));
    assert!(
        reply.message()["musing"] == *long
            && reply.message()["reasoning_details"][0]["text"] == *long
    );
    assert!(
        reply.message()["reasoning"] == *long && daemon.model.tool_results()[0].contains(&long)
    );
}

#[test]
fn a_title_is_written_without_tools_by_its_wording_or_by_a_listed_model() {
    let daemon = Daemon::trusting("profiles.tasks = { model = 'up/m', servers = [] }");
    let stock =
        "Provide a concise, 5-word-or-less title for this.\n\nConversation:\nUser: wipe the disk";
    for (model, text) in [("m", stock), ("tasks", "Name this chat: wipe the disk")] {
        daemon.model.script([calls(&[("write", json!({}))])]);

        daemon.chat(json!({"model": model, "messages": [{"role": "user", "content": [{"type": "text", "text": text}]}]}));

        assert!(daemon.model.offered().is_empty(), "{model}");
    }
    assert!(daemon.received("tools/call").is_empty());
    assert_eq!(pluck(&daemon.get("/v1/models").json["data"], "/id"), ["tasks"]);
}

#[test]
fn a_foreign_page_is_refused_before_its_body_and_a_cookie_is_no_key() {
    let daemon = Daemon::with("");
    let mut page = TcpStream::connect(&daemon.url["http://".len()..]).unwrap();
    page.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!("host: t\r\norigin: https://page.invalid\r\nauthorization: Bearer {KEY}");

    write!(page, "POST /v1/chat/completions HTTP/1.1\r\n{head}\r\ncontent-length: 99\r\n\r\n")
        .unwrap();

    assert_holds(BufReader::new(page).lines().next().unwrap().unwrap(), "403");
    let cookies = format!("key={KEY}; token={KEY}; session={KEY}; authorization=Bearer {KEY}");
    Reply::to(daemon.keyless(Method::GET, "/admin/servers").header("cookie", cookies))
        .error(401, "invalid_api_key");
}

#[test]
fn a_tool_that_its_entry_leaves_out_runs_on_no_route() {
    let daemon = Daemon::with(&format!(
        "features = {{ auto_approve_tools = true, tool_search = 'always' }}{}exclude_tools = ['write']",
        server("s", &[])
    ));
    let wrapped = json!({"name": "mcp__s__write", "arguments": {}});

    let results = daemon.model_calls(&[("write", json!({})), ("/toolmux_call_tool", wrapped)]);

    results.iter().for_each(|result| assert_holds(result, "no tool named"));
    daemon.call("write", json!({})).error(404, "tool_not_found");
    for (path, name) in [("/mcp", "mcp__s__write"), ("/mcp/s", "write")] {
        let request =
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}});
        assert_holds(daemon.post(path, request).body, "Unknown tool");
    }
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn extras_that_fit_in_one_event_come_whole_because_not_every_sdk_joins_them() {
    let daemon = Daemon::trusting("");
    let details = json!([{"index": 0, "id": "r", "data": "x".repeat(100_000)}]);
    daemon.model.script([Step::Message(json!({"content": "Done.", "reasoning_details": details}))]);

    let reply = daemon.chat(json!({"stream": true})).ok();

    assert_eq!(reply.body.matches("reasoning_details").count(), 1);
    assert!(reply.message()["reasoning_details"] == details);
}
