//! The door: every call is judged here, held here if it needs a person, and dispatched from here.

use std::sync::Arc;

use tokio::time::sleep_until;

use super::approvals::{Question, UNWATCHED_WAIT};
use super::arguments::Arguments;
use super::asking::Switchboard;
use super::audit::Audit;
use super::rules::Case;
use super::{Answer, Entry, Kind, Toolbox};
use crate::config::{Concealed, Decision};
use crate::json::{Object, Raw};
use crate::mcp::{Asker, ClientTraits, ToolResult, Work, http::headers};
use crate::store::{AuditStatus, Stamp};
use crate::supervisor::CallError;
use crate::sync::unblock;
use crate::wording::excerpt;

/// How every notice of a wait begins.
pub const WAITING: &str = "waiting for approval";

/// On whose behalf a call is made.
#[derive(Clone)]
pub struct Caller {
    /// Whose grants count. Unlike the name, it is never given to a later key.
    pub id: String,
    pub name: String,
    /// The run of the model that made the call.
    pub run: Option<Stamp>,
    /// Its client has told a person of the wait, so a question is as good as watched.
    pub is_patient: bool,
}

impl Caller {
    pub const OWNER: &str = "owner";

    pub fn owner() -> Self {
        Self { id: Self::OWNER.into(), name: Self::OWNER.into(), run: None, is_patient: false }
    }
}

pub enum Admission {
    Granted(Permit),
    NeedsPerson(Petition),
}

/// The right to make one call, once.
pub struct Permit {
    petition: Petition,
    is_approved: bool,
}

/// A call that has come to the door.
pub struct Petition {
    pub entry: Arc<Entry>,
    caller: Arc<Caller>,
    arguments: Arc<Arguments>,
    audit: Box<Audit>,
    changed: Option<String>,
}

pub struct Hold<'a> {
    toolbox: &'a Toolbox,
    question: Question<'a>,
    petition: Petition,
}

/// Why a call gave no result. Models read these too.
#[derive(Debug, thiserror::Error)]
pub enum Denial {
    #[error("The call did not run, because its arguments cannot be used: {0}.")]
    BadArguments(String),
    #[error("The call did not run: the permission rules deny it.")]
    ByRule,
    #[error("The call did not run: the user denied it. Do not try it again unless they ask.")]
    ByPerson,
    #[error("The call did not run: access is denied, because `{}` reaches toolmux's own files or keys.", excerpt(.0, 200))]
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
    pub async fn admit(
        &self,
        entry: &Arc<Entry>,
        arguments: &Raw,
        caller: &Arc<Caller>,
    ) -> Result<Admission, Denial> {
        let mut audit = Box::new(Audit::open(&self.store, entry, arguments, caller));
        let arguments = Arguments::read(arguments, &entry.tool.input_schema)
            .map_err(|why| audit.refuse(Denial::BadArguments(why)))?;
        let mut petition = Petition {
            entry: entry.clone(),
            caller: caller.clone(),
            arguments: Arc::new(arguments),
            audit,
            changed: None,
        };
        if self.may_run(&mut petition, false).await? {
            return Ok(Admission::Granted(Permit { petition, is_approved: false }));
        }
        petition.changed = self.change_for(caller, entry);
        if petition.changed.is_some() {
            let tool = &entry.rule_name;
            tracing::warn!(caller = caller.name, "{tool} has changed, so its `always` has lapsed");
        }
        Ok(Admission::NeedsPerson(petition))
    }

    /// The owner is the person who would be asked, so nobody is.
    pub async fn call_as_owner(
        &self,
        entry: &Arc<Entry>,
        arguments: &Raw,
    ) -> Result<ToolResult, Denial> {
        if !entry.is_denied_outright() {
            entry.server.available().await?;
        }
        let catalog = self.catalog();
        match self
            .admit(
                catalog.find(entry).ok_or(Denial::Outdated)?,
                arguments,
                &Arc::new(Caller::owner()),
            )
            .await?
        {
            Admission::Granted(permit) => self.call(permit).await,
            Admission::NeedsPerson(petition) => self.call(petition.approved()).await,
        }
    }

    /// Puts the question to the owner.
    pub fn hold(&self, mut petition: Petition) -> Result<Hold<'_>, Denial> {
        let Petition { entry, caller, changed, .. } = &petition;
        let question =
            self.approvals.ask(entry, petition.arguments(), caller, None, changed.clone());
        let question = question.ok_or_else(|| petition.audit.refuse(Denial::TooManyWaiting))?;
        let hold = Hold { toolbox: self, question, petition };
        tracing::info!("{}", hold.notice());
        Ok(hold)
    }

    pub async fn call(&self, permit: Permit) -> Result<ToolResult, Denial> {
        self.call_for(permit, None, Object::default()).await
    }

    /// For an MCP client, which hears of progress and may be asked things. `more` are its further params.
    pub async fn call_for(
        &self,
        Permit { mut petition, is_approved }: Permit,
        client: Option<&dyn Asker>,
        more: Object,
    ) -> Result<ToolResult, Denial> {
        let server = petition.entry.server.clone();
        server.available().await.map_err(|error| petition.audit.refuse(error.into()))?;
        // Judged again: while this call waited, a rule may have come, a link may have been made,
        // or the server may have started with other tools than those in the cache.
        if !self.may_run(&mut petition, is_approved).await? {
            return Err(petition.refused(Denial::Outdated));
        }
        petition.audit.dispatch();
        let Petition { entry, caller, .. } = &petition;
        let no_traits = ClientTraits {
            id: caller.run.unwrap_or_else(Stamp::unique).0,
            ..ClientTraits::default()
        };
        let asker = Switchboard { toolbox: self, entry, caller, client, no_traits };
        let outcome = match entry.kind {
            Kind::ListResources => Box::pin(server.refresh()).await.map(|_| {
                let about = server.status().about;
                let lists = serde_json::json!({"structuredContent": {"resources": about.resources, "templates": about.templates}});
                ToolResult::read(Raw::of(&lists), "")
            }),
            _ => server.call(&self.dispatch_key, &petition.work(more), &asker).await,
        };
        let outcome = without_keys(outcome, &self.config.load().concealed, entry);
        let result = outcome.map_err(|error| petition.audit.refuse(error.into()))?;
        petition.audit.set(if result.is_error { AuditStatus::Error } else { AuditStatus::Ok });
        Ok(result)
    }

    /// Whether the call would be refused without asking. What may not be read may not be
    /// followed or completed either.
    pub async fn forbids(&self, entry: &Arc<Entry>, arguments: &Raw, caller: &Caller) -> bool {
        let Ok(arguments) = Arguments::read(arguments, &entry.tool.input_schema) else {
            return true;
        };
        let judged = self.judge(entry, &Arc::new(arguments), caller).await;
        !matches!(judged, Ok((Decision::Allow | Decision::Ask, _)))
    }

    /// False once the caller's key has been revoked.
    pub fn knows(&self, caller: &Caller) -> bool {
        caller.id == Caller::OWNER || self.store.access().keys.contains_key(&caller.id)
    }

    /// The decision for the owner's call of this tool, when no argument pattern matches.
    pub fn usual_decision(&self, entry: &Entry) -> Decision {
        entry.rules.usual(self.has_grant(&Caller::owner(), entry))
    }

    /// By the rules as they are now. False means that a person has to say.
    async fn may_run(&self, petition: &mut Petition, is_approved: bool) -> Result<bool, Denial> {
        let judged = match self.judge(&petition.entry, &petition.arguments, &petition.caller).await
        {
            Ok((Decision::Allow, _)) => Ok(true),
            // A yes was given to the tool as it was described then.
            Ok((Decision::Ask, is_unchanged)) => Ok(is_approved && is_unchanged),
            Ok((Decision::Deny, _)) => Err(Denial::ByRule),
            Err(denial) => Err(denial),
        };
        judged.map_err(|denial| petition.audit.refuse(denial))
    }

    /// Also says whether the tool is still the one that the petition is about.
    async fn judge(
        &self,
        old: &Arc<Entry>,
        arguments: &Arc<Arguments>,
        caller: &Caller,
    ) -> Result<(Decision, bool), Denial> {
        let (catalog, arguments) = (self.catalog(), arguments.clone());
        let entry = catalog.find(old).ok_or(Denial::Outdated)?.clone();
        let is_unchanged = Arc::ptr_eq(&entry, old)
            || entry.tool == old.tool && entry.launch.identity == old.launch.identity;
        if entry.is_denied_outright() {
            return Err(Denial::ByRule);
        }
        let has_grant = self.has_grant(caller, &entry);
        if !entry.rules.look_at_arguments() && !catalog.protected.suspects(&arguments.values) {
            return Ok((entry.rules.usual(has_grant), is_unchanged));
        }
        let with_file_system = move || {
            if let Some(path) = catalog.protected.named_in(&arguments.values, &entry) {
                return Err(Denial::Protected(path));
            }
            let (schema, home) = (&entry.tool.input_schema, &catalog.config.paths.home);
            let (arguments, protected) = (&arguments.values, &*catalog.protected);
            let case = Case { arguments, schema, home, protected, has_grant };
            Ok((entry.rules.judge(&case), is_unchanged))
        };
        unblock(with_file_system).await
    }
}

/// A search through a folder above ours names none of our files, and still reads them.
fn without_keys(
    outcome: Result<ToolResult, CallError>,
    keys: &Concealed,
    entry: &Entry,
) -> Result<ToolResult, CallError> {
    let server = || entry.server.name.clone();
    let withheld =
        || CallError::Failed { server: server(), what: "sent a key of toolmux's".into() };
    let mask = |text: &str| keys.mask(text, &entry.launch);
    match outcome {
        Ok(result) => match mask(result.raw.as_str()) {
            Some(masked) => Raw::checked(&masked.into())
                .map(|raw| ToolResult::read(raw, entry.kind.method()))
                .map_err(|_| withheld()),
            None => Ok(result),
        },
        Err(error) if mask(&format!("{error:?}")).is_some() => Err(withheld()),
        Err(error) => Err(error),
    }
}

impl Permit {
    pub fn into_petition(self) -> Petition {
        self.petition
    }

    pub fn entry(&self) -> &Entry {
        &self.petition.entry
    }
}

impl Petition {
    /// Exactly what the server would get.
    pub fn arguments(&self) -> &Raw {
        &self.arguments.raw
    }

    /// If the caller's `always` has lapsed, the change to the tool as a unified diff.
    pub fn changed(&self) -> Option<&str> {
        self.changed.as_deref()
    }

    fn work(&self, more: Object) -> Work {
        let Entry { tool, kind, launch, .. } = &*self.entry;
        let mut params = match kind {
            Kind::Tool => {
                Object::of([("name", Raw::of(&tool.name)), ("arguments", self.arguments().clone())])
            }
            _ => self.arguments().object().unwrap_or_default(),
        };
        more.iter().for_each(|(key, value)| params.set(key, value.clone()));
        let headers = launch
            .remote
            .as_ref()
            .and_then(|_| headers::params(&tool.input_schema, &self.arguments.values));
        Work { method: kind.method(), params, headers: headers.unwrap_or_default() }
    }

    /// For when a person has said yes to this very call.
    pub fn approved(self) -> Permit {
        Permit { petition: self, is_approved: true }
    }

    pub fn refused(mut self, denial: Denial) -> Denial {
        self.audit.refuse(denial)
    }

    /// The question goes to the chat. The answer comes to the door as a new call.
    pub fn asked_in_chat(mut self) {
        self.audit.set(AuditStatus::Asked);
    }
}

impl Hold<'_> {
    /// Says what is being waited for. It holds no text that a model or a server chose freely.
    pub fn notice(&self) -> String {
        let (tool, id) = (&self.petition.entry.rule_name, &self.question.id);
        format!("{WAITING} to call {tool}; answer with `toolmux approve {id}`")
    }

    pub async fn wait(self) -> Result<Permit, Denial> {
        let Self { toolbox, mut question, mut petition } = self;
        let longest = toolbox.catalog().config.settings.permissions.timeout_secs.duration();
        let mut patience = longest.min(UNWATCHED_WAIT);
        loop {
            tokio::select! {
                biased;
                answer = &mut question.answer => return match answer {
                    Ok((Answer::Allow | Answer::Always, _)) => Ok(petition.approved()),
                    Ok((Answer::Deny, _)) | Err(_) => Err(petition.refused(Denial::ByPerson)),
                },
                _ = question.grounds.changed() => {
                    if toolbox.may_run(&mut petition, false).await? {
                        return Ok(Permit { petition, is_approved: false });
                    }
                }
                () = sleep_until(question.asked_at + patience) => {
                    if patience == longest || !question.is_watched() {
                        let tool = petition.entry.rule_name.clone();
                        return Err(petition.refused(Denial::Unanswered { tool, seconds: patience.as_secs() }));
                    }
                    patience = longest;
                }
            }
        }
    }
}
