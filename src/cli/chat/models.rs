//! Which models there are, and which to talk to when none is named.

use anyhow::Result;
use serde_json::Value;

use crate::cli::client::Client;
use crate::cli::exit::Exit;
use crate::cli::output::{cell, rows, with_progress};

const ADVICE: &str = "Start a local one (as with `ollama pull qwen3`), set OPENAI_API_KEY, or add \
    [upstreams.NAME] to config.toml. If your upstream lists no models, name one with --model.";

pub async fn list(client: &mut Client) -> Result<Vec<String>> {
    let reply: Value = with_progress("listing models", client.get("/v1/models")).await?;
    Ok(rows(&reply, "data").iter().map(|model| cell(&model["id"])).collect())
}

pub async fn default(client: &mut Client) -> Result<String> {
    if let Some(model) = client.get::<Value>("/v1/defaults").await?["model"].as_str() {
        return Ok(model.into());
    }
    let none = |why: String| {
        Exit::InvalidConfig.because(format!("there is no model to talk to.{why}\n{ADVICE}"))
    };
    let models = list(client).await.map_err(|error| none(format!("\n{error}")))?;
    // Lists do not say which models can chat, but those that only embed say so in their names.
    models.into_iter().find(|model| !model.contains("embed")).ok_or_else(|| none(String::new()))
}
