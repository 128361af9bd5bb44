//! The variables that set up `toolmux mcp --ask`, since an MCP client's entry has little else.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use http::{HeaderValue, Method, header::AUTHORIZATION};
use tokio::time::timeout;
use url::Url;

use crate::cli::client::endpoint::{LONGEST_SILENCE, check, local_daemon, provenance};
use crate::cli::exit::Exit;
use crate::config::Paths;
use crate::json::Rope;
use crate::mcp::http::Endpoint;
use crate::net::Client;

const CHAT: &str = "/v1/chat/completions";
const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
/// For the first request, however short the timeout for questions is.
const LEAST_PATIENCE: Duration = Duration::from_secs(5);

pub struct Settings {
    pub daemon: Endpoint,
    pub model: String,
    pub system_prompt: Option<String>,
    pub timeout: Duration,
}

struct Environment(HashMap<String, String>);

impl Settings {
    /// Also finds out whether the daemon answers, and takes the key.
    pub async fn from_environment(paths: &Paths) -> Result<Self> {
        let environment = Environment::read();
        let patience = environment.timeout()?;
        let daemon = environment.daemon(paths).await?;
        let nothing = Rope::default();
        let defaults = check(&daemon, Method::GET, "../defaults", &nothing);
        let defaults = timeout(patience.max(LEAST_PATIENCE), defaults).await;
        let defaults =
            defaults.map_err(|_| Exit::NotRunning.because("toolmux does not answer"))??;
        let model = environment.get("TOOLMUX_MODEL").or(defaults["model"].as_str());
        let model = model.ok_or_else(|| {
            wrong("set TOOLMUX_MODEL, or `default_model` in the daemon's config.toml")
        })?;
        let system_prompt = environment.get("TOOLMUX_SYSTEM_PROMPT").map(String::from);
        Ok(Self { daemon, model: model.into(), system_prompt, timeout: patience })
    }
}

impl Environment {
    fn read() -> Self {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self(variables.collect())
    }

    /// A blank one counts as unset.
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn timeout(&self) -> Result<Duration> {
        match self.get("TOOLMUX_TIMEOUT_MS").map(str::parse::<u32>) {
            None => Ok(USUAL_TIMEOUT),
            Some(Ok(milliseconds @ 1..)) => Ok(Duration::from_millis(milliseconds.into())),
            Some(_) => {
                Err(wrong("TOOLMUX_TIMEOUT_MS has to be a whole number of milliseconds, above 0"))
            }
        }
    }

    async fn daemon(&self, paths: &Paths) -> Result<Endpoint> {
        match (self.get("TOOLMUX_URL"), self.get("TOOLMUX_API_KEY")) {
            (None, None) => local_daemon(paths, CHAT).await,
            (Some(base), Some(key)) => self.remote_daemon(base, key),
            _ => Err(wrong(
                "set both TOOLMUX_URL and TOOLMUX_API_KEY, or neither for the daemon on this machine",
            )),
        }
    }

    fn remote_daemon(&self, base: &str, key: &str) -> Result<Endpoint> {
        let base = base.trim_end_matches('/').trim_end_matches("/v1");
        let url = Url::parse(&format!("{base}{CHAT}")).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| wrong("TOOLMUX_URL has to be like http://127.0.0.1:8665"))?;
        let key = HeaderValue::try_from(format!("Bearer {key}"));
        let key = key.map_err(|_| wrong("TOOLMUX_API_KEY holds characters that no key has"))?;
        let mut headers = provenance();
        headers.insert(AUTHORIZATION, key);
        let client = Client::new(&url, LONGEST_SILENCE, &|name| self.get(name)).map_err(wrong)?;
        Ok(Endpoint { client, url, headers })
    }
}

fn wrong(why: impl Into<String>) -> anyhow::Error {
    Exit::InvalidConfig.because(why)
}
