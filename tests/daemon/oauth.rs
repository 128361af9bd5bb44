//! Logging in to remote servers, and staying logged in.

mod issuers;
mod provider;

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::{fs, thread};

use reqwest::blocking::{Client, Response};
use url::Url;

use crate::support::*;
use provider::Provider;

/// A `toolmux login s` that waits for the browser.
struct Login {
    page: String,
    process: Child,
}

impl Login {
    fn begin(home: &Home, args: &[&str]) -> Self {
        Self::reading(home, args, Stdio::piped())
    }

    fn reading(home: &Home, args: &[&str], input: Stdio) -> Self {
        let mut command = home.command(&[&["login", "s"], args].concat());
        command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let page = BufReader::new(process.stdout.as_mut().unwrap()).lines().next();
        Self { page: page.expect("login prints an address").unwrap(), process }
    }

    /// Where the login page sends the browser.
    fn redirect(&self) -> String {
        visit(&self.page).headers()["location"].to_str().unwrap().into()
    }

    fn paste(&mut self, line: &str) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn end(self) -> (bool, String) {
        let output = self.process.wait_with_output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    }

    #[track_caller]
    fn complete(self) {
        assert_eq!(visit(&self.redirect()).status(), 200);
        assert_holds(self.end().1, "works, with 4 tools");
    }
}

fn visit(url: &str) -> Response {
    let browser = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    browser.build().unwrap().get(url).send().unwrap()
}

fn entry(provider: &Provider, more: &str) -> String {
    let url = format!("{}/mcp", provider.origin);
    format!("features.debug_logging = true\n[mcp_servers.s]\nurl = {url:?}\n{more}")
}

fn logged_in(more: &str) -> (Provider, Daemon) {
    let provider = Provider::start();
    let daemon = Daemon::with(&entry(&provider, more));
    Login::begin(&daemon, &[]).complete();
    (provider, daemon)
}

fn token_file(home: &Home) -> Option<PathBuf> {
    let files = fs::read_dir(home.path(".local/state/toolmux/oauth")).ok()?;
    files.map(|file| file.unwrap().path()).find(|path| path.extension().unwrap() == "json")
}

fn edit_grant(home: &Home, pointer: &str, value: Value) {
    let file = token_file(home).unwrap();
    let mut record: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    *record["grant"].pointer_mut(pointer).unwrap() = value;
    fs::write(file, record.to_string()).unwrap();
}

#[test]
fn a_server_fails_with_the_command_to_run_until_that_is_run() {
    let provider = Provider::start();
    let daemon = Daemon::with(&entry(&provider, ""));
    assert_holds(&daemon.server_in("s", "failed")["error"], "`toolmux login s`");

    Login::begin(&daemon, &[]).complete();

    assert_eq!(daemon.call("read", json!({})).ok().text(), "done");
}

#[test]
fn a_login_needs_neither_a_daemon_nor_a_browser_and_is_kept_privately() {
    let provider = Provider::start();
    let home = Home::new(&entry(&provider, ""));
    let mut login = Login::begin(&home, &["--no-browser"]);

    login.paste("http://127.0.0.1/callback?code=other&state=other");
    login.paste(&login.redirect());

    let (worked, said) = login.end();
    assert!(worked, "{said}");
    assert_holds(&said, "Paste the whole address");
    assert_eq!(token_file(&home).unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    home.serve().server_in("s", "ready");
}

#[test]
fn the_redirect_can_be_pasted_at_a_terminal() {
    let (provider, terminal) = (Provider::start(), Terminal::open());
    let home = Home::new(&entry(&provider, ""));
    let login = Login::reading(&home, &[], terminal.device().into());

    terminal.type_line(login.redirect().trim_start_matches("http://"));

    assert_holds(login.end().1, "works, with 4 tools");
}

#[test]
fn a_failed_login_does_not_show_a_key_in_the_url() {
    let provider = Provider::start();
    let url = format!("{}/broken?key=secret-in-the-url", provider.origin);

    let said = Home::new(&format!("mcp_servers.s.url = {url:?}")).run(&["login", "s"]).stderr;

    assert_holds(said, "/broken?key=***");
}

#[test]
fn the_browser_gets_the_address_as_one_argument() {
    let provider = Provider::start();
    let home = Home::new(&entry(&provider, "")).with("BROWSER", "missing:./browser --new %s");
    home.write_program("browser", "#!/bin/sh\nprintf '%s\\n' \"$@\" > draft; mv draft opened\n");

    let login = Login::begin(&home, &[]);

    until("the browser opens", || !home.read("opened").is_empty());
    assert_eq!(home.read("opened"), format!("--new\n{}\n", login.page));
    login.complete();
}

#[test]
fn a_login_page_that_is_not_https_is_not_opened() {
    let provider = Provider::start();
    let home = Home::new(&entry(&provider, ""));

    for page in ["file:///notes.txt", "javascript:void(0)", "http://login.invalid/"] {
        provider.books().metadata.insert("authorization_endpoint".into(), page.into());
        let ran = home.run(&["login", "s"]);
        assert_eq!((ran.code, ran.stdout.as_str()), (1, ""));
        assert_holds(ran.stderr, "neither https nor http on this machine");
    }
}

#[test]
fn only_the_redirect_of_this_login_ends_it() {
    let provider = Provider::start();
    let home = Home::new(&entry(&provider, ""));
    let login = Login::begin(&home, &[]);
    let mut stray = Url::parse(&login.redirect()).unwrap();
    stray.set_query(Some("error=access_denied&state=other"));

    assert_eq!(visit(stray.as_str()).status(), 400);
    visit(&login.redirect().replace("code=the-code", "error=access_denied"));

    let (worked, said) = login.end();
    assert!(!worked);
    assert_holds(said, "the login was refused (access_denied)");
}

#[test]
fn calls_that_meet_an_expired_token_share_one_refresh_which_outlives_the_daemon() {
    let (provider, daemon) = logged_in("");
    provider.books().access_token = None;

    thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| daemon.call("read", json!({})).ok());
        }
    });
    assert_eq!(provider.books().refreshes.len(), 1);
    assert_eq!(provider.books().calls, 5);

    provider.books().access_token = None;
    daemon.restart().server_in("s", "ready");
    assert_eq!(provider.books().refreshes[1]["refresh_token"], "secret-refresh-2");
}

#[test]
fn a_daemon_takes_up_the_token_that_another_process_has_refreshed() {
    let (provider, daemon) = logged_in("");
    provider.books().access_token = None;
    let elsewhere = daemon.path("elsewhere");
    let twin = json!({"url": format!("{}/mcp", provider.origin)}).to_string();
    let mut trial = daemon.command(&["add-json", "twin", &twin]);
    assert!(trial.env("XDG_RUNTIME_DIR", elsewhere).output().unwrap().status.success());
    assert_eq!(provider.books().refreshes.len(), 1);

    daemon.call("read", json!({})).ok();

    assert_eq!(provider.books().refreshes.len(), 1);
}

#[test]
fn a_token_whose_time_has_passed_is_renewed_before_it_is_sent() {
    let (provider, daemon) = logged_in("");

    let daemon = daemon.restart_after(|home| {
        edit_grant(home, "/issued/renew_at", 1.into());
        provider.books().refusals = 0;
    });

    daemon.server_in("s", "ready");
    let books = provider.books();
    assert_eq!((books.refreshes.len(), books.refusals), (1, 0));
}

#[test]
fn an_issuer_that_is_down_costs_a_call_but_not_the_login() {
    let (provider, daemon) = logged_in("");
    provider.books().access_token = None;
    provider.books().token_endpoint_is_down = true;
    assert_holds(daemon.call("read", json!({})).json, "could not have its login renewed");

    provider.books().token_endpoint_is_down = false;

    daemon.call("read", json!({})).ok();
}

#[test]
fn a_refused_refresh_asks_for_a_login_and_no_error_shows_a_token() {
    let (provider, daemon) = logged_in("");
    let crashed = daemon.call("crash", json!({})).json;
    assert_holds(&crashed, "502");
    provider.books().access_token = None;
    provider.books().refresh_token = None;

    let refused = daemon.call("read", json!({})).json;

    assert_holds(&refused, "`toolmux login s`");
    let server = daemon.server_in("s", "failed");
    let shown = format!("{crashed} {refused} {server} {}", daemon.log());
    assert!(!shown.contains("secret-"), "{shown}");
    assert_eq!(provider.books().refreshes.len(), 1);
}

#[test]
fn a_lacking_scope_fails_only_its_call_and_is_added_at_the_next_login() {
    let (provider, daemon) = logged_in("");

    assert_holds(daemon.call("write", json!({})).json, "(write); run `toolmux login s`");
    daemon.call("read", json!({})).ok();
    Login::begin(&daemon, &[]).complete();

    let scopes = provider.books().logins[1]["scope"].clone();
    assert!(scopes == "write read" || scopes == "read write", "{scopes}");
    daemon.call("write", json!({})).ok();
}

#[test]
fn a_forbidden_call_leaves_the_server_ready() {
    let (_provider, daemon) = logged_in("");

    assert_holds(daemon.call("erase", json!({})).json, "403 Forbidden");

    assert_eq!(daemon.server("s")["state"], "ready");
}

#[test]
fn a_configured_client_refreshes_with_its_secret_and_stays_with_its_issuer() {
    let (provider, daemon) = logged_in(
        "oauth = { client_id = 'mine', client_secret = 'pass word', scopes = ['a', 'b'] }",
    );
    provider.books().access_token = None;

    daemon.call("read", json!({})).ok();

    assert_eq!(provider.books().logins[0]["scope"], "a b");
    assert_eq!(provider.books().refreshes[0]["authorization"], "Basic bWluZTpwYXNzK3dvcmQ=");
    assert!(!fs::read_to_string(token_file(&daemon).unwrap()).unwrap().contains("pass word"));
    edit_grant(&daemon, "/issuer", "https://earlier.invalid".into());
    assert_holds(daemon.run(&["login", "s"]).stderr, "run `toolmux logout s` first");
}

#[test]
fn logout_revokes_the_login_and_the_daemon_stops_using_it() {
    let (provider, daemon) = logged_in("");

    assert_holds(daemon.run(&["logout", "s"]).ok().stderr, "logged out");

    assert_eq!(provider.books().revoked, ["secret-refresh-1"]);
    daemon.server_in("s", "failed");
    assert_holds(daemon.run(&["logout", "s"]).ok().stderr, "was not logged in");
}

#[test]
fn an_authorization_header_stands_in_for_a_login() {
    let provider = Provider::start();
    let daemon = Daemon::with(&entry(&provider, "headers.Authorization = 'Bearer wrong-key'"));

    let error = daemon.server_in("s", "failed")["error"].to_string();

    assert!(error.contains("401") && !error.contains("toolmux login"), "{error}");
    assert_holds(daemon.run(&["login", "s"]).stderr, "has an `Authorization` header");
}
