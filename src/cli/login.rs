//! `login` and `logout`, for remote servers that use OAuth.

use std::{io, time::Duration};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use super::browser;
use super::client::server_path;
use super::exit::Exit;
use super::output::{Tone, print, say, tell, with_progress};
use super::prompt::Terminal;
use super::target::Target;
use crate::config::{Config, Paths, Secrets};
use crate::oauth::{Account, Login};
use crate::sync::unblock;
use crate::wording::{did_you_mean, visible};

const PATIENCE: Duration = Duration::from_secs(15 * 60);

#[derive(clap::Args)]
pub struct Options {
    /// Only print the address, to be opened on any machine
    #[arg(long)]
    no_browser: bool,
}

pub async fn login(name: &str, options: Options, paths: Paths) -> Result<()> {
    let config = Target::find(paths.clone()).await?.config()?;
    let (account, secrets) = account(name, &config)?;
    authorize(&account, options).await.map_err(|error| {
        // rmcp's errors quote the server's URL, which may hold a key.
        anyhow!(secrets.mask(&format!("{error:#}")))
            .context(format!("could not log in to `{name}`"))
    })?;
    tell(Tone::Good, &visible(name), "logged in");
    // Found again, because a daemon may have come or gone while the person was away.
    let mut target = Target::find(paths).await?;
    restart(name, &mut target).await;
    target.try_out(&[name.into()]).await
}

pub async fn logout(name: &str, paths: Paths) -> Result<()> {
    let mut target = Target::find(paths).await?;
    let (account, _) = account(name, &target.config()?)?;
    let logged_out = with_progress("logging out", account.log_out()).await;
    match logged_out.map_err(|error| anyhow!("`{name}` {error}"))? {
        true => tell(Tone::Good, &visible(name), "logged out"),
        false => tell(Tone::Faint, &visible(name), "was not logged in"),
    }
    restart(name, &mut target).await;
    Ok(())
}

fn account(name: &str, config: &Config) -> Result<(Account, Secrets)> {
    let entry = config.servers.get(name).ok_or_else(|| {
        let hint = did_you_mean(name, config.servers.keys().map(String::as_str));
        Exit::NotFound.because(format!("there is no server `{name}`{hint}"))
    })?;
    let launch = entry.launch.as_ref();
    let launch = launch.map_err(|why| Exit::InvalidConfig.because(format!("`{name}`: {why}")))?;
    let account = Account::of(name, launch, &config.paths.state).ok_or_else(|| {
        Exit::Usage.because(match launch.remote {
            Some(_) => format!("`{name}` has an `Authorization` header, and so uses no login"),
            None => format!("`{name}` is a local program, which takes its keys from `env`"),
        })
    })?;
    Ok((account, launch.secrets.clone()))
}

async fn authorize(account: &Account, options: Options) -> Result<()> {
    let login = with_progress("finding the login page", Login::begin(account)).await?;
    match !options.no_browser && browser::open(&login.page) {
        true => say("Log in with the browser that is opening, or open this address yourself:"),
        false => say("Open this address in a browser, and log in:"),
    }
    print(&login.page);
    say("A browser on another machine ends on a page that does not load. Paste its address here.");
    let comeback = async {
        tokio::select! {
            redirect = login.redirected() => redirect,
            Some(redirect) = pasted(&login) => Ok(redirect),
        }
    };
    let redirect = timeout(PATIENCE, comeback).await.ok().context("nobody logged in")??;
    with_progress("fetching the token", login.finish(&redirect)).await
}

/// `None` once there is nothing more to read.
async fn pasted(login: &Login<'_>) -> Option<Url> {
    let terminal = Terminal::open();
    loop {
        let line = match &terminal {
            Some(terminal) => terminal.input("").await?,
            None => unblock(|| io::stdin().lines().next()?.ok()).await?,
        };
        match login.pasted(&line) {
            None if line.trim().is_empty() => {}
            None => say("That is not where this login ended. Paste the whole address."),
            redirect => return redirect,
        }
    }
}

/// Has the daemon let go of the token it holds. It may not have this server, or have it disabled.
async fn restart(name: &str, target: &mut Target) {
    if let Some(daemon) = &mut target.daemon {
        let _ = daemon.post::<Value>(&server_path(name, "/restart"), "").await;
    }
}
