//! Fetches the package of an `npx` or `uvx` server that is to run without a network.
//!
//! Invariant: whatever has the network has nothing to send. The download starts from an empty
//! cache, without the server's folders, arguments and variables, and has ended before the server starts.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{Folder, Plan, SandboxError, files::is_in_its_hands};
use crate::config::{Sandbox, is_base_variable};
use crate::supervisor::MARK;

pub const OFFLINE: [(&str, &str); 2] = [("npm_config_offline", "true"), ("UV_OFFLINE", "1")];

/// Under the home folder. They can hold tokens, so they are read only if `read` lists them.
const SETTINGS: [&str; 3] = [".npmrc", ".config/uv", ".config/uv/uv.toml"];

/// A program that fetches a package and runs it.
struct Runner {
    name: &'static str,
    /// Options that name the package, so that the first other word is only a command.
    package_options: &'static [&'static str],
    /// Further options that take a value.
    valued_options: &'static [&'static str],
    /// Does nothing, with the package installed.
    idle_command: &'static [&'static str],
}

#[rustfmt::skip]
const RUNNERS: [Runner; 2] = [
    Runner {
        name: "npx",
        package_options: &["--package", "-p"],
        valued_options: &["--registry", "--loglevel", "--userconfig", "--before", "--node-options"],
        idle_command: &["node", "--version"],
    },
    Runner {
        name: "uvx",
        package_options: &["--from"],
        valued_options: &[
            "--with", "-w", "--python", "-p", "--index", "--default-index", "--index-url", "-i", "--extra-index-url",
            "--find-links", "-f", "--index-strategy", "--prerelease", "--resolution", "--exclude-newer",
            "--constraints", "-c", "--with-requirements", "--directory", "--config-file",
        ],
        idle_command: &["python", "--version"],
    },
];

pub struct Download(Plan);

impl Download {
    /// The one that has to come before `server`, if any.
    pub fn before(server: &Plan) -> Option<Self> {
        let runner = RUNNERS.iter().find(|runner| server.program.ends_with(runner.name));
        let args = runner.filter(|_| !server.sandbox.network)?.idle_arguments(&server.args)?;
        let is_settings =
            |path: &&PathBuf| SETTINGS.iter().any(|file| **path == server.home.join(file));
        let sandbox = Sandbox {
            read: server.sandbox.read.iter().filter(is_settings).cloned().collect(),
            write: Vec::new(),
            network: true,
            own_files: server.sandbox.own_files.clone(),
        };
        let mut plan = Plan { args, sandbox, is_download: true, ..server.clone() };
        plan.env.retain(|name, _| is_base_variable(name) || name == MARK);
        // Nothing that the server could have written may run with the network.
        let is_safe = |path: &PathBuf| !is_in_its_hands(path, &server.sandbox);
        for (_, list) in plan.env.iter_mut().filter(|(name, _)| name.ends_with("PATH")) {
            let safe = std::env::join_paths(std::env::split_paths(list).filter(is_safe));
            *list = safe.ok()?.into_string().ok()?;
        }
        is_safe(&server.program).then_some(Self(plan))
    }

    /// After a failure the server is still tried, because it may be installed in some other way.
    pub fn run_once(&self, folder: &Folder) -> Result<(), SandboxError> {
        if folder.receipt().exists() {
            return Ok(());
        }
        eprintln!("sandbox: downloading the package, with the network but without your files");
        let mut command = self.0.command()?;
        command.current_dir(&self.0.folder).stdin(Stdio::null()).stdout(Stdio::null());
        let mut run = || -> io::Result<()> {
            folder.empty_cache()?;
            let mut child = command.process_group(0).spawn()?;
            let status = child.wait();
            // An install script may have left a process behind. It cannot have left the group.
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            if status?.success() { fs::write(folder.receipt(), "") } else { Ok(()) }
        };
        run().map_err(SandboxError::during("download the package"))
    }
}

impl Runner {
    /// The runner's own options and the package, without what is meant for the server.
    fn idle_arguments(&self, args: &[String]) -> Option<Vec<String>> {
        let (mut words, mut kept) = (args.iter().map(String::as_str), Vec::new());
        let mut has_package = false;
        let first = loop {
            let word = words.next()?;
            if !word.starts_with('-') {
                break word;
            }
            kept.extend((word != "--").then_some(word));
            has_package |= self.package_options.contains(&word.split('=').next()?);
            if self.package_options.contains(&word) || self.valued_options.contains(&word) {
                kept.push(words.next()?);
            }
        };
        // A registry may well have a stranger's package under the name of a local one.
        let is_local = first.starts_with(['.', '/'])
            || ["node_modules", "node_modules/.bin"]
                .iter()
                .any(|folder| Path::new(folder).join(first).exists());
        if !has_package {
            kept.extend([self.package_options[0], first]);
        }
        kept.extend(self.idle_command);
        (!is_local).then(|| kept.into_iter().map(String::from).collect())
    }
}

/// Passes on where `~/.npmrc` says that packages come from, and none of its credentials.
pub fn adopt_registries(plan: &mut Plan) {
    let settings = fs::read_to_string(plan.home.join(".npmrc")).unwrap_or_default();
    for (key, value) in settings.lines().filter_map(|line| line.split_once('=')) {
        let (key, value) = (key.trim(), value.trim().trim_matches('"'));
        let is_wanted = ["registry", "cafile"].contains(&key)
            || key.starts_with('@') && key.ends_with(":registry");
        let name = format!("npm_config_{key}");
        let is_set = plan.env.keys().any(|other| other.eq_ignore_ascii_case(&name));
        if is_wanted && !is_set && !value.contains(['@', '$']) {
            plan.env.insert(name, value.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RUNNERS;

    #[test]
    fn a_download_gets_the_package_and_none_of_the_servers_arguments() {
        let cases = [
            (0, "-y @a/b@2 --token t", Some("-y --package @a/b@2 node --version")),
            (0, "--package=a -p b -- serve x", Some("--package=a -p b node --version")),
            (0, "-y ./here", None),
            (0, "--version", None),
            (1, "-p 3.12 --with c a@1 x", Some("-p 3.12 --with c --from a@1 python --version")),
            (1, "--from a[all] serve --key k", Some("--from a[all] python --version")),
        ];
        for (runner, line, expected) in cases {
            let args: Vec<_> = line.split(' ').map(String::from).collect();
            let idle = RUNNERS[runner].idle_arguments(&args).map(|words| words.join(" "));
            assert_eq!(idle.as_deref(), expected, "{line}");
        }
    }
}
