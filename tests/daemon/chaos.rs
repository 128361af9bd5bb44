//! Many chats at once, while servers, the upstream, clients and the configuration all misbehave.
//! `docs/testing.md` has the long form.

mod client;
mod model;
mod plan;

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::{env, fs, thread};

use crate::properties::wire::Dialect;
use crate::support::*;
use client::Client;
use plan::{MISHAPS, SERVERS};

const AT_ONCE: usize = 64;
const CHATS_PER_RELOAD: u64 = 150;
/// What a first chat leaves for good: the store's page cache, threads and the allocator's tables.
const WARM_KIB: u64 = 8 << 10;
/// The indexes by which stored runs, responses and retries are found, until they reach their bounds.
const INDEX_KIB_PER_1000_CHATS: u64 = 300;

#[derive(Default)]
struct Tally {
    counts: Mutex<BTreeMap<String, u64>>,
    faults: Mutex<Vec<String>>,
}

impl Tally {
    fn count(&self, what: &str) {
        *self.counts.lock().unwrap().entry(what.into()).or_default() += 1;
    }

    fn fault(&self, what: String) {
        self.faults.lock().unwrap().push(what);
    }
}

struct Run {
    seed: u64,
    chats: u64,
    daemon: Daemon,
    upstream: String,
    keys: Vec<String>,
    tally: Arc<Tally>,
    next: AtomicU64,
    /// How often each server's entry has changed.
    edits: Mutex<[u64; SERVERS.len()]>,
}

#[test]
fn every_chat_ends_rightly_and_nothing_is_left_behind() {
    let run = Run::start();
    let (descriptors, memory) = (run.descriptors(), run.memory_kib());

    let confirmed: Vec<_> = thread::scope(|scope| {
        let clients: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(|| run.keep_chatting())).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });

    run.check_effects(&confirmed);
    let (counts, faults) =
        (run.tally.counts.lock().unwrap().clone(), run.tally.faults.lock().unwrap().clone());
    println!("seed {}, {} chats: {counts:#?}", run.seed, run.chats);
    assert!(faults.is_empty(), "{} faults: {:#?}", faults.len(), &faults[..faults.len().min(10)]);
    assert!(counts["chat: answered"] > run.chats / 2 && counts["call: done"] > run.chats / 4);
    for trouble in ["upstream: cut", "client: hung up", "client: retried", "reload: taken"] {
        assert!(counts.contains_key(trouble), "{trouble} never happened");
    }
    assert!(counts.keys().any(|what| what.starts_with("server: ")));
    assert!(!run.daemon.log().contains("panicked"));

    run.check_processes();
    until("the descriptors are as at the start", || run.descriptors() <= descriptors);
    let index = run.chats * INDEX_KIB_PER_1000_CHATS / 1000;
    println!("KiB after the last chat: {}", run.memory_kib());
    until("the memory has been given back", || run.memory_kib() <= memory + WARM_KIB + index);
    println!("KiB before history is cleared: {}", run.memory_kib());
    assert_eq!(run.daemon.run(&["history", "clear"]).code, 0);
    until("nothing but history was held", || run.memory_kib() <= memory + WARM_KIB);
    println!(
        "descriptors: {descriptors} to {}; KiB: {memory} to {}",
        run.descriptors(),
        run.memory_kib()
    );
}

impl Run {
    fn start() -> Self {
        let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
        let (seed, chats) = (setting("CHAOS_SEED", 1), setting("CHAOS_CHATS", 600));
        let tally = Arc::<Tally>::default();
        let (upstream, edits) = (model::start(seed, tally.clone()), <_>::default());
        let binary = env::var("TOOLMUX_BIN").unwrap_or(env!("CARGO_BIN_EXE_toolmux").into());
        let binary = fs::canonicalize(binary).unwrap();
        let home = Home::new(&config(&upstream, &edits)).with("BINARY", binary.to_str().unwrap());
        let command = home.through_shell(r#"exec "$BINARY" serve"#);
        let daemon = Daemon::spawn(home, command);
        let add_key = |name| {
            daemon.post("/admin/keys", json!({"name": name})).json["key"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        let keys = ["one", "two", "three"].map(add_key).into_iter().chain([KEY.into()]).collect();
        SERVERS.iter().for_each(|name| _ = daemon.server_in(name, "ready"));
        Self { seed, chats, daemon, upstream, keys, tally, next: 0.into(), edits: edits.into() }
    }

    /// Gives the writes that clients were told of.
    fn keep_chatting(&self) -> Vec<String> {
        let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let numbers = std::iter::repeat_with(|| self.next.fetch_add(1, Ordering::Relaxed));
        let chat = |number: u64| {
            if number % CHATS_PER_RELOAD == CHATS_PER_RELOAD / 2 {
                self.reload(number / CHATS_PER_RELOAD);
            }
            if number.is_multiple_of(10_000) {
                println!(
                    "{number} chats: {} KiB, {} descriptors",
                    self.memory_kib(),
                    self.descriptors()
                );
            }
            let client = Client::new(self, &http, number);
            client.chat().inspect_err(|fault| self.tally.fault(format!("~{number}~: {fault}")))
        };
        numbers.take_while(|&number| number < self.chats).flat_map(chat).flatten().collect()
    }

    /// Changes one server's entry, which also ends its backoff, or else breaks the file.
    fn reload(&self, turn: u64) {
        let mut edits = self.edits.lock().unwrap();
        let is_broken = turn % 5 == 1;
        edits[turn as usize % SERVERS.len()] += 1;
        self.daemon.configure(&if is_broken {
            "[unclosed".into()
        } else {
            config(&self.upstream, &edits)
        });
        match (self.daemon.post("/admin/reload", ""), is_broken) {
            (Reply { status: 200, .. }, false) => self.tally.count("reload: taken"),
            (Reply { status: 400, .. }, true) => self.tally.count("reload: refused"),
            (reply, _) => self.tally.fault(format!("a reload gave {reply:?}")),
        }
    }

    fn check_effects(&self, confirmed: &[String]) {
        let (effects, mut written) = (self.daemon.read("effects"), HashSet::new());
        for effect in effects.lines() {
            match effect.strip_prefix("wrote ") {
                Some(deed) if written.insert(deed) => self.tally.count("write: once"),
                Some(deed) => self.tally.fault(format!("{deed} was written twice")),
                None if MISHAPS.iter().any(|(name, _)| *name == effect) => {
                    self.tally.count(&format!("server: {effect}"));
                }
                None => self.tally.count("process: started"),
            }
        }
        for deed in confirmed.iter().filter(|deed| !written.contains(deed.as_str())) {
            self.tally.fault(format!("{deed} was confirmed, but never written"));
        }
    }

    /// Of all that were started, one for each server is left, and no zombie.
    fn check_processes(&self) {
        for name in SERVERS {
            self.daemon.post(&format!("/admin/servers/{name}/restart"), "").ok();
            self.daemon.server_in(name, "ready");
        }
        let is_ours = |pid: &&str| {
            let folder = fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default();
            let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            folder.starts_with(self.daemon.path(""))
                || status.contains(&format!("PPid:\t{}\n", self.daemon.pid()))
        };
        until("the replaced processes have gone", || {
            let effects = self.daemon.read("effects");
            let started: HashSet<_> =
                effects.lines().filter_map(|line| line.strip_prefix("started ")).collect();
            started.into_iter().filter(is_ours).count() == SERVERS.len()
        });
    }

    fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.daemon.pid())).unwrap().count()
    }

    fn memory_kib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.daemon.pid())).unwrap();
        status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }
}

fn config(upstream: &str, edits: &[u64; SERVERS.len()]) -> String {
    let (python, _) = server_command(&[]);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/daemon/chaos/server.py");
    let servers = SERVERS.iter().zip(edits).map(|(name, edit)| {
        format!("mcp_servers.{name} = {{ command = {python:?}, args = ['-IS', {script:?}, '{edit}'], timeout_secs = 1 }}\n")
    });
    let upstreams = Dialect::upstreams(upstream, ", timeout_secs = 2");
    format!("features.auto_approve_tools = true\n{upstreams}{}", servers.collect::<String>())
}
