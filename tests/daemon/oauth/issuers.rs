//! Authorization servers that fall short of the specification, and a disk that does.

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::*;

#[test]
fn an_issuer_that_does_not_promise_pkce_gets_no_login_unless_the_user_chose_it() {
    let provider = Provider::start();
    provider.books().metadata.insert("code_challenge_methods_supported".into(), Value::Null);
    let home = Home::new(&entry(&provider, ""));
    let mut process = home.command(&["login", "s"]);
    let mut process = process.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

    let page = BufReader::new(process.stdout.take().unwrap()).lines().next();

    if page.is_some() {
        process.kill().unwrap();
    }
    assert_holds(String::from_utf8(process.wait_with_output().unwrap().stderr).unwrap(), "PKCE");
    home.configure(&entry(&provider, "oauth.client_id = 'mine'"));
    Login::begin(&home, &[]).complete();
}

#[test]
fn an_answer_without_the_promised_issuer_is_neither_used_nor_shown() {
    let provider = Provider::start();
    let promise = "authorization_response_iss_parameter_supported";
    provider.books().metadata.insert(promise.into(), true.into());
    let home = Home::new(&entry(&provider, ""));

    for outcome in ["code=the-code", "error=call_this_number", "code=the-code&iss=other"] {
        let login = Login::begin(&home, &[]);
        visit(&login.redirect().replace("code=the-code", outcome));

        let (worked, said) = login.end();
        assert!(!worked && !said.contains("call_this_number"), "{said}");
    }
    assert!(provider.books().access_token.is_none());
}

#[test]
fn a_lifetime_given_as_text_and_no_token_type_still_make_a_login() {
    let provider = Provider::start();
    let odd = [("expires_in".into(), "3600".into()), ("token_type".into(), Value::Null)];
    provider.books().tokens.extend(odd);

    Login::begin(&Home::new(&entry(&provider, "")), &[]).complete();
}

#[test]
fn a_refused_code_is_reported_without_the_secret_that_the_issuer_quotes() {
    let provider = Provider::start();
    let methods = json!(["client_secret_post"]);
    provider.books().metadata.insert("token_endpoint_auth_methods_supported".into(), methods);
    let client = "oauth = { client_id = 'mine', client_secret = 'open/sesame+now' }";
    let home = Home::new(&entry(&provider, client));
    let login = Login::begin(&home, &[]);

    visit(&login.redirect().replace("the-code", "stale"));

    let said = login.end().1;
    assert!(said.contains("invalid_grant") && !said.contains("sesame"), "{said}");
}

#[test]
fn a_refresh_token_is_not_spent_while_its_successor_could_not_be_kept() {
    let provider = Provider::start();
    let home = Home::new(&entry(&provider, ""));
    Login::begin(&home, &[]).complete();
    let command = home.through_shell("trap '' XFSZ; exec \"$0\" serve");
    let daemon = Daemon::spawn(home, command);
    daemon.server_in("s", "ready");
    let pid = Pid::from_raw(daemon.pid().as_i64().unwrap().try_into().unwrap());
    let limit = |current| prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    provider.books().access_token = None;

    limit(Some(10));
    assert_holds(daemon.call("read", json!({})).json, "cannot be kept");
    limit(None);

    daemon.call("read", json!({})).ok();
}
