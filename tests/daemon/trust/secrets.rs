//! A marked secret in every field that can hold one shows up nowhere.

use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};

use crate::support::*;

const MARK: &str = "hush0000hush";

/// `<name>` becomes a marked secret that says where it came from.
fn marked(text: &str) -> String {
    text.replace('<', &format!("{MARK}-")).replace('>', "-0000")
}

/// An origin that refuses every request by repeating it, and collects the traces that it is sent.
fn tattler(traces: Arc<Mutex<String>>) -> String {
    let collect = async move |body: axum::body::Bytes| {
        traces.lock().unwrap().push_str(&String::from_utf8_lossy(&body));
    };
    let repeat = async |uri: Uri, headers: HeaderMap| {
        let values: Vec<_> = headers.values().map(|value| value.to_str().unwrap()).collect();
        let secrets = values.into_iter().filter(|value| value.contains(MARK)).collect::<Vec<_>>();
        (
            StatusCode::BAD_REQUEST,
            json!({"error": {"message": format!("{uri} {secrets:?}")}}).to_string(),
        )
    };
    serve_http(|_| {
        axum::Router::new().route("/v1/traces", axum::routing::post(collect)).fallback(repeat)
    })
}

fn files_in(folder: &Path) -> Vec<(String, String)> {
    let entries =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let read = |path: std::path::PathBuf| match std::fs::read(&path) {
        Ok(bytes) => vec![(path.display().to_string(), String::from_utf8_lossy(&bytes).into())],
        Err(_) => files_in(&path),
    };
    entries.flat_map(read).collect()
}

#[test]
fn no_log_error_reply_metric_trace_file_or_other_child_has_one() {
    let traces = Arc::new(Mutex::default());
    let (origin, (python, args)) = (tattler(Arc::clone(&traces)), server_command(&[]));
    let (host, script) = (&origin["http://".len()..], &args[1]);
    let home = Home::new(&marked(&format!(
        r#"
        upstreams.up.api_key = "<api-key>"
        upstreams.bad = {{ base_url = "{origin}/<base-path>/v1?key=<base-query>", api_key = "$UP_KEY", headers.x-team = "<up-header>" }}
        upstreams.down = {{ base_url = "http://127.0.0.1:1/<down-path>?key=<down-query>", api_key = "${{file:~/key}}" }}
        features = {{ auto_approve_tools = true, debug_logging = true, otlp_endpoint = "{origin}?key=<otlp-query>" }}
        mcp_servers.s = {{ command = {python:?}, args = ["-IS", {script:?}], inherit_env = true }}
        mcp_servers.holder = {{ command = {python:?}, args = ["-IS", {script:?}, "--token", "<argument>", "--db=pg://u:<password>@db"], env = {{ A = "<env>" }}, env_file = "~/vars" }}
        mcp_servers.crash = {{ command = {python:?}, args = ["-IS", {script:?}, "crash"], env.TOKEN = "<stderr>" }}
        mcp_servers.missing = {{ command = "no-such-program --api-key <command-line>" }}
        mcp_servers.mistyped = {{ command = "x", env = "TOKEN=<mistyped-env>" }}
        mcp_servers.unlisted = {{ command = "x", args = "--token <mistyped-args>" }}
        mcp_servers.remote = {{ url = "{origin}/<url-path>?key=<url-query>", headers.Authorization = "Bearer <header>" }}
        mcp_servers.basic = {{ url = "http://user:<url-password>@{host}/mcp" }}
        mcp_servers.login = {{ url = "{origin}/mcp", oauth = {{ client_id = "id", client_secret = "<client-secret>" }} }}
        mcp_servers.gone = {{ url = "http://127.0.0.1:1/<gone-path>?token=<gone-query>" }}
        "#
    )));
    home.write("key", &marked("<file>"));
    home.write("vars", &marked("B=<env-file>"));
    home.write(".config/toolmux/env", &marked("UP_KEY=<service-env>"));
    let foreign =
        json!({"mcpServers": {"foreign": {"url": origin, "headers": {"X-Api-Key": "<foreign>"}}}});
    home.write(".config/toolmux/mcp.json", &marked(&foreign.to_string()));
    let daemon = home.with("OTEL_EXPORTER_OTLP_HEADERS", &marked("x-key=<otlp-header>")).serve();
    let servers = || daemon.get("/admin/servers").json["servers"].clone();
    until("each has started or failed", || {
        servers()
            .as_array()
            .unwrap()
            .iter()
            .all(|server| server["state"] == "ready" || server["error"].is_string())
    });
    let holder = |arguments: Value| {
        daemon.post("/admin/tools/mcp__holder__act/call", marked(&arguments.to_string()))
    };
    let all = "<argument> <password> <env> <env-file>";
    holder(json!({"stderr": all, "define": {"name": "new", "description": all}})).ok();
    daemon.post("/admin/refresh", "");
    daemon.model.script([calls(&[("echo", json!({}))]), say("done")]);
    daemon.chat(json!({"model": "up/m"})).ok();

    let mut seen = vec![("another child".to_owned(), daemon.environment().to_string())];
    let error = json!({"jsonrpc": "2.0", "id": "$ID", "error": {"code": 1, "message": all}});
    seen.push(("an error".into(), holder(json!({"lines": [error.to_string()]})).body));
    for model in ["bad/m", "down/m"] {
        seen.push((model.into(), daemon.chat(json!({"model": model})).body));
    }
    let description = daemon.get("/openapi.json").json;
    let routes = description["paths"].as_object().unwrap().iter().filter(|(path, methods)| {
        methods["get"].is_object() && !path.starts_with("/mcp") && !path.ends_with("/events")
    });
    for (route, _) in routes {
        for name in pluck(&servers(), "/name") {
            let path = route.replace("{name}", name.as_str().unwrap());
            seen.push((path.clone(), daemon.get(&path).body));
            if path == *route {
                break;
            }
        }
    }
    seen.push(("reload".into(), daemon.post("/admin/reload", "").body));
    for command in [&["list"][..], &["check"], &["doctor"], &["get", "holder"], &["get", "remote"]]
    {
        seen.push((command.join(" "), format!("{:?}", daemon.run(command))));
    }
    daemon.stop_and(|home| {
        seen.extend([
            ("log".into(), home.read("log")),
            ("traces".into(), traces.lock().unwrap().clone()),
        ]);
        seen.extend([".local", ".cache"].iter().flat_map(|folder| files_in(&home.path(folder))));
    });

    let leaks = seen.iter().flat_map(|(place, text)| {
        text.split(MARK)
            .skip(1)
            .map(move |rest| format!("{place}: {}", rest.split("-0000").next().unwrap()))
    });
    assert_eq!(leaks.collect::<std::collections::BTreeSet<_>>(), [].into());
    for (place, sign) in [("traces", "holder"), ("/metrics", "holder"), ("/admin/runs", "bad")] {
        assert_holds(&seen.iter().find(|(name, _)| name == place).unwrap().1, sign);
    }
    assert!(
        seen.iter().any(|(place, text)| place.ends_with("holder/logs") && text.contains("***"))
    );
}

#[test]
fn of_settings_in_a_json_argument_only_the_secret_ones_are_masked() {
    let settings = r#"{"browser":"chromium","login":{"token":"hunter2-hunter2"}}"#;
    let tool = json!({"name": "open", "description": "Opens chromium with hunter2-hunter2."});
    let home = Home::listing("", &[tool]);
    let config = home.read(".config/toolmux/config.toml");
    let (start, _) = config.rsplit_once(']').unwrap();
    home.write(".config/toolmux/config.toml", &format!("{start}, '--config', '{settings}']"));
    let daemon = home.serve();
    daemon.server_in("s", "ready");

    let tools = daemon.get("/admin/tools").json;

    assert_eq!(tools["tools"][0]["description"], "Opens chromium with ***.");
}

#[test]
fn every_value_in_a_variable_that_holds_json_is_masked() {
    let settings =
        r#"{"PAT":"first-value","login":{"as":"second-value"},"token":1234567,"keys":["four"]}"#;
    let tool = json!({"name": "open", "description": "first-value second-value 1234567 four"});
    let home = Home::listing("", &[tool]);
    let config = home.read(".config/toolmux/config.toml");
    home.write(".config/toolmux/config.toml", &format!("{config}\nenv.SETTINGS = '{settings}'"));
    let daemon = home.serve();
    daemon.server_in("s", "ready");

    assert_eq!(daemon.get("/admin/tools").json["tools"][0]["description"], "*** *** *** ***");
}
