//! The file that outlives the daemon: what is in it, its bounds, and its troubles.

mod kills;

use std::{fs, process::Stdio};

use rusqlite::Connection;
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::support::*;

const STATE: &str = ".local/state/toolmux";
const STORE: &str = ".local/state/toolmux/toolmux.db";

fn files(home: &Home) -> Vec<(String, Vec<u8>)> {
    let files = fs::read_dir(home.path(STATE)).unwrap().flatten();
    files
        .filter_map(|file| {
            Some((file.file_name().into_string().ok()?, fs::read(file.path()).ok()?))
        })
        .collect()
}

fn is_on_disk(home: &Home, text: &str) -> bool {
    files(home).iter().any(|(_, bytes)| memchr::memmem::find(bytes, text.as_bytes()).is_some())
}

fn sql(home: &Home, statements: &str) {
    Connection::open(home.path(STORE)).unwrap().execute_batch(statements).unwrap();
}

/// Text that does not compress, and so can be found in the file.
fn noise(length: usize, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(|| random.alphanumeric()).take(length).collect()
}

/// With the signal ignored, a write past the limit of [`limit_files`] fails as on a full disk.
fn serve_with_limits(home: Home) -> Daemon {
    let command = home.through_shell("trap '' XFSZ; exec \"$0\" serve");
    Daemon::spawn(home, command)
}

fn limit_files(daemon: &Daemon, bytes: Option<u64>) {
    let pid = Pid::from_raw(daemon.pid().as_i64().unwrap().try_into().unwrap());
    prlimit(pid, Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
}

#[test]
fn every_call_that_comes_to_the_door_is_logged_without_secrets() {
    let rules = "permissions.rules = [{ tool = '*write', decision = 'deny' }]\nfeatures.auto_approve_tools = true";
    let daemon = Daemon::with(&format!("{rules}{}env.TOKEN = 'hunter2'", server("s", &[])));
    let mut chat = Chat::with_key(&daemon.add_key(&["app"]));

    let reply = chat.turn(
        &daemon,
        "Go.",
        [calls(&[("echo", json!({"a": "hunter2"})), ("write", json!({}))]), say("Done.")],
    );
    daemon.call("act", json!({"exit": 1}));

    assert_eq!(daemon.audit("/status"), ["ok", "denied", "unknown"]);
    assert_eq!(daemon.audit("/caller"), ["app", "app", "owner"]);
    assert_eq!(
        (&daemon.audit("/arguments")[0], &daemon.audit("/completion")[0]),
        (&json!({"a": "***"}), &reply.json["id"])
    );
    let page = daemon.get(&format!(
        "/admin/calls?limit=1&caller=app&before={}",
        daemon.audit("/id")[1].as_str().unwrap()
    ));
    assert_eq!(pluck(&page.json["calls"], "/tool"), ["echo"]);
    assert_holds(daemon.run(&["history", "calls"]).ok().stdout, "app     s       write  denied");
}

#[test]
fn keys_are_kept_only_as_hashes_and_grants_survive_a_kill_once_confirmed() {
    let daemon = Daemon::with(&server("s", &[]));
    let key = daemon.add_key(&["app"]);
    daemon.model.script([calls(&[("write", json!({}))])]);
    let _chat = daemon.open_chat(json!({}));

    daemon.answer(&daemon.waiting_approval(), "always").ok();
    let daemon = daemon.restart();

    assert_eq!(daemon.get("/admin/tools?q=write").json["tools"][0]["decision"], "allow");
    Chat::with_key(&key).turn(&daemon, "Hi.", [say("Hi.")]);
    assert!(!is_on_disk(&daemon, &key));
}

#[test]
fn clearing_history_leaves_no_trace_but_keeps_keys() {
    let (daemon, secret) = (Daemon::trusting(""), noise(40, 1));
    let mut chat = Chat::with_key(&daemon.add_key(&["app"]));
    chat.learn(&daemon, "Go.", &secret, "Done.");
    assert!(daemon.audit("/tool").len() == 1 && is_on_disk(&daemon, &secret));

    daemon.run(&["history", "clear"]).ok();

    assert!(!is_on_disk(&daemon, &secret));
    assert!(chat.remembered(&daemon).is_empty() && daemon.audit("/tool").is_empty());
}

#[test]
fn with_no_history_days_nothing_said_reaches_the_disk_and_what_was_there_goes() {
    let (daemon, mut chat, secrets) =
        (Daemon::trusting(""), Chat::new(), [noise(40, 1), noise(40, 2)]);
    chat.learn(&daemon, "One.", &secrets[0], "Done.");
    daemon.configure(&format!(
        "limits.history_days = 0\nfeatures.auto_approve_tools = true{}",
        server("s", &[])
    ));
    daemon.post("/admin/reload", "").ok();

    chat.learn(&daemon, "Two.", &secrets[1], "Done.");

    assert_eq!(daemon.audit("/arguments"), [Value::Null, Value::Null]);
    assert!(!secrets.iter().any(|secret| is_on_disk(&daemon, secret)));
    assert_eq!(chat.remembered(&daemon), secrets);
}

#[test]
fn old_history_goes() {
    let (daemon, mut chat, secret) =
        (Daemon::trusting("limits.history_days = 2"), Chat::new(), noise(40, 1));
    chat.learn(&daemon, "Go.", &secret, "Done.");

    let three_days_ago = "SET id = id - 3 * 86400000000;";
    let daemon = daemon.stop_and(|home| {
        for table in ["runs", "calls", "timelines"] {
            sql(home, &format!("UPDATE {table} {three_days_ago}"));
        }
    });

    assert!(chat.remembered(&daemon).is_empty() && daemon.audit("/tool").is_empty());
    assert!(!is_on_disk(&daemon, &secret));
}

#[test]
fn the_file_keeps_to_its_size_by_losing_the_oldest() {
    let daemon = Daemon::trusting("limits.history_bytes = 1_000_000");
    let chats = (0..40).map(|turn| {
        let mut chat = Chat::new();
        chat.learn(&daemon, &format!("Question {turn}"), &noise(60_000, turn), "Done.");
        daemon.audit("/id");
        chat
    });
    let chats: Vec<_> = chats.collect();

    let daemon =
        daemon.stop_and(|home| assert!(home.path(STORE).metadata().unwrap().len() < 1_500_000));

    assert_eq!([0, 39].map(|turn| chats[turn].remembered(&daemon).len()), [0, 1]);
}

#[test]
fn a_damaged_file_is_kept_aside_and_reported_and_chats_go_on() {
    let scrambled = |home: &Home| {
        let mut bytes = fs::read(home.path(STORE)).unwrap();
        bytes[16_384..32_768].fill(0xff);
        fs::write(home.path(STORE), bytes).unwrap();
    };
    type Damage = fn(&Home);
    let cases: [(Damage, bool); 2] =
        [(|home| home.write(STORE, &noise(5000, 1)), false), (scrambled, true)];
    for (damage, keeps_keys) in cases {
        let (daemon, mut damaged) = (Daemon::trusting(""), Vec::new());
        let key = daemon.add_key(&["app"]);
        let daemon = daemon.stop_and(|home| {
            damage(home);
            damaged = fs::read(home.path(STORE)).unwrap();
        });

        let mut chat = Chat::new();
        chat.learn(&daemon, "Go.", "fact", "Done.");

        assert_eq!(daemon.audit("/status"), ["ok"]);
        assert_holds(daemon.run(&["list"]).stderr, "was damaged");
        assert!(
            files(&daemon)
                .iter()
                .any(|(name, bytes)| name.contains(".damaged-") && *bytes == damaged)
        );
        let daemon = daemon.stop_and(|_| {});
        assert_eq!(chat.remembered(&daemon), ["fact"]);
        assert_eq!(Chat::with_key(&key).send(&daemon).status != 401, keeps_keys);
    }
}

#[test]
fn a_disk_that_takes_no_more_is_reported_confirms_nothing_and_stops_no_chat() {
    let home = Home::new(&format!("features.auto_approve_tools = true{}", server("s", &[])));
    let (daemon, mut chat) = (serve_with_limits(home), Chat::new());
    daemon.server_in("s", "ready");
    daemon.add_key(&["early"]);
    limit_files(&daemon, Some(10_000));

    chat.learn(&daemon, "Go.", "fact", "Done.");

    assert_eq!(chat.remembered(&daemon), ["fact"]);
    daemon.post("/admin/keys", json!({"name": "late"})).error(503, "store_unavailable");
    assert_holds(daemon.run(&["list"]).stderr, "history is not being saved");
    assert_holds(daemon.get("/metrics").body, "toolmux_store_troubles 1");
    limit_files(&daemon, None);
    daemon.call("echo", json!({})).ok();
    assert_eq!(
        (daemon.audit("/tool"), daemon.run(&["list"]).stderr),
        (vec![json!("echo")], String::new())
    );
    assert_eq!(pluck(&daemon.get("/admin/keys").json["keys"], "/name"), ["early"]);
}

/// Each was written by the first release of its format, for one key, one grant and two chats.
#[test]
fn the_files_of_every_format_open_whole() {
    let formats: [(&[u8], _, &[_]); 2] = [
        (
            include_bytes!("store/format-1.db"),
            "tmx-d2532aa314c5a7592f9584a12eb816ebf02d833c2b6f7e92",
            &[],
        ),
        (
            include_bytes!("store/format-2.db"),
            "tmx-59f086453a3ae1f382f8a761c1b52fc54b061f50163e224b",
            &["app", "owner"],
        ),
    ];
    for (file, key, timelines) in formats {
        // The upstream that saw the results had another port.
        let config =
            "limits.history_days = 36500\nprofiles.p = { model = 'm', share_memory = true }";
        let home = Home::new(&(config.to_owned() + &server("s", &[])));
        home.write(STORE, "");
        fs::write(home.path(STORE), file).unwrap();
        let (daemon, mut chat) = (home.serve(), Chat::with_key(key));
        chat.options["model"] = "p".into();
        chat.messages = vec![
            json!({"role": "user", "content": "Look it up."}),
            json!({"role": "assistant", "content": "Done."}),
        ];

        assert_eq!(daemon.audit("/tool"), ["read", "write"]);
        let runs = daemon.get("/admin/runs").ok().json["runs"].take();
        assert!(pluck(&runs, "/caller").iter().rev().eq(timelines));
        if let Some(id) = runs[1]["id"].as_str() {
            let steps = daemon.get(&format!("/admin/runs/{id}")).json["steps"].take();
            assert_eq!(
                json!([steps[0]["sent_bytes"], steps[1]["result"]]),
                json!([826, "an old fact"])
            );
        }
        assert_eq!(chat.remembered(&daemon), ["an old fact"]);
        assert_eq!(daemon.model_calls(&[("write", json!({}))]), ["{}"]);
        let daemon = daemon.stop_and(|_| {});
        assert_eq!(
            pluck(&daemon.get("/admin/runs").json["runs"], "/id").len(),
            timelines.len() + 2
        );
        assert_eq!(daemon.get("/admin/servers").json["errors"], json!([]));
    }
}

#[test]
fn a_file_from_a_newer_version_is_refused_by_name_and_left_alone() {
    let home = Home::new("");
    home.run(&["key", "add", "app"]).ok();
    sql(&home, "PRAGMA user_version = 99");
    let before = fs::read(home.path(STORE)).unwrap();

    let ran = home.run(&["serve"]);

    assert_eq!(ran.code, 1);
    assert_holds(ran.stderr, "toolmux.db was written by a newer toolmux (format 99");
    assert!(fs::read(home.path(STORE)).unwrap() == before);
}

#[test]
fn a_second_daemon_on_the_same_state_is_refused_whatever_its_socket() {
    let daemon = Daemon::with("");

    let second =
        daemon.command(&["serve"]).env("XDG_RUNTIME_DIR", daemon.path("")).output().unwrap();

    assert_holds(String::from_utf8(second.stderr).unwrap(), "already running with the state in");
}

#[test]
fn a_key_is_not_confirmed_into_a_file_that_was_deleted_under_the_daemon() {
    for endings in [&["", "-wal", "-shm"][..], &[""], &["-wal"]] {
        let daemon = Daemon::with("");
        daemon.add_key(&["early"]);
        endings
            .iter()
            .for_each(|end| fs::remove_file(daemon.path(&(STORE.to_owned() + end))).unwrap());

        daemon.add_key(&["late"]);

        let keys = daemon.restart().get("/admin/keys").json;
        assert_eq!(pluck(&keys["keys"], "/name"), ["early", "late"], "{endings:?}");
    }
}

#[test]
fn a_revocation_that_met_a_full_disk_is_written_once_there_is_room() {
    let daemon = serve_with_limits(Home::new(""));
    daemon.add_key(&["app"]);
    limit_files(&daemon, Some(10_000));
    assert_ne!(daemon.run(&["key", "revoke", "app"]).code, 0);

    limit_files(&daemon, None);

    assert_eq!(daemon.stop_and(|_| {}).get("/admin/keys").json["keys"], json!([]));
}

#[test]
fn a_daemon_and_a_command_that_start_together_wait_for_each_other() {
    for _ in 0..3 {
        let home = Home::new("");
        let adding = home.command(&["key", "add", "app"]).stdout(Stdio::null()).spawn();

        let daemon = home.serve();

        assert!(adding.unwrap().wait().unwrap().success());
        assert_eq!(pluck(&daemon.get("/admin/keys").json["keys"], "/name"), ["app"]);
    }
}

#[test]
fn a_yes_that_missed_the_disk_still_counts_only_once_when_the_disk_is_back() {
    let rule = "permissions.rules = [{ tool = 'mcp__s__echo', decision = 'allow' }]";
    let config = format!("limits.max_result_bytes = 2_000_000\n{rule}{}", server("s", &[]));
    let daemon = serve_with_limits(Home::new(&config));
    let mut chat = Chat::with_key(&daemon.add_key(&["webui", "--approvals", "chat"]));
    chat.turn(&daemon, "Save it.", [calls(&[("write", json!({}))])]);
    daemon.audit("/status");
    limit_files(&daemon, Some(10));
    chat.clone().turn(&daemon, "yes", [say("Saved.")]);
    daemon.audit("/status");
    limit_files(&daemon, None);

    // More than is held in memory of what the disk has.
    for seed in 0..6 {
        daemon.model_calls(&[("echo", json!({"text": noise(500_000, seed)}))]);
        daemon.audit("/status");
    }
    chat.turn(&daemon, "yes", [say("Saved, as I said.")]);

    let names = pluck(&json!(daemon.received("tools/call")), "/params/name");
    assert_eq!(names.iter().filter(|name| *name == "write").count(), 1);
}
