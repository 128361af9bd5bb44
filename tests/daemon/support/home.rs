//! A throwaway home folder with a configuration in it.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::{fs, sync::LazyLock};

use tempfile::TempDir;

use super::{Daemon, Model, Value, json};

pub const KEY: &str = "test-owner-key-0123456789";

/// The interpreter itself, because a version manager's shim would not find it from another home.
static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let found = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output();
    String::from_utf8(found.expect("the tests need python3").stdout).unwrap().trim().to_owned()
});

/// The `command` and `args` of the test server; `mcp_server.py` explains the quirks.
pub fn server_command(quirks: &[&str]) -> (String, Vec<String>) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/daemon/support/mcp_server.py");
    (PYTHON.clone(), ["-IS", script].iter().chain(quirks).map(|arg| arg.to_string()).collect())
}

/// An entry for `config.toml`. More keys can follow it.
pub fn server(name: &str, quirks: &[&str]) -> String {
    let (command, args) = server_command(quirks);
    format!("\n[mcp_servers.{name:?}]\ncommand = {command:?}\nargs = {}\n", json!(args))
}

pub struct Home {
    pub model: Model,
    folder: TempDir,
    variables: Vec<(String, String)>,
}

impl Home {
    /// `config` follows a line that makes the scripted model the upstream `up`.
    pub fn new(config: &str) -> Self {
        let home = Self::empty();
        home.configure(config);
        home
    }

    /// With these tools on the server `s`, which `listed_server.py` explains. Calls are allowed.
    pub fn listing(config: &str, tools: &[Value]) -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/daemon/support/listed_server.py");
        let server =
            format!("[mcp_servers.s]\ncommand = {:?}\nargs = ['-IS', {script:?}]", *PYTHON);
        let home = Self::new(&format!("features.auto_approve_tools = true\n{config}\n{server}"));
        home.write("tools.json", &json!(tools).to_string());
        home
    }

    pub fn empty() -> Self {
        let home =
            Self { model: Model::start(), folder: TempDir::new().unwrap(), variables: Vec::new() };
        home.with("TOOLMUX_OWNER_KEY", KEY).with("TOOLMUX_LISTEN", "127.0.0.1:0").live(false)
    }

    /// Off unless a test is about it, so that a reload happens when the test says.
    pub fn live(self, reload: bool) -> Self {
        self.with("TOOLMUX_FEATURES__LIVE_RELOAD", &reload.to_string())
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn configure(&self, config: &str) {
        self.write(
            ".config/toolmux/config.toml",
            &format!("upstreams.up.base_url = {:?}\n{config}", self.model.url()),
        );
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(relative)
    }

    pub fn write(&self, relative: &str, text: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn write_program(&self, relative: &str, text: &str) {
        self.write(relative, text);
        fs::set_permissions(self.path(relative), PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    /// Every message that the test servers have read, in order, with `start` for each new process.
    pub fn journal(&self) -> Vec<Value> {
        self.read("journal").lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn received(&self, method: &str) -> Vec<Value> {
        self.journal().into_iter().filter(|message| message["method"] == method).collect()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_toolmux"), args)
    }

    /// A script in which `$0` is toolmux.
    pub fn through_shell(&self, script: &str) -> Command {
        self.program("sh", &["-c", script, env!("CARGO_BIN_EXE_toolmux")])
    }

    fn program(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).env_clear().env("HOME", self.path("")).env("PATH", "/usr/bin:/bin");
        command.envs(self.variables.clone()).current_dir(self.path("")).stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        let Output { status, stdout, stderr } = self.command(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: status.code().unwrap(), stdout: text(stdout), stderr: text(stderr) }
    }

    /// `toolmux add ARGS -- the test server`.
    pub fn add_test_server(&self, args: &[&str]) -> Ran {
        let (command, rest) = server_command(&[]);
        self.run(&[&["add"], args, &["--", &command, &rest[0], &rest[1]]].concat())
    }

    pub fn serve(self) -> Daemon {
        let command = self.command(&["serve"]);
        Daemon::spawn(self, command)
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{self:#?}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
