//! Model names, `/v1/models`, and the routes that pass through.

use crate::support::*;

fn listing(ids: &[&str]) -> Step {
    Step::json(
        200,
        json!({"data": ids.iter().map(|id| json!({"id": id, "context": 8})).collect::<Value>()}),
    )
}

#[test]
fn models_are_listed_by_upstream_with_all_that_strict_parsers_need() {
    let other = Model::start();
    let daemon = Daemon::with(&format!(
        "upstreams.other = {{ base_url = '{}', models = ['named', 'g*'] }}",
        other.url()
    ));
    daemon.model.script([listing(&["org/a"])]);
    other.script([listing(&["gpt", "hidden"])]);

    let models = daemon.get("/v1/models").ok().json;

    assert_eq!(pluck(&models["data"], "/id"), ["up/org/a", "other/gpt", "other/named"]);
    let first =
        json!({"id": "up/org/a", "object": "model", "created": 0, "owned_by": "up", "context": 8});
    assert_eq!(models["data"][0], first);
    assert_eq!(daemon.get("/v1/models/up/org/a").json, first);
    assert_eq!(daemon.get("/v1/models/up%2Forg%2Fa").json, first);
    daemon.get("/v1/models/up/b").error(404, "model_not_found");
    daemon.chat(json!({"model": "other/hidden"})).error(404, "model_not_found");
}

#[test]
fn a_bare_name_goes_to_the_one_upstream_that_lists_it_and_is_never_guessed() {
    let other = Model::start();
    let daemon = Daemon::with(&format!(
        "upstreams.other = {{ base_url = '{}', models = ['both', 'theirs'] }}",
        other.url()
    ));
    daemon.model.script([listing(&["both", "ours:latest"]), say("from up")]);
    other.script([say("from other")]);

    assert_eq!(daemon.chat(json!({"model": "ours"})).ok().text(), "from up");
    assert_eq!(daemon.chat(json!({"model": "theirs"})).ok().text(), "from other");
    assert_holds(
        daemon.chat(json!({"model": "both"})).error(404, "model_not_found"),
        "`up/both`, `other/both`",
    );
    assert_holds(
        daemon.chat(json!({"model": "neither"})).error(404, "model_not_found"),
        "/v1/models",
    );
}

#[test]
fn with_one_upstream_any_name_goes_to_it_whole() {
    let daemon = Daemon::with("");
    daemon.model.script([say("hi")]);

    assert_eq!(daemon.chat(json!({"model": "meta/llama"})).ok().json["model"], "meta/llama");
    assert_eq!(daemon.model.last()["model"], "meta/llama");
}

#[test]
fn embeddings_and_completions_pass_through() {
    let daemon = Daemon::trusting("");
    daemon.model.script([
        Step::Http(200, "", r#"{"data": [0.10]}"#.into()),
        Step::json(404, json!({"error": "No such model."})),
    ]);

    assert_eq!(
        daemon.post("/v1/embeddings", json!({"model": "up/e", "input": "x"})).ok().body,
        r#"{"data": [0.10]}"#
    );
    assert_eq!(daemon.model.last(), json!({"model": "e", "input": "x"}));
    assert_eq!(
        daemon.post("/v1/completions", json!({"model": "m"})).error(404, "upstream_error"),
        "No such model."
    );
    assert!(
        daemon
            .model
            .requests()
            .iter()
            .map(|request| &request.path)
            .eq(["/v1/embeddings", "/v1/completions"])
    );
}
