//! The files that a command edits, and the daemon, if any, that runs on them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::client::{Client, not_running, server_path};
use super::doctor::hints;
use super::exit::Exit;
use super::output::{Tone, cell, note, say, tell, tell_problems, with_progress};
use super::service;
use crate::config::{Config, Paths};
use crate::store::Store;
use crate::wording::{count, visible};

pub struct Target {
    pub paths: Paths,
    pub daemon: Option<Client>,
}

#[derive(Deserialize)]
struct Status {
    config: PathBuf,
}

impl Target {
    /// Unless a file is named, an edit is meant for the daemon that is running, whichever file
    /// that was started with.
    pub async fn find(mut paths: Paths) -> Result<Self> {
        let Ok(mut client) = Client::connect(&paths).await else {
            return Ok(Self { paths, daemon: None });
        };
        let Status { config } = client.get("/admin/status").await?;
        let is_ours = !paths.config_is_named || config == paths.config;
        if is_ours && config != paths.config {
            (paths.config, paths.config_is_named) = (config, true);
        }
        Ok(Self { paths, daemon: is_ours.then_some(client) })
    }

    /// The configuration as seen from here. A named file that does not exist yet reads as empty.
    pub fn config(&self) -> Result<Config> {
        self.config_with(self.paths.project.clone())
    }

    pub fn config_with(&self, project: Option<PathBuf>) -> Result<Config> {
        let config_is_named = self.paths.config_is_named && self.paths.config.exists();
        Ok(Config::load(
            &Paths { config_is_named, project, ..self.paths.clone() },
            &service::flags(&self.paths),
        )?)
    }

    pub async fn reload(&mut self) -> Result<()> {
        if let Some(daemon) = &mut self.daemon {
            tell_problems(
                &with_progress("reloading", daemon.post::<Value>("/admin/reload", "")).await?,
            );
        }
        Ok(())
    }

    /// Starts the servers and says how each fared: in the daemon if it has them, else on trial.
    pub async fn try_out(mut self, names: &[String]) -> Result<()> {
        self.reload().await?;
        let config = self.config()?;
        let is_running = self.daemon.is_some();
        let mut client = match self.daemon_with(names, &config).await {
            Some(daemon) => daemon,
            None => Client::stand_in(&self.paths, Store::none()).await?,
        };
        let tried = try_in(&mut client, names, &config).await;
        match (client.is_stand_in(), is_running) {
            (true, true) => tell(
                Tone::Doubtful,
                "note",
                "the running daemon does not read this folder; `toolmux trust --service` has it do so",
            ),
            (true, false) => note(&not_running(&self.paths)),
            (false, _) => {}
        }
        with_progress("stopping", client.close()).await;
        tried
    }

    async fn daemon_with(&mut self, names: &[String], config: &Config) -> Option<Client> {
        let mut daemon = self.daemon.take()?;
        for name in names {
            let server: Value = daemon.get(&server_path(name, "")).await.ok()?;
            (server["source"].as_str().map(Path::new)
                == Some(&config.servers.get(name)?.source.path))
            .then_some(())?;
        }
        Some(daemon)
    }
}

async fn try_in(client: &mut Client, names: &[String], config: &Config) -> Result<()> {
    let mut failed = Vec::new();
    for name in names {
        let start = async {
            if client.is_stand_in() && config.servers.get(name).is_some_and(|entry| entry.enabled) {
                client.post::<Value>(&server_path(name, "/restart"), "").await?;
            }
            client.settled(name).await
        };
        let server = with_progress(&format!("starting {name}"), start).await?;
        let tools = count(serde_json::from_value(server["tool_count"].clone())?, "tool");
        match server["error"].as_str() {
            Some(error) => tell(Tone::Bad, &visible(name), error),
            None if server["state"] == "disabled" => {
                tell(Tone::Faint, &visible(name), "is disabled")
            }
            None => say(format_args!(
                "{} works, with {tools}",
                Tone::Good.paint(&format!("{}:", visible(name)))
            )),
        }
        failed.extend(server["error"].is_string().then(|| cell(&server["name"])));
        let error = server["error"].as_str().unwrap_or_default();
        hints::for_server(name, config, error)
            .iter()
            .for_each(|hint| tell(Tone::Doubtful, "  hint", &hint.line(error)));
    }
    match failed.is_empty() {
        true => Ok(()),
        false => Err(Exit::ServerFailed
            .because(format!("saved, but not working yet: {}", failed.join(", ")))),
    }
}
