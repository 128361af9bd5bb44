//! Who gets in: the key, the control socket and web pages.

use std::os::unix::fs::PermissionsExt;

use reqwest::Method;

use crate::support::*;

#[test]
fn every_described_route_but_two_needs_the_key() {
    let daemon = Daemon::with("");
    let description = Reply::to(daemon.keyless(Method::GET, "/openapi.json")).ok().json;
    Reply::to(daemon.keyless(Method::GET, "/healthz")).ok();

    let routes = description["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| !["/healthz", "/openapi.json"].contains(&path.as_str()));
    assert!(routes.clone().count() > 15);
    for (path, methods) in routes {
        for method in methods.as_object().unwrap().keys() {
            let request = || daemon.keyless(method.to_uppercase().parse().unwrap(), path);
            assert_holds(Reply::to(request()).error(401, "invalid_api_key"), "toolmux key");
            Reply::to(request().bearer_auth(&KEY[1..])).error(401, "invalid_api_key");
        }
    }
}

#[test]
fn the_key_is_made_once_kept_private_and_printed_alone() {
    let home = Home::new("").with("TOOLMUX_OWNER_KEY", "");
    let key = home.run(&["key"]).stdout;
    let daemon = home.serve();

    assert!(key.len() > 40 && key.lines().count() == 1);
    Reply::to(daemon.keyless(Method::GET, "/admin/servers").bearer_auth(key.trim())).ok();
    assert!(!daemon.log().contains(key.trim()));
    for (name, mode) in [("", 0o700), ("owner.key", 0o600), ("toolmux.sock", 0o600)] {
        let file = daemon.path(".local/state/toolmux").join(name).metadata().unwrap();
        assert_eq!(file.permissions().mode() & 0o777, mode, "{name}");
    }
}

#[test]
fn the_control_socket_needs_no_key_but_refuses_what_our_servers_start() {
    let daemon = Daemon::with(&server("s", &[]));
    let toolmux = env!("CARGO_BIN_EXE_toolmux");

    assert_eq!(daemon.run(&["approve"]).code, 0);
    for command in [
        json!([toolmux, "approve"]),
        json!(["setsid", "env", "-u", "TOOLMUX_CHILD", toolmux, "approve"]),
    ] {
        let run = format!("subprocess.run({command}, capture_output=True, text=True).stderr");
        assert_holds(
            crate::sandbox::attempt(&daemon, &run),
            "no process that an MCP server started",
        );
    }
}

#[test]
fn a_foreign_page_is_refused_everywhere_even_with_the_key_and_a_matching_host() {
    let daemon = Daemon::with("");
    for path in ["/healthz", "/admin/servers", "/nowhere"] {
        for origin in ["http://rebound.example:8665", "null", "http://127.0.0.1:1"] {
            let request =
                daemon.keyless(Method::GET, path).bearer_auth(KEY).header("origin", origin);
            let reply = Reply::to(request.header("host", "rebound.example:8665"));

            assert_holds(reply.error(403, "origin_not_allowed"), "allowed_origins");
            assert_eq!(reply.header("access-control-allow-origin"), None);
        }
    }
    Reply::to(daemon.keyless(Method::GET, "/healthz").header("origin", &daemon.url)).ok();
}

#[test]
fn a_listed_page_gets_its_preflight_and_still_needs_the_key() {
    let daemon = Daemon::with("allowed_origins = ['app://obsidian.md']");
    let from_page = |method| {
        daemon.keyless(method, "/v1/chat/completions").header("origin", "app://obsidian.md")
    };

    let preflight = Reply::to(
        from_page(Method::OPTIONS)
            .header("access-control-request-headers", "authorization, x-stainless-os"),
    );
    let keyless = Reply::to(from_page(Method::POST));

    assert_eq!(
        (preflight.status, preflight.header("access-control-allow-headers")),
        (204, Some("authorization, x-stainless-os"))
    );
    assert_eq!(
        (keyless.status, keyless.header("access-control-allow-origin")),
        (401, Some("app://obsidian.md"))
    );
}

#[test]
fn a_wrong_path_or_method_gets_a_hint() {
    let daemon = Daemon::with("");

    assert_holds(
        daemon.post("/chat/completions", "{}").error(404, "route_not_found"),
        "base URL with /v1",
    );
    assert_holds(daemon.get("/v1/chat/completions").error(405, "method_not_allowed"), "GET");
}

#[test]
fn the_key_is_still_printed_while_the_file_has_a_bad_edit() {
    assert_eq!(Home::new("oops").run(&["key"]).ok().stdout, format!("{KEY}\n"));
}
