//! `approve`, `allow` and `deny`.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, POLL, segment};
use super::exit::Exit;
use super::output::{print, say};
use super::prompt::Terminal;
use super::question::describe;
use super::target::Target;
use crate::config::{Decision, Paths, Pattern, edit};
use crate::toolbox::{Answer, Approval, Form};
use crate::wording::visible;

#[derive(clap::Args)]
pub struct ApproveOptions {
    /// The call to answer. Without it, a terminal is asked about each call as it comes, and a
    /// script gets the list
    id: Option<String>,
    /// Also allow later calls of the same tool
    #[arg(long, requires = "id", conflicts_with = "deny")]
    always: bool,
    /// Refuse the call
    #[arg(long, requires = "id")]
    deny: bool,
    /// The answer to a server's question, as a JSON object
    #[arg(long, requires = "id", value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Form>(text))]
    content: Option<Form>,
}

#[derive(clap::Args)]
pub struct RuleOptions {
    /// A tool or a glob, such as 'mcp__files__read_*'
    glob: String,
}

pub async fn approve(options: ApproveOptions, paths: &Paths) -> Result<()> {
    let mut client = Client::connect(paths).await?;
    if let Some(id) = options.id {
        let decision = match (options.deny, options.always) {
            (true, _) => Answer::Deny,
            (_, true) => Answer::Always,
            _ => Answer::Allow,
        };
        return answer(&mut client, &id, (decision, options.content.unwrap_or_default())).await;
    }
    if let Some(terminal) = Terminal::open() {
        return watch(&mut client, &terminal, paths).await;
    }
    let waiting = waiting(&mut client).await?;
    waiting.iter().for_each(|approval| print(describe(approval)));
    say(if waiting.is_empty() {
        "No call is waiting."
    } else {
        "Answer with `toolmux approve ID [--always | --deny]`."
    });
    Ok(())
}

async fn watch(client: &mut Client, terminal: &Terminal, paths: &Paths) -> Result<()> {
    say("Waiting for calls that need approval. Ctrl-C stops.");
    loop {
        let Some(approval) = waiting(client).await?.into_iter().next() else {
            tokio::time::sleep(POLL).await;
            continue;
        };
        if ask(client, terminal, &approval, paths).await? == Asked::Nobody {
            return Ok(());
        }
    }
}

#[derive(PartialEq)]
pub enum Asked {
    /// Here or elsewhere.
    Settled,
    /// The terminal has closed or gone to the background.
    Nobody,
}

/// Puts one call to the person, and withdraws the question if it is settled elsewhere first.
pub async fn ask(
    client: &mut Client,
    terminal: &Terminal,
    approval: &Approval,
    paths: &Paths,
) -> Result<Asked> {
    let settled_elsewhere = async {
        let mut client = Client::connect(paths).await?;
        while waiting(&mut client).await?.iter().any(|open| open.id == approval.id) {
            tokio::time::sleep(POLL).await;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        typed = terminal.ask(approval) => match typed {
            Some(typed) => answer(client, &approval.id, typed).await.unwrap_or_else(say),
            None => return Ok(Asked::Nobody),
        },
        settled = settled_elsewhere => settled.map(|()| terminal.say_settled())?,
    }
    Ok(Asked::Settled)
}

pub async fn waiting(client: &mut Client) -> Result<Vec<Approval>> {
    #[derive(Deserialize)]
    struct Reply {
        approvals: Vec<Approval>,
    }
    Ok(client.get::<Reply>("/admin/approvals").await?.approvals)
}

async fn answer(client: &mut Client, id: &str, (answer, form): (Answer, Form)) -> Result<()> {
    let body = json!({"decision": answer, "content": form}).to_string();
    client.post::<Value>(&format!("/admin/approvals/{}", segment(id)), &body).await?;
    say(if answer == Answer::Deny { "Denied." } else { "Allowed." });
    Ok(())
}

pub async fn write_rule(
    RuleOptions { glob }: RuleOptions,
    decision: Decision,
    paths: Paths,
) -> Result<()> {
    Pattern::try_from(glob.clone())?;
    if !glob.starts_with("mcp__") && !glob.contains(['*', '?', '[', '{']) {
        return Err(Exit::Usage.because(format!(
            "rules spell a tool mcp__SERVER__TOOL; for all of a server's, give 'mcp__{glob}__*'"
        )));
    }
    let mut target = Target::find(paths).await?;
    edit::set_rule(&target.paths.config, &glob, decision)?;
    say(format_args!(
        "Wrote `{decision}` for `{}` to {}.",
        visible(&glob),
        target.paths.config.display()
    ));
    target.reload().await
}
