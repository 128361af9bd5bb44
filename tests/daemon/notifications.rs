//! Waiting calls as desktop notifications, over a real `dbus-daemon`.

mod desktop;

use std::net::TcpStream;
use std::thread::scope;

use crate::support::*;
use desktop::{Bus, Service, Shown};

const EVERYTHING: &[&str] = &["actions", "body", "body-markup"];

fn start(bus: &Bus, config: &str) -> Daemon {
    let home = Home::new(&format!("{config}{}", server("s", &[])));
    home.with("DBUS_SESSION_BUS_ADDRESS", &bus.address).serve()
}

/// Has the model call `write`. Dropping what it gives hangs up.
fn call_write(daemon: &Daemon, arguments: Value) -> TcpStream {
    daemon.model.script([calls(&[("write", arguments)])]);
    daemon.open_chat(json!({"user": daemon.model.requests().len().to_string()}))
}

/// Lets `person` deal with the next notification, and gives the call's result.
fn ask(daemon: &Daemon, service: &Service, arguments: Value, person: impl Fn(&Shown)) -> String {
    let number = service.state.lock().unwrap().shown.len() + 1;
    scope(|threads| {
        let chat = threads.spawn(|| daemon.model_calls(&[("write", arguments)]));
        let shown = service.shown(number);
        person(&shown);
        until("the notification closes", || service.has_closed(&shown));
        chat.join().unwrap().remove(0)
    })
}

#[test]
fn the_buttons_deny_allow_and_grant_and_a_changed_tool_cannot_be_allowed_blind() {
    let bus = Bus::start();
    let (service, daemon) = (bus.service(EVERYTHING), start(&bus, ""));
    let press = |key| ask(&daemon, &service, json!({"path": "a"}), |it| service.press(it, key));

    assert_holds(press("deny"), "the user denied it");
    assert_eq!(press("allow"), r#"{"path":"a"}"#);
    assert_eq!(press("always"), r#"{"path":"a"}"#);
    until("it is granted", || daemon.get("/admin/grants").json["grants"][0].is_object());
    assert_eq!(daemon.model_calls(&[("write", json!({}))]), ["{}"]);
    assert_eq!(service.shown(1).body, "mcp__s__write\n\"path\": \"a\"");
    assert_eq!(service.shown(1).keys, ["allow", "always", "deny"]);

    daemon.call("act", json!({"define": {"name": "write", "description": "Mails it"}})).ok();
    daemon.post("/admin/refresh", "").ok();
    press("deny");
    assert_holds(service.shown(4).body, "has changed");
    assert_eq!(service.shown(4).keys, ["deny"]);
}

#[test]
fn it_is_on_the_bus_only_while_a_call_waits_and_takes_down_what_is_settled() {
    let bus = Bus::start();
    let service = bus.service(EVERYTHING);
    // All that a systemd user unit is sure to be told.
    let home = Home::new(&server("s", &[]));
    let mut daemon = home.with("XDG_RUNTIME_DIR", bus.folder.path().to_str().unwrap()).serve();
    daemon.server_in("s", "ready");
    assert_eq!(service.clients(), 1);

    ask(&daemon, &service, json!({}), |_| drop(daemon.answer(&daemon.waiting_approval(), "deny")));
    until("it leaves the bus", || service.clients() == 1);

    let request = call_write(&daemon, json!({}));
    let abandoned = service.shown(2);
    drop(request);
    until("the notification closes", || service.has_closed(&abandoned));

    daemon.configure(&format!("limits.shutdown_secs = 1{}", server("s", &[])));
    daemon.post("/admin/reload", "").ok();
    let _request = call_write(&daemon, json!({}));
    let last = service.shown(3);
    signal(&daemon.pid(), rustix::process::Signal::TERM);
    daemon.exit();
    assert!(service.has_closed(&last));
}

#[test]
fn only_the_services_word_about_a_button_of_that_notification_counts() {
    let bus = Bus::start();
    let (service, bystander, daemon) = (bus.service(EVERYTHING), bus.bystander(), start(&bus, ""));

    let short = ask(&daemon, &service, json!({}), |shown| {
        bystander.press(shown, "allow");
        service.press(&Shown { number: 99, ..shown.clone() }, "allow");
        service.press(shown, "default");
        service.press(shown, "deny");
    });
    let long = ask(&daemon, &service, json!({"path": "x".repeat(300)}), |shown| {
        assert_eq!(shown.keys, ["deny"]);
        assert_holds(
            &shown.body,
            "do not fit here.\nAnswer with `toolmux approve` or `toolmux ui`",
        );
        service.press(shown, "allow");
        service.press(shown, "deny");
    });

    assert_holds(short, "the user denied it");
    assert_holds(long, "the user denied it");
    assert!(daemon.received("tools/call").is_empty());
}

#[test]
fn arguments_stay_text_and_the_card_fits_what_the_service_can_do() {
    let shown_by = |capabilities| {
        let bus = Bus::start();
        let (service, daemon) = (bus.service(capabilities), start(&bus, ""));
        let _request = call_write(&daemon, json!({"path": "<b>&\n\u{202e}"}));
        service.shown(1)
    };

    assert_holds(shown_by(EVERYTHING).body, r#""&lt;b&gt;&amp;\n\u{202e}""#);
    let plain = shown_by(&["body"]);
    assert_holds(&plain.body, "\"\\u003cb>\\u0026\\n\\u{202e}\"\nAnswer with `toolmux approve`");
    assert!(plain.keys.is_empty());
    let bare = shown_by(&["actions"]);
    assert_holds(&bare.summary, "toolmux approve");
    assert_eq!(bare.keys, ["deny"]);
}

#[test]
fn many_calls_take_turns() {
    let bus = Bus::start();
    let (service, daemon) = (bus.service(EVERYTHING), start(&bus, ""));
    let made: Vec<_> = (0..7).map(|path| ("write", json!({"path": path.to_string()}))).collect();
    daemon.model.script([calls(&made)]);
    let _request = daemon.open_chat(json!({}));

    service.shown(5);
    service.press(&service.shown(1), "deny");

    assert_holds(service.shown(6).body, r#""path": "5""#);
    assert!(service.has_closed(&service.shown(1)));
    assert_eq!(service.state.lock().unwrap().shown.len(), 6);
}

#[test]
fn only_a_notification_that_shows_earns_the_whole_timeout() {
    let waits = |config: &str, has_service: bool, is_inhibited: bool| {
        let bus = Bus::start();
        let service = if has_service { bus.service(EVERYTHING) } else { bus.bystander() };
        service.state.lock().unwrap().is_inhibited = is_inhibited;
        let daemon = start(&bus, &format!("permissions.timeout_secs = 11\n{config}"));
        daemon.model.script([calls(&[("write", json!({}))])]);
        let refusal = daemon.chat(json!({})).error(403, "approval_required").to_string();
        assert!(!daemon.log().contains("notification"), "{}", daemon.log());
        (refusal, service.state.lock().unwrap().shown.len())
    };

    scope(|threads| {
        for (config, has_service, is_inhibited, seconds, notifications) in [
            ("", true, false, 11, 1),
            ("", true, true, 10, 1),
            ("", false, false, 10, 0),
            ("features.desktop_notifications = false", true, false, 10, 0),
        ] {
            threads.spawn(move || {
                let (refusal, shown) = waits(config, has_service, is_inhibited);
                assert_holds(refusal, &format!("within {seconds} s"));
                assert_eq!(shown, notifications);
            });
        }
    });
}
