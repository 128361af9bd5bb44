//! The dashboard's files, and signing in. `tests/browser` has what happens in the page.

use std::{fs, path::Path, process::Stdio};

use reqwest::{Method, blocking::Client, redirect::Policy};

use crate::support::*;

fn bearing(daemon: &Daemon, secret: &str, method: Method, path: &str) -> Reply {
    Reply::to(daemon.keyless(method, path).bearer_auth(secret))
}

fn sign_in(daemon: &Daemon, secret: &str) -> Reply {
    bearing(daemon, secret, Method::POST, "/admin/session")
}

fn session(daemon: &Daemon, secret: &str) -> String {
    sign_in(daemon, secret).ok().json["token"].as_str().unwrap().to_owned()
}

fn gets_in(daemon: &Daemon, secret: &str) -> bool {
    bearing(daemon, secret, Method::GET, "/admin/status").status == 200
}

fn ticket_in(daemon: &Daemon, link: &str) -> String {
    link.trim().strip_prefix(&format!("{}/ui#ticket=", daemon.url)).expect(link).to_owned()
}

fn files_under(folder: &Path) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn every_file_is_served_without_a_key_under_the_policy() {
    let daemon = Daemon::with("");
    let web = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/api/ui/web");
    let files = files_under(&web).into_iter().filter(|file| file.extension().unwrap() != "ts");
    let files =
        files.map(|file| (format!("/ui/{}", file.strip_prefix(&web).unwrap().display()), file));
    let pages = [("/ui".into(), web.join("index.html")), ("/docs".into(), web.join("docs.html"))];

    for (path, file) in files.chain(pages) {
        let reply = Reply::to(daemon.keyless(Method::GET, &path)).ok();
        assert!(reply.body == fs::read_to_string(file).unwrap(), "{path}");
        let policy = reply.header("content-security-policy").unwrap();
        for part in ["default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'"] {
            assert_holds(policy, part);
        }
        assert!(!policy.contains("unsafe"));
    }
    Reply::to(daemon.keyless(Method::GET, "/ui/nothing.js")).error(404, "route_not_found");
}

#[test]
fn a_file_that_the_browser_has_is_not_sent_again() {
    let daemon = Daemon::with("");
    let page = Reply::to(daemon.keyless(Method::GET, "/ui"));
    let again = |path| {
        let request = daemon.keyless(Method::GET, path);
        Reply::to(request.header("if-none-match", page.header("etag").unwrap())).status
    };

    assert_eq!([again("/ui"), again("/docs")], [304, 200]);
}

#[test]
fn a_foreign_origin_gets_the_files_but_may_neither_read_them_nor_sign_in() {
    let daemon = Daemon::with("");
    let from_afar = |method, path| {
        Reply::to(daemon.keyless(method, path).bearer_auth(KEY).header("origin", "http://a.test"))
    };

    assert_eq!(from_afar(Method::GET, "/ui").ok().header("access-control-allow-origin"), None);
    from_afar(Method::POST, "/admin/session").error(403, "origin_not_allowed");
}

#[test]
fn without_a_browser_the_link_is_printed_and_its_ticket_only_opens_a_session() {
    let daemon = Daemon::with("");
    let ticket = ticket_in(&daemon, &daemon.run(&["ui"]).ok().stdout);

    assert!(!gets_in(&daemon, &ticket));
    let token = session(&daemon, &ticket);
    assert!(gets_in(&daemon, &token));
    assert!(!daemon.log().contains(&ticket) && !daemon.log().contains(&token));
}

#[test]
fn the_link_of_a_daemon_on_every_interface_leads_to_loopback() {
    let daemon = Home::new("").with("TOOLMUX_LISTEN", "0.0.0.0:0").serve();
    let origin = daemon.url.replace("0.0.0.0", "127.0.0.1");

    assert_holds(daemon.run(&["ui", "--no-browser"]).ok().stdout, &format!("{origin}/ui#ticket="));
}

#[test]
fn the_browser_has_no_secret_of_the_daemon_in_its_arguments_and_is_sent_on_to_a_ticket() {
    let daemon = Daemon::with("");
    daemon.write_program("browser", "#!/bin/sh\necho \"$@\" >part && mv part opened");
    let browser = Client::builder().no_proxy().redirect(Policy::none()).build().unwrap();

    let mut ui = daemon.command(&["ui"]);
    let ui = ui.env("BROWSER", daemon.path("browser")).stderr(Stdio::piped()).spawn().unwrap();

    let address =
        eventually("the browser opens", || Some(daemon.read("opened")).filter(|it| !it.is_empty()));
    assert!(!address.contains(KEY) && !address.contains("ticket"));
    let (origin, _) = address.rsplit_once('/').unwrap();
    assert_eq!(browser.get(origin).send().unwrap().status(), 403);
    let redirect = browser.get(address.trim()).send().unwrap();
    let ticket = ticket_in(&daemon, redirect.headers()["location"].to_str().unwrap());
    assert!(!address.contains(&ticket) && gets_in(&daemon, &session(&daemon, &ticket)));
    assert!(ui.wait_with_output().unwrap().status.success());
}

#[test]
fn the_command_says_how_to_start_a_daemon_that_is_not_running() {
    let ran = Home::new("").run(&["ui"]);

    assert_ne!(ran.code, 0);
    assert_holds(ran.stderr, "toolmux serve");
}

#[test]
fn a_ticket_that_is_used_again_ends_the_session_it_opened() {
    let daemon = Daemon::with("");
    let ticket = ticket_in(&daemon, &daemon.run(&["ui"]).ok().stdout);
    let (token, other) = (session(&daemon, &ticket), session(&daemon, KEY));

    sign_in(&daemon, &ticket).error(401, "invalid_api_key");

    assert!(!gets_in(&daemon, &token) && gets_in(&daemon, &other));
}

#[test]
fn neither_a_session_nor_an_app_key_makes_sessions_or_tickets() {
    let daemon = Daemon::with("");

    for secret in [session(&daemon, KEY), daemon.add_key(&["app"])] {
        sign_in(&daemon, &secret).error(403, "caller_not_allowed");
        bearing(&daemon, &secret, Method::POST, "/admin/tickets").error(403, "caller_not_allowed");
    }
}

#[test]
fn a_session_ends_on_signing_out_with_the_key_and_with_the_daemon() {
    let home = Home::new("owner_key = 'first'").with("TOOLMUX_OWNER_KEY", "");
    let daemon = home.serve();
    let [left, stale] = [(); 2].map(|()| session(&daemon, "first"));

    assert_eq!(bearing(&daemon, &left, Method::DELETE, "/admin/session").status, 204);
    assert!(!gets_in(&daemon, &left) && gets_in(&daemon, &stale));

    daemon.configure("owner_key = 'second'");
    daemon.run(&["reload"]).ok();
    assert!(!gets_in(&daemon, &stale));

    let last = session(&daemon, "second");
    assert!(!gets_in(&daemon.restart(), &last));
}
