//! Works out a request's terms from its key, its profile and its headers.

use axum::http::HeaderMap;

use super::Visit;
use super::chores::is_chore;
use crate::api::{
    ApiError,
    auth::Principal,
    plan::{Plan, selection},
};
use crate::config::{Approver, Config, Profile};

use crate::memory::{RequestMark, Scope};
use crate::net::Via;
use crate::orchestrator::{Policy, Task};
use crate::toolbox::{Caller, Selection};
use crate::transcript::{Message, Mode, Prompt, ToolChoice, with_system_prompt};

/// What is asked, in whichever API it came.
pub struct Ask<'a> {
    pub model: &'a str,
    pub prompt: Prompt,
    pub messages: Vec<Message>,
}

impl Visit {
    pub async fn task(
        &self,
        Ask { model, prompt, mut messages }: Ask<'_>,
    ) -> Result<Task, ApiError> {
        let (Self { who, headers, body, .. }, snapshot) = (self, &self.daemon.snapshot());
        let (config, via) = (&snapshot.config, Via::of(headers));
        let Plan { profile, routes } = Plan::for_model(snapshot, who, model, &via).await?;
        let has_servers = !config.servers.is_empty();
        let is_chore = (has_servers || profile.is_some())
            && config.settings.features.detect_chores
            && is_chore(&messages);
        let mut selection = selection(headers, config, profile)?;
        if is_chore
            || matches!(prompt.tool_choice, ToolChoice::Mode(Mode::None))
            || routes.iter().all(|route| !route.takes_tools())
        {
            selection = Selection::NONE;
        }
        if let Some(system_prompt) =
            profile.and_then(|profile| profile.system_prompt.as_ref()).filter(|_| !is_chore)
        {
            with_system_prompt(&mut messages, system_prompt);
        }

        // With no tool on either side nothing is hidden, and nothing can happen twice.
        let (scope, has_tools) =
            (scope(who, headers, &prompt), !is_chore && (has_servers || !prompt.tools.is_empty()));
        let idempotency_key =
            headers.get("idempotency-key").map(|key| key.as_bytes()).filter(|key| !key.is_empty());
        let retries = headers
            .get("x-stainless-retry-count")
            .and_then(|count| count.to_str().ok()?.parse().ok());
        let mark = || {
            RequestMark::new(scope.digest, body.as_bytes(), idempotency_key, retries.unwrap_or(0))
        };
        Ok(Task {
            mark: (has_tools || idempotency_key.is_some()).then(mark),
            scope: has_tools.then_some(scope),
            shares_memory: profile.is_some_and(|profile| profile.share_memory),
            policy: policy(who, profile, config),
            caller: Caller {
                is_patient: headers.contains_key("x-toolmux-patient"),
                ..who.caller.clone()
            },
            routes,
            via,
            prompt,
            messages,
            selection,
        })
    }
}

/// The key's word counts over the profile's.
fn policy(who: &Principal, profile: Option<&Profile>, config: &Config) -> Policy {
    let key = who.key.as_ref();
    let approver = key
        .and_then(|key| key.approvals)
        .or(profile.and_then(|profile| profile.approvals))
        .unwrap_or(Approver::Owner);
    let activity =
        key.and_then(|key| key.activity).or(profile.and_then(|profile| profile.activity));
    Policy {
        limits: config.settings.limits,
        approver,
        question_lifetime: config.settings.permissions.timeout_secs.duration(),
        shows_activity: activity.unwrap_or(approver == Approver::Chat),
        vetting: None,
        max_calls: None,
        adds_instructions: config.settings.features.server_instructions,
        tool_search: config.settings.features.tool_search,
        code_mode: config.settings.features.code_mode,
    }
}

/// Front ends name their users and chats in headers of their own, such as `x-openwebui-chat-id`.
fn scope(who: &Principal, headers: &HeaderMap, prompt: &Prompt) -> Scope {
    let named = |endings: &[&str]| {
        let mut values: Vec<_> = headers
            .iter()
            .filter(|(name, _)| endings.iter().any(|ending| name.as_str().ends_with(ending)))
            .collect();
        values.sort_by_key(|(name, _)| name.as_str());
        values.iter().map(|(_, value)| value.as_bytes()).collect::<Vec<_>>().join(&b'\n')
    };
    let mut user = named(&["-user-id"]);
    for member in ["user", "safety_identifier"] {
        user.push(b'\n');
        user.extend(prompt.options.get(member).iter().flat_map(|value| value.as_str().bytes()));
    }
    Scope::new(&who.caller.id, &user, &named(&["chat-id", "conversation-id", "thread-id"]))
}
