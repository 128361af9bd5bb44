//! The text of the units that `service install` writes: the shipped ones, fitted to this user.

use std::path::Path;

use anyhow::{Context, Result};

use crate::config::{Config, Flags};

const SERVICE: &str = include_str!("../../../systemd/toolmux.service");
const SOCKET: &str = include_str!("../../../systemd/toolmux.socket");
const HEADER: &str = "# Written by `toolmux service install`, which overwrites it. Make changes with `systemctl --user edit`.\n";

pub fn service(config: &Config, flags: &Flags) -> Result<String> {
    let program = std::env::current_exe().context("could not find toolmux's own path")?;
    let config_flag =
        config.paths.config_is_named.then(|| format!("--config={}", text(&config.paths.config)));
    let serve = ["serve", "--no-project"].map(String::from).into_iter();
    let serve = serve.chain(flags.listen.iter().map(|address| format!("--listen={address}")));
    let serve = serve.chain(flags.upstream.iter().map(|url| format!("--upstream={url}")));
    let command =
        |rest: Vec<String>| command_line(&text(&program), config_flag.iter().chain(&rest));

    let folders =
        ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"].into_iter();
    let folders =
        folders.filter_map(|name| Some(format!("{name}={}", config.variables.get(name)?)));
    let environment = [format!("PATH={}", lasting_path(config))].into_iter().chain(folders);
    Ok(fill(
        SERVICE,
        [
            ("ExecStart=", vec![command(serve.collect())]),
            ("ExecReload=", vec![command(vec!["reload".into()])]),
            ("Environment=", environment.map(|variable| quote(&variable)).collect()),
        ],
    ))
}

pub fn socket(config: &Config) -> String {
    let addresses = config.settings.listen.0.iter().map(ToString::to_string);
    fill(SOCKET, [("ListenStream=", addresses.chain(["%t/toolmux.sock".into()]).collect())])
}

/// The `PATH` that a unit sets, whether we wrote it or it is the shipped one.
pub fn search_path(unit: &str, home: &Path) -> Option<String> {
    let settings =
        unit.lines().filter_map(|line| shlex::split(line.strip_prefix("Environment=")?)).flatten();
    let path = settings
        .filter_map(|setting| setting.strip_prefix("PATH=").map(String::from))
        .next_back()?;
    Some(path.split("%%").map(|part| part.replace("%h", &text(home))).collect::<Vec<_>>().join("%"))
}

/// The flags that a unit starts the daemon with.
pub fn flags(unit: &str) -> Flags {
    let words =
        unit.lines().filter_map(|line| shlex::split(line.strip_prefix("ExecStart=")?)).flatten();
    let words: Vec<_> = words.map(|word| word.replace("%%", "%").replace("$$", "$")).collect();
    let values =
        |flag| words.iter().filter_map(move |word| word.strip_prefix(flag).map(String::from));
    Flags { listen: values("--listen=").collect(), upstream: values("--upstream=").next() }
}

/// The shell's, less relative folders, and with links that die with the session followed.
fn lasting_path(config: &Config) -> String {
    let folders = std::env::split_paths(config.variables.get("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute());
    let lasting = folders.map(|folder| {
        if folder.starts_with("/run/user") {
            folder.canonicalize().unwrap_or(folder)
        } else {
            folder
        }
    });
    lasting
        .map(|folder| text(&folder))
        .collect::<indexmap::IndexSet<_>>()
        .into_iter()
        .collect::<Vec<_>>()
        .join(":")
}

/// systemd expands `$` in arguments but not in the program's path, where it refuses quotes,
/// backslashes and control characters however they are written.
fn command_line<'a>(program: &str, arguments: impl Iterator<Item = &'a String>) -> String {
    let argument = |word: &str| quote(&word.replace('$', "$$"));
    let start = match program.contains(|it: char| it.is_ascii_control() || "\"'\\".contains(it)) {
        true => format!("/usr/bin/env {}", argument(program)),
        false => quote(program),
    };
    arguments.fold(start, |line, word| format!("{line} {}", argument(word)))
}

/// Puts the values in place of a key's lines.
fn fill<const N: usize>(template: &str, mut settings: [(&str, Vec<String>); N]) -> String {
    let lines = template.lines().flat_map(|line| {
        match settings.iter_mut().find(|(key, _)| line.starts_with(key)) {
            Some((key, values)) => {
                values.drain(..).map(|value| format!("{key}{value}\n")).collect()
            }
            None => vec![format!("{line}\n")],
        }
    });
    HEADER.to_owned() + &lines.collect::<String>()
}

fn quote(word: &str) -> String {
    format!(
        "\"{}\"",
        word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%").replace('\n', r"\n")
    )
}

fn text(path: &Path) -> String {
    path.display().to_string()
}
