//! What a server has to read in order to run at all, and which holds nothing of the user's.

use std::path::{Path, PathBuf};

use super::{Plan, files::movable_link};
use crate::config::{interpreter_of, links};

pub const DEVICES: [&str; 5] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// `/proc/self` is this process, which becomes the server. Its own children get no entry.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/opt", "/etc", "/etc/resolv.conf", "/var/lib/ca-certificates",
    "/nix/store", "/gnu/store", "/home/linuxbrew/.linuxbrew",
    "/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime", "/proc/version",
    "/proc/filesystems", "/proc/sys/vm", "/proc/sys/kernel/osrelease",
    "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm",
];

/// Where version managers keep their interpreters, under the home folder.
#[rustfmt::skip]
const TOOLCHAINS: &[&str] = &[
    ".nvm/versions", ".volta/tools", ".pyenv", ".asdf", ".tool-versions", ".rustup/toolchains",
    ".local/share/fnm", ".local/share/mise", ".local/share/uv/python",
];

/// What belongs to a program in a `bin` folder, beside that folder.
const INSTALLED: [&str; 7] =
    ["bin", "lib", "lib64", "libexec", "include", "ssl/cacert.pem", "pyvenv.cfg"];

#[rustfmt::skip]
const PATH_VARIABLES: &[&str] = &[
    "PATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE", "npm_config_cafile",
];

const SCRIPTS: [&str; 8] = ["py", "js", "mjs", "cjs", "ts", "sh", "rb", "jar"];

pub fn to_read(plan: &Plan) -> Vec<PathBuf> {
    let named = PATH_VARIABLES.iter().filter_map(|&name| plan.env.get(name));
    // A folder on the path that holds the home folder would open all of it.
    let named = named
        .flat_map(std::env::split_paths)
        .filter(|path| path.is_absolute() && !plan.home.starts_with(links::tidy(path)));
    let toolchains = TOOLCHAINS.iter().map(|folder| plan.home.join(folder));
    let programs = [plan.program.clone()].into_iter().chain(interpreter(plan));
    let installed = programs.flat_map(|program| installation(&program));
    let mut paths: Vec<_> = named.chain(toolchains).chain(installed).chain(script(plan)).collect();
    paths.push(plan.program.clone());
    paths.retain(|path| movable_link(path, &plan.sandbox).is_none());
    paths.extend(SYSTEM.iter().map(PathBuf::from));
    paths
}

/// A virtual environment's `python` is a link to another installation's, and needs both.
fn installation(program: &Path) -> Vec<PathBuf> {
    let places = links::follow(program)
        .into_iter()
        .flat_map(|trail| trail.links.into_iter().chain([trail.end]));
    let prefixes = places.filter_map(|place| {
        Some(place.parent().filter(|folder| folder.ends_with("bin"))?.parent()?.to_owned())
    });
    prefixes.flat_map(|prefix| INSTALLED.map(|part| prefix.join(part))).collect()
}

/// The program that the command's first line names.
fn interpreter(plan: &Plan) -> Option<PathBuf> {
    which::which_in(interpreter_of(&plan.program)?, plan.env.get("PATH"), "/").ok()
}

/// The file in `python3 -u server.py`.
fn script(plan: &Plan) -> Option<PathBuf> {
    let path = std::path::absolute(plan.args.iter().find(|arg| !arg.starts_with('-'))?).ok()?;
    (SCRIPTS.contains(&path.extension()?.to_str()?) && path.is_file()).then_some(path)
}
