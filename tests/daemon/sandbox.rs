//! What a confined server can and cannot do. Every target is one that the test has set up.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};

use crate::support::*;

/// Linux 5.15, 6.1, 6.6 and 6.12. A kernel with less than one of these uses what it has.
const ABIS: [&str; 4] = ["1", "2", "3", "6"];
const STATE: &str = ".local/state/toolmux";

fn confined(rules: &str) -> Home {
    let home = Home::new(&format!("{}sandbox = {{ {rules} }}", server("s", &[])));
    for file in ["readable/note", "writable/note", "private/note"] {
        home.write(file, "hello");
    }
    home
}

/// `None` on a kernel without Landlock, where the refusal is checked instead.
fn started(home: Home) -> Option<Daemon> {
    let daemon = home.serve();
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if strict.handle_access(AccessFs::ReadFile).is_err() {
        assert_holds(&daemon.server_in("s", "failed")["error"], "cannot enforce `sandbox`");
        return None;
    }
    until("it has started", || daemon.server("s")["state"] != "starting");
    assert_eq!(daemon.server("s")["state"], "ready", "{}", daemon.log());
    Some(daemon)
}

/// What a Python expression comes to in the server. It goes as numbers, so the door sees no path.
pub fn attempt(daemon: &Daemon, expression: &str) -> String {
    daemon.call("act", json!({"attempt": expression.as_bytes()})).ok().text().to_owned()
}

#[track_caller]
fn expect(daemon: &Daemon, are_denied: bool, expressions: &[impl AsRef<str>]) {
    for expression in expressions.iter().map(AsRef::as_ref) {
        let outcome = attempt(daemon, expression);
        let is_denied = ["EACCES", "EPERM", "EXDEV"].contains(&outcome.as_str());
        assert!(
            if are_denied { is_denied } else { !outcome.starts_with('E') },
            "{expression} gave {outcome}"
        );
    }
}

#[track_caller]
fn denies(daemon: &Daemon, expressions: &[impl AsRef<str>]) {
    expect(daemon, true, expressions);
}

#[track_caller]
fn allows(daemon: &Daemon, expressions: &[impl AsRef<str>]) {
    expect(daemon, false, expressions);
}

#[test]
fn it_reads_and_writes_only_what_is_listed() {
    for abi in ABIS {
        let home = confined("read = ['~/readable'], write = ['${HOME}/writable']");
        symlink(home.path("private"), home.path("readable/way-out")).unwrap();
        let Some(daemon) = started(home.with("LANDLOCK_MAX_ABI", abi)) else { return };

        allows(
            &daemon,
            &[
                "open('readable/note').read()",
                "os.listdir('readable')",
                "open('writable/note', 'w').write('changed')",
                "os.mkdir('writable/new')",
                "open(os.environ['TMPDIR'] + '/scratch', 'w').write('x')",
                "open(os.environ['XDG_CACHE_HOME'] + '/kept', 'w').write('x')",
                "subprocess.check_output(['cat', 'readable/note'], stdin=subprocess.DEVNULL)",
            ],
        );
        denies(
            &daemon,
            &[
                "open('private/note').read()",
                "os.listdir('.')",
                "open('readable/../private/note').read()",
                "open('readable/way-out/note').read()",
                "open('readable/note', 'a')",
                "os.truncate('private/note', 0)",
                "os.open('readable/note', os.O_RDONLY | os.O_TRUNC)",
                "os.remove('readable/note')",
                "os.link('private/note', 'writable/link')",
                "os.rename('private/note', 'writable/moved')",
                "os.mkdir('.cache/poison')",
            ],
        );
        assert_eq!(attempt(&daemon, "subprocess.call(['cat', 'private/note'])"), "1");
        let notes =
            ["readable", "writable", "private"].map(|at| daemon.read(&format!("{at}/note")));
        assert_eq!(notes, ["hello", "changed", "hello"]);
    }
}

#[test]
fn our_own_files_stay_closed_inside_a_folder_that_is_open() {
    for abi in ABIS {
        let entry =
            server("s", &[]) + "sandbox = { read = ['/'], write = ['~', '~/.config/toolmux'] }";
        let home = Home::new(&format!(
            "upstreams.up.api_key = '${{file:~/keys/up}}'\ninclude = ['~/linked/mcp.json']\n{entry}"
        ));
        for file in [
            "keys/up",
            "keys/other",
            "real/mcp.json",
            ".config/other/settings",
            ".config/systemd/user/toolmux.service",
        ] {
            home.write(file, "{}");
        }
        symlink(home.path("real"), home.path("linked")).unwrap();
        symlink(home.path(STATE), home.path("shortcut")).unwrap();
        let Some(daemon) = started(home.with("LANDLOCK_MAX_ABI", abi)) else { return };
        daemon.write(&format!("{STATE}/owner.key"), "made later");
        let pid = daemon.pid();

        allows(
            &daemon,
            &["os.listdir('.')", "open('keys/other', 'r+')", "open('.config/other/new', 'w')"],
        );
        denies(
            &daemon,
            &[
                "open('.config/toolmux/config.toml')",
                "open('.config/toolmux/config.toml', 'a')",
                "open('.config/toolmux/mcp.json', 'w')",
                "open('.config/systemd/user/toolmux.service', 'a')",
                "open('keys/up')",
                "open('linked/mcp.json', 'a')",
                "os.remove('linked')",
                "open('shortcut/owner.key')",
                "os.rename('.config', 'aside')",
                "os.link('shortcut/owner.key', '.config/other/key')",
                "open(os.environ['TMPDIR'] + '/../downloaded', 'w')",
            ],
        );
        let entries = ["environ", "cmdline", "mem", "status", "fd/2", "cwd/shortcut/owner.key"];
        denies(&daemon, &entries.map(|entry| format!("open('/proc/{pid}/{entry}', 'rb')")));
    }
}

#[test]
fn even_with_proc_it_cannot_read_the_daemons_variables_or_memory() {
    let Some(daemon) = started(confined("read = ['/proc']")) else { return };
    let entry = |name| format!("open('/proc/{}/{name}', 'rb').read(1)", daemon.pid());

    allows(&daemon, &["subprocess.check_output(['cat', '/proc/self/stat'])"]);
    denies(&daemon, &["environ", "mem", "maps"].map(entry));
}

#[test]
fn it_has_the_network_only_if_asked_and_never_a_unix_socket() {
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let name = format!("toolmux-test-{}", std::process::id());
    let _listener =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let internet = [
        format!("socket.socket().connect(('127.0.0.1', {}))", tcp.local_addr().unwrap().port()),
        format!(
            "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))",
            udp.local_addr().unwrap().port()
        ),
        "socket.socket().bind(('127.0.0.1', 0))".into(),
    ];
    let local = [
        format!("socket.socket(socket.AF_UNIX).connect('{STATE}/toolmux.sock')"),
        format!("socket.socket(socket.AF_UNIX).connect('\\0{name}')"),
        "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', 'writable/bus')".into(),
    ];
    let free = Daemon::trusting("");
    free.write("writable/note", "");
    let _bus = UnixDatagram::bind(free.path("writable/bus")).unwrap();
    allows(&free, &[&internet[..], &local].concat());

    for (abi, network) in [("1", false), ("1", true), ("6", false), ("6", true)] {
        let home = confined(&format!("write = ['~'], network = {network}"));
        let _bus = UnixDatagram::bind(home.path("writable/bus")).unwrap();
        let Some(daemon) = started(home.with("LANDLOCK_MAX_ABI", abi)) else { return };

        expect(&daemon, !network, &internet);
        denies(&daemon, &local);
        allows(&daemon, &["socket.socketpair()"]);
    }
}

#[test]
fn it_cannot_act_on_other_processes_or_go_round_the_filter() {
    for abi in ABIS {
        let Some(daemon) = started(confined("").with("LANDLOCK_MAX_ABI", abi)) else { return };
        let (pid, resume) = (daemon.pid(), libc::SIGCONT);
        let raw = |call: i64, arguments: &str| {
            let call = format!("ctypes.CDLL(None, use_errno=True).syscall({call}, {arguments})");
            attempt(&daemon, &format!("{call} < 0 and ctypes.get_errno()")).parse::<i32>().ok()
        };

        allows(
            &daemon,
            &[format!("os.kill(os.getpid(), {resume})"), format!("os.killpg(0, {resume})")],
        );
        denies(
            &daemon,
            &[
                format!("os.kill({pid}, {resume})"),
                format!("resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))"),
                "fcntl.ioctl(os.pipe()[0], termios.TIOCSTI, b'x')".into(),
            ],
        );
        assert_eq!(raw(libc::SYS_tgkill, &format!("{pid}, {pid}, {resume}")), Some(libc::EPERM));
        assert_eq!(
            raw(libc::SYS_ptrace, &format!("{}, {pid}, 0, 0", libc::PTRACE_SEIZE)),
            Some(libc::EPERM)
        );
        assert_eq!(raw(libc::SYS_io_uring_setup, "1, None"), Some(libc::ENOSYS));
        assert_holds(
            attempt(&daemon, "open('/proc/self/status').read()"),
            "CapPrm:\t0000000000000000",
        );
    }
}

#[test]
fn a_sandbox_that_cannot_be_had_stops_the_server_and_says_why() {
    let refusal = |home: Home| {
        let daemon = home.serve();
        let error = daemon.server_in("s", "failed")["error"].to_string();
        assert!(daemon.received("start").is_empty());
        error
    };
    assert_holds(refusal(confined("").with("LANDLOCK_MAX_ABI", "0")), "this kernel cannot enforce");
    assert_holds(refusal(confined("netwrok = true")), "did you mean `network`");
    assert_holds(refusal(confined("read = ['~/a/**']")), "a folder stands for all in it");
    assert_holds(refusal(confined("read = ['${UNSET}']")), "`sandbox.read`: the variable `UNSET`");
    assert_holds(
        refusal(Home::new("mcp_servers.s = { url = 'http://127.0.0.1:1', sandbox = {} }")),
        "remote",
    );
    if started(confined("")).is_some() {
        assert_holds(refusal(confined("write = ['~/typo']")), "typo does not exist");
        let home = Home::new("mcp_servers.s = { command = '~/uvx', sandbox = {} }");
        home.write_program("uvx", "");
        assert_holds(refusal(home.with("LANDLOCK_MAX_ABI", "1")), "from Linux 5.19 on");
        let home = confined("read = ['~/writable/inner'], write = ['~/writable']");
        symlink(home.path("private"), home.path("writable/inner")).unwrap();
        assert_holds(refusal(home), "which the server could point elsewhere");
    }
}

#[test]
fn a_json_entry_is_confined_too_and_restarts_when_its_sandbox_changes() {
    let (home, (command, args)) =
        (Home::new("include = ['~/project/servers.json']"), server_command(&[]));
    let entry = |read: &[&str]| json!({"mcpServers": {"s": {"command": command, "args": args, "sandbox": {"read": read}}}});
    home.write("project/data/note", "hello");
    home.write("project/servers.json", &entry(&[]).to_string());
    let Some(daemon) = started(home) else { return };
    denies(&daemon, &["open('project/data/note')"]);

    daemon.write("project/servers.json", &entry(&["./data"]).to_string());

    assert_eq!(daemon.post("/admin/reload", "").ok().json["restarted"], json!(["s"]));
    assert_eq!(attempt(&daemon, "open('project/data/note').read()"), "hello");
}

#[test]
fn a_server_is_still_confined_after_an_upgrade_has_replaced_our_program() {
    let Some(daemon) = started(confined("")) else { return };
    drop(daemon);
    let home = confined("");
    let command = home.through_shell("cp \"$0\" toolmux && exec ./toolmux serve");
    let daemon = Daemon::spawn(home, command);
    let first = daemon.server_in("s", "ready")["pid"].clone();

    std::fs::remove_file(daemon.path("toolmux")).unwrap();
    daemon.post("/admin/servers/s/restart", "").ok();

    denies(&daemon, &["open('private/note')"]);
    assert_ne!(daemon.server("s")["pid"], first);
}

#[test]
fn a_package_is_fetched_once_with_the_network_but_with_nothing_of_the_users() {
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (python, args)) = (tcp.local_addr().unwrap().port(), server_command(&[]));
    let home = Home::new(&format!(
        "[mcp_servers.s]\ncommand = '~/bin/npx'\nargs = ['-y', 'notes', '--token', 'argument-secret']\n\
         env = {{ TOKEN = 'variable-secret' }}\nsandbox.read = ['~/readable', {:?}]",
        args[1]
    ));
    home.write("readable/note", "file-secret");
    home.write(".npmrc", "registry=http://mirror.test/\n//mirror.test/:_authToken=npm-secret\n");
    let npx = format!(
        r#"#!{python} -IS
import os, socket, subprocess, sys
if "--package" not in sys.argv:
    os.execv(sys.executable, [sys.executable, "-IS", {script:?}])
socket.socket().connect(("127.0.0.1", {port}))
files = subprocess.getoutput("cat ~/readable/note ~/.npmrc")
left = subprocess.Popen(["sleep", "120"]).pid
open(os.environ["npm_config_cache"], "a").write(f"{{left}}\n{{sys.argv}} {{os.environ}} {{files}}")
"#,
        script = args[1]
    );
    home.write_program("bin/npx", &npx);
    let Some(daemon) = started(home) else { return };
    let seen = || attempt(&daemon, "open(os.environ['npm_config_cache']).read()");

    let download = seen();
    daemon.post("/admin/servers/s/restart", "").ok();

    assert_holds(&download, "'-y', '--package', 'notes'");
    assert_holds(&download, "http://mirror.test/");
    assert!(!download.contains("-secret"), "{download}");
    assert!(!is_running(&download.lines().next().unwrap().parse().unwrap()));
    assert_eq!(seen(), download);
    denies(&daemon, &["socket.socket()"]);
    assert!(!daemon.path(".npm").exists());
}
