//! The door: every call is judged here, held here if it needs a person, and dispatched from here.

use std::sync::Arc;

use tokio::time::{Instant, sleep_until};

use super::approvals::{Question, UNWATCHED_WAIT};
use super::arguments::Arguments;
use super::rules::Case;
use super::{Answer, Entry, Toolbox};
use crate::config::Decision;
use crate::json::Raw;
use crate::mcp::ToolResult;
use crate::supervisor::CallError;
use crate::sync::unblock;
use crate::wording::excerpt;

pub enum Admission<'a> {
    Granted(Permit),
    Held(Hold<'a>),
}

/// The right to make one call, once.
pub struct Permit {
    entry: Arc<Entry>,
    arguments: Arc<Arguments>,
    is_approved: bool,
}

pub struct Hold<'a> {
    toolbox: &'a Toolbox,
    question: Question<'a>,
    permit: Permit,
}

/// Why a call gave no result. Models read these too.
#[derive(Debug, thiserror::Error)]
pub enum Denial {
    #[error("The call did not run, because its arguments cannot be used: {0}.")]
    BadArguments(String),
    #[error(
        "The call did not run: the user's permission rules deny it. Do not try to get round this."
    )]
    ByRule,
    #[error("The call did not run: the user denied it. Do not try it again unless they ask.")]
    ByPerson,
    #[error("The call did not run: access is denied, because `{}` is or holds one of toolmux's own files.", excerpt(.0, 200))]
    Protected(String),
    #[error("The call did not run: the tool or its permissions changed while the call waited.")]
    Outdated,
    #[error("The call did not run: too many calls are waiting for approval.")]
    TooManyWaiting,
    #[error(
        "The model wants to call `{tool}`, which needs your approval, and nobody answered within {seconds} s. \
         To allow this tool from now on, run `toolmux allow {tool}`. To be asked for each call, keep \
         `toolmux approve` open in a terminal."
    )]
    Unanswered { tool: String, seconds: u64 },
    #[error(transparent)]
    Failed(#[from] CallError),
}

impl Toolbox {
    /// The owner is the person who would be asked, so nobody is.
    pub async fn admit_for_owner(
        &self,
        entry: &Arc<Entry>,
        arguments: &Raw,
    ) -> Result<Permit, Denial> {
        entry.server.available().await?;
        let catalog = self.catalog();
        let entry = catalog.find(entry).ok_or(Denial::Outdated)?;
        let permit = Permit { is_approved: true, ..Permit::draft(entry, arguments)? };
        self.may_run(&permit).await.map(|_| permit)
    }

    pub async fn admit(
        &self,
        entry: &Arc<Entry>,
        arguments: &Raw,
    ) -> Result<Admission<'_>, Denial> {
        let permit = Permit::draft(entry, arguments)?;
        if self.may_run(&permit).await? {
            return Ok(Admission::Granted(permit));
        }
        let question =
            self.approvals.ask(entry, &permit.arguments.raw).ok_or(Denial::TooManyWaiting)?;
        let hold = Hold { toolbox: self, question, permit };
        tracing::info!("{}", hold.notice());
        Ok(Admission::Held(hold))
    }

    pub async fn call(&self, permit: Permit) -> Result<ToolResult, Denial> {
        permit.entry.server.available().await?;
        // Judged again: while this call waited, a rule may have come, a link may have been made,
        // or the server may have started with other tools than those in the cache.
        if !self.may_run(&permit).await? {
            return Err(Denial::Outdated);
        }
        let (Entry { server, tool, .. }, started) = (&*permit.entry, Instant::now());
        let outcome = server.call(&self.dispatch_key, &tool.name, &permit.arguments.raw).await;
        let elapsed_ms = started.elapsed().as_millis();
        tracing::debug!(
            tool = permit.entry.rule_name,
            elapsed_ms,
            answered = outcome.is_ok(),
            "called"
        );
        Ok(outcome?)
    }

    /// The decision for a call of this tool that no argument pattern matches.
    pub fn usual_decision(&self, entry: &Entry) -> Decision {
        entry.rules.usual(self.approvals.has_grant(entry))
    }

    /// By the rules as they are now. False means that a person has to say.
    async fn may_run(&self, permit: &Permit) -> Result<bool, Denial> {
        let catalog = self.catalog();
        let entry = catalog.find(&permit.entry).ok_or(Denial::Outdated)?.clone();
        let is_unchanged = Arc::ptr_eq(&entry, &permit.entry)
            || entry.tool == permit.entry.tool
                && entry.launch.identity == permit.entry.launch.identity;
        let has_grant = self.approvals.has_grant(&entry);
        let arguments = permit.arguments.clone();
        let decision = if entry.rules.look_at_arguments()
            || !catalog.protected.suspects(&arguments.values).is_empty()
        {
            let judged = unblock(move || {
                if let Some(path) = catalog.protected.named_in(&arguments.values, &entry) {
                    return Err(Denial::Protected(path));
                }
                let (schema, home) = (&entry.tool.input_schema, &catalog.config.paths.home);
                Ok(entry.rules.judge(&Case {
                    arguments: &arguments.values,
                    schema,
                    home,
                    has_grant,
                }))
            });
            judged.await?
        } else {
            entry.rules.usual(has_grant)
        };
        match decision {
            Decision::Allow => Ok(true),
            // A yes was given to the tool as it was described then.
            Decision::Ask => Ok(permit.is_approved && is_unchanged),
            Decision::Deny => Err(Denial::ByRule),
        }
    }
}

impl Permit {
    fn draft(entry: &Arc<Entry>, arguments: &Raw) -> Result<Self, Denial> {
        let arguments =
            Arguments::read(arguments, &entry.tool.input_schema).map_err(Denial::BadArguments)?;
        Ok(Self { entry: entry.clone(), arguments: Arc::new(arguments), is_approved: false })
    }

    pub fn entry(&self) -> &Entry {
        &self.entry
    }
}

impl Hold<'_> {
    /// Says what is being waited for. It holds no text that a model or a server chose freely.
    pub fn notice(&self) -> String {
        let (tool, id) = (&self.permit.entry.rule_name, &self.question.id);
        format!("waiting for approval to call {tool}; answer with `toolmux approve {id}`")
    }

    pub async fn wait(mut self) -> Result<Permit, Denial> {
        let longest = self.toolbox.catalog().config.settings.permissions.timeout_secs.duration();
        let mut patience = longest.min(UNWATCHED_WAIT);
        loop {
            tokio::select! {
                biased;
                answer = &mut self.question.answer => return match answer {
                    Ok(Answer::Allow | Answer::Always) => Ok(Permit { is_approved: true, ..self.permit }),
                    Ok(Answer::Deny) | Err(_) => Err(Denial::ByPerson),
                },
                _ = self.question.grounds.changed() => {
                    if self.toolbox.may_run(&self.permit).await? {
                        return Ok(self.permit);
                    }
                }
                () = sleep_until(self.question.asked_at + patience) => {
                    if patience == longest || !self.question.is_watched() {
                        let tool = self.permit.entry.rule_name.clone();
                        return Err(Denial::Unanswered { tool, seconds: patience.as_secs() });
                    }
                    patience = longest;
                }
            }
        }
    }
}
