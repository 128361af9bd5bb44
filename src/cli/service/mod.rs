//! `toolmux service`: runs the daemon under the user's systemd.

mod unit;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::Format;
use super::client::Client;
use super::exit::Exit;
use super::output::{Tone, print, print_json, say, tell, with_progress};
use super::prompt::Terminal;
use super::serve::FlagOptions;
use crate::config::{Config, Flags, Paths, Scope, edit};

const SERVICE: &str = "toolmux.service";
const SOCKET: &str = "toolmux.socket";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the user unit and start it, with this shell's PATH, upstream and servers
    Install(InstallOptions),
    /// Stop the service and remove its units. Your configuration and state stay
    Uninstall,
    /// Show whether the service is installed and running
    Status(Format),
}

#[derive(clap::Args)]
pub struct InstallOptions {
    #[command(flatten)]
    flags: FlagOptions,
    /// Have systemd hold the sockets, so that the daemon starts on first use and no connection is refused during a restart
    #[arg(long)]
    socket: bool,
    /// Do not copy the variables that the configuration needs into the `env` file
    #[arg(long)]
    no_env: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(command: Command, paths: Paths) -> Result<()> {
    match command {
        Command::Install(options) => install(options, paths).await,
        Command::Uninstall => uninstall(&paths).await,
        Command::Status(format) => status(format, &paths).await,
    }
}

pub fn is_installed(paths: &Paths) -> bool {
    unit_text(paths).is_some()
}

/// The `PATH` of the installed service.
pub fn search_path(paths: &Paths) -> Option<String> {
    Some(
        unit::search_path(&unit_text(paths)?, &paths.home)
            .unwrap_or("/usr/local/bin:/usr/bin:/bin".into()),
    )
}

pub fn flags(paths: &Paths) -> Flags {
    unit_text(paths).map(|text| unit::flags(&text)).unwrap_or_default()
}

/// The unit that we wrote, or a package's that the user has enabled.
fn unit_text(paths: &Paths) -> Option<String> {
    places(paths, SERVICE).iter().find_map(|path| fs::read_to_string(path).ok())
}

fn places(paths: &Paths, unit: &str) -> Vec<PathBuf> {
    let within = |folder: PathBuf| {
        ["", "default.target.wants", "sockets.target.wants"]
            .map(|below| folder.join(below).join(unit))
    };
    unit_folders(paths).into_iter().flat_map(within).collect()
}

/// The manager goes by its own `XDG_CONFIG_HOME`, and has often not seen the shell's.
fn unit_folders(paths: &Paths) -> [PathBuf; 2] {
    [&paths.config_home, &paths.home.join(".config")].map(|base| base.join("systemd/user"))
}

/// The one of those that the manager reads.
async fn unit_folder(paths: &Paths) -> PathBuf {
    let read = systemctl(&["show", "--value", "--property=UnitPath"]).await.unwrap_or_default();
    let is_read = |folder: &Path| read.contains(&*folder.to_string_lossy());
    let [ours, usual] = unit_folders(paths);
    if is_read(&usual) && !is_read(&ours) { usual } else { ours }
}

async fn install(options: InstallOptions, paths: Paths) -> Result<()> {
    let flags = options.flags.into();
    let here = Config::load(&paths, &flags)?;
    let config = Config::load(&Paths { project: None, ..paths.clone() }, &flags)?;
    systemctl(&["show-environment"]).await.context("there is no systemd user manager here; run `toolmux serve` under whatever starts your programs")?;
    if !is_active(SOCKET).await
        && !is_active(SERVICE).await
        && Client::connect(&paths).await.is_ok()
    {
        bail!("`toolmux serve` is running outside systemd; stop it first");
    }
    if !options.no_env {
        carry_variables(&config, Terminal::open().filter(|_| !options.yes)).await?;
    }

    let folder = unit_folder(&paths).await;
    let _ = systemctl(&["disable", "--now", SOCKET]).await;
    let _ = fs::remove_file(folder.join(SOCKET));
    let service = unit::service(&config, &flags)?;
    edit::rewrite(&folder.join(SERVICE), |_| Ok(service))?;
    if options.socket {
        edit::rewrite(&folder.join(SOCKET), |_| Ok(unit::socket(&config)))?;
    }
    with_progress("starting the service", start(options.socket)).await?;

    say(format_args!("Wrote {}, and started it.", folder.join(SERVICE).display()));
    say(format_args!(
        "Point an OpenAI client at it:\n  {}",
        super::serve::client_setup(config.settings.listen.0[0])
    ));
    if here.servers.iter().any(|(name, entry)| {
        entry.source.scope == Scope::Local && !config.servers.contains_key(name)
    }) {
        tell(
            Tone::Doubtful,
            "note",
            "a service has no project folder; `toolmux trust --service` gives it this one's servers",
        );
    }
    if !Path::new("/var/lib/systemd/linger")
        .join(config.variables.get("USER").unwrap_or("root"))
        .exists()
    {
        tell(
            Tone::Faint,
            "note",
            "it stops when you log out, unless you run `loginctl enable-linger`",
        );
    }
    Ok(())
}

async fn carry_variables(config: &Config, terminal: Option<Terminal>) -> Result<()> {
    let (variables, file) = (config.variables_a_service_lacks(), config.paths.env_file());
    if variables.is_empty() {
        return Ok(());
    }
    let names = variables.keys().copied().collect::<Vec<_>>().join(", ");
    let context =
        format!("A service does not get your shell's variables, and yours needs {names}.\n");
    match terminal {
        Some(terminal)
            if !terminal
                .confirm(
                    &context,
                    &format!("Copy them to {}, which only you can read?", file.display()),
                    true,
                )
                .await => {}
        _ => {
            edit::set_variables(&config.paths, &variables)?;
            say(format_args!("Copied {names} to {}.", file.display()));
        }
    }
    Ok(())
}

async fn start(with_socket: bool) -> Result<()> {
    systemctl(&["daemon-reload"]).await?;
    if with_socket {
        // A socket cannot be started under a service that is already running.
        systemctl(&["disable", "--now", SERVICE]).await?;
        systemctl(&["enable", "--now", SOCKET]).await?;
    } else {
        systemctl(&["enable", SERVICE]).await?;
    }
    let started = systemctl(&["restart", SERVICE]).await.map(drop);
    started.context(
        "the service did not start; `toolmux doctor` and `journalctl --user -u toolmux` say why",
    )
}

async fn uninstall(paths: &Paths) -> Result<()> {
    let installed: Vec<_> = [SOCKET, SERVICE]
        .into_iter()
        .filter(|unit| places(paths, unit).iter().any(|path| path.exists()))
        .collect();
    for unit in &installed {
        with_progress("stopping the service", systemctl(&["disable", "--now", unit])).await?;
        let own = unit_folder(paths).await.join(unit);
        if own.exists() {
            fs::remove_file(own)?;
        }
    }
    if installed.is_empty() {
        say("The service is not installed.");
        return Ok(());
    }
    systemctl(&["daemon-reload"]).await?;
    say("Stopped the service and removed it. Your configuration and state are as they were.");
    Ok(())
}

async fn status(format: Format, paths: &Paths) -> Result<()> {
    let (installed, running, socket) =
        (is_installed(paths), is_active(SERVICE).await, is_active(SOCKET).await);
    // The unit never gives up, so it is never `failed`.
    let state =
        systemctl(&["show", "--value", "--property=SubState", SERVICE]).await.unwrap_or_default();
    let is_failing = state.lines().any(|line| line.starts_with("auto-restart"));
    let state = match (running, socket, installed) {
        (true, ..) => "running",
        _ if is_failing => "failing to start, and is tried again every second",
        (_, true, _) => "waiting for its first connection",
        (.., true) => "installed, but stopped",
        _ => "not installed",
    };
    match format.json {
        true => print_json(
            &json!({"installed": installed, "running": running, "socket_activated": socket, "unit": unit_folder(paths).await.join(SERVICE)}),
        ),
        false => print(format_args!("The service is {state}.")),
    }
    if is_failing {
        Err(Exit::NotRunning.because("the service does not start; `toolmux doctor` and `journalctl --user -u toolmux` say why"))
    } else if running || socket {
        Ok(())
    } else {
        let start =
            if installed { "systemctl --user start toolmux" } else { "toolmux service install" };
        Err(Exit::NotRunning.because(format!("the service is not running; `{start}` starts it")))
    }
}

async fn is_active(unit: &str) -> bool {
    systemctl(&["is-active", unit]).await.is_ok()
}

/// Gives what it prints.
async fn systemctl(args: &[&str]) -> Result<String> {
    let ran = tokio::process::Command::new("systemctl")
        .arg("--user")
        .args(args)
        .output()
        .await
        .context("could not run systemctl")?;
    if !ran.status.success() {
        bail!(
            "`systemctl --user {}`: {}",
            args.join(" "),
            String::from_utf8_lossy(&ran.stderr).trim()
        );
    }
    Ok(String::from_utf8_lossy(&ran.stdout).into())
}
