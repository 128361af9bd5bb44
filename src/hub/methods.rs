//! What each method answers.

use std::{ops::RangeInclusive, sync::Arc};

use sha2::{Digest, Sha256};

use super::changes::MOST_SUBSCRIPTIONS;
use super::line::{Line, log_rank};
use super::{Hub, Session, Visit, older, search};
use crate::json::{Object, Raw};
use crate::mcp::http::headers;
use crate::mcp::message::{
    HEADER_MISMATCH, INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, MISSING_CAPABILITY, Outcome,
};
use crate::mcp::{Asker, MODERN, RpcError, ToolResult, serving};
use crate::supervisor::CallError;
use crate::toolbox::{Admission, CALL_TOOL, Catalog, Denial, Entry, SEARCH_TOOL};
use crate::wording::excerpt;

/// What revisions before 2026-07-28 answer for a resource that is not there.
const RESOURCE_NOT_FOUND: i64 = -32002;
const RESERVED_CODES: RangeInclusive<i64> = -32099..=-32020;
/// All of them always, since a server that has them can be added at any time.
const CAPABILITIES: Raw = Raw::literal(
    r#"{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}}"#,
);

struct Request<'a> {
    hub: &'a Hub,
    visit: &'a Visit,
    catalog: Arc<Catalog>,
    params: Object,
    line: Line,
    revision: &'static str,
}

impl Hub {
    pub(super) async fn answer(
        self: Arc<Self>,
        visit: Arc<Visit>,
        method: String,
        params: Object,
        line: Line,
    ) -> Outcome {
        let (view, session) = (&visit.view, visit.session.as_deref());
        line.traits().log_level.as_ref().map(log_rank).transpose()?;
        let catalog = match method.as_str() {
            // A client that probes gives up on a slow answer.
            "ping" | "server/discover" => self.toolbox.catalog(),
            _ => self.toolbox.settled_catalog(&view.selection).await,
        };
        let revision = session.map_or(MODERN, Session::revision);
        let request = Request { hub: &self, visit: &visit, catalog, params, line, revision };
        let (catalog, params) = (&*request.catalog, &request.params);
        let list = |key, items: Vec<Raw>| Ok(serving::list(key, &items, revision));
        match (method.as_str(), session) {
            ("tools/call", _) => request.call_tool().await,
            ("resources/read", _) => request.read_resource().await,
            ("prompts/get", _) => request.get_prompt().await,
            ("completion/complete", _) => request.complete().await,
            ("tools/list", _) => {
                let tools = view.tools(catalog).into_iter();
                list("tools", tools.map(|tool| older::tool(tool, revision)).collect())
            }
            ("prompts/list", _) => {
                let named = view.prompts(catalog).into_iter().map(|(name, _, mut prompt)| {
                    prompt.set("name", Raw::of(&name));
                    prompt.into_raw()
                });
                list("prompts", named.collect())
            }
            ("resources/list", _) => list("resources", view.resources(catalog)),
            ("resources/templates/list", _) => list("resourceTemplates", view.templates(catalog)),
            ("server/discover", None) => {
                Ok(serving::discovery(CAPABILITIES, view.instructions(catalog)))
            }
            ("initialize", Some(session)) => {
                let (agreed, mut state) = (serving::agreed_revision(params), session.state());
                state.revision = Some(agreed);
                state.capabilities = params.object("capabilities").unwrap_or_default();
                Ok(serving::welcome(agreed, CAPABILITIES, view.instructions(catalog)))
            }
            ("ping", Some(_)) => Ok(Raw::EMPTY_OBJECT),
            ("logging/setLevel", Some(session)) => {
                let level = Raw::of(&request.text("level")?);
                log_rank(&level)?;
                session.state().log_level = Some(level);
                Ok(Raw::EMPTY_OBJECT)
            }
            ("resources/subscribe", Some(session)) => request.subscribe(session).await,
            ("resources/unsubscribe", Some(session)) => {
                session.state().subscriptions.remove(&request.text("uri")?);
                Ok(Raw::EMPTY_OBJECT)
            }
            _ => Err(RpcError::no_such_method()),
        }
    }
}

impl Request<'_> {
    async fn call_tool(&self) -> Outcome {
        let name = self.text("name")?;
        let (view, catalog) = (&self.visit.view, &*self.catalog);
        let arguments = &self.params.get("arguments").cloned().unwrap_or(Raw::EMPTY_OBJECT);
        match name.as_str() {
            SEARCH_TOOL if view.is_deferred => {
                return Ok(search::answer(&self.hub.toolbox, view, catalog, arguments).await);
            }
            CALL_TOOL if view.is_deferred => return self.call_wrapped(arguments).await,
            _ => {}
        }
        let entry = view.tool(catalog, &name);
        let entry =
            entry.ok_or_else(|| invalid(format!("Unknown tool: {}", excerpt(&name, 200))))?;
        if let Some(sent) = &self.visit.headers
            && let Some(name) = headers::mismatch(&entry.tool.input_schema, arguments, sent)
        {
            let message = format!("The header {name} does not say what the arguments do.");
            return Err(RpcError::new(HEADER_MISMATCH, message));
        }
        self.run(entry, arguments).await
    }

    async fn call_wrapped(&self, call: &Raw) -> Outcome {
        let shelf = self.catalog.shelf(&self.visit.view.selection);
        let checked = shelf
            .unwrap_call(call)
            .map_err(|why| why.to_string())
            .and_then(|call| call.0.check(&call.1, search::ANSWER_BYTES).map(|()| call));
        match checked {
            Ok((entry, arguments)) => self.run(entry, &arguments).await,
            Err(why) => Ok(serving::text_result(&why, None, true)),
        }
    }

    async fn run(&self, entry: &Arc<Entry>, arguments: &Raw) -> Outcome {
        match self.through_the_door(entry, arguments).await {
            Ok(result) => Ok(self.pass_on(result, Object::default())),
            Err(Denial::Failed(CallError::Refused { error, .. })) => Err(self.pass_on_error(error)),
            // As a result, so that the client's model reads it.
            Err(denial) => Ok(serving::text_result(&denial.to_string(), None, true)),
        }
    }

    async fn read_resource(&self) -> Outcome {
        let uri = self.text("uri")?;
        let arguments = Object::of([("uri", Raw::of(&uri))]).into_raw();
        match self
            .through_the_door(self.holder_of(&uri)?, &arguments)
            .await
            .map_err(|denial| self.as_error(denial))
        {
            Ok(result) => Ok(self.pass_on(result, serving::uncached())),
            Err(error) if [RESOURCE_NOT_FOUND, INVALID_PARAMS].contains(&error.code) => {
                Err(RpcError { message: error.message, ..self.not_found(&uri) })
            }
            Err(error) => Err(error),
        }
    }

    async fn get_prompt(&self) -> Outcome {
        let (entry, name) = self.prompt(&self.text("name")?)?;
        let given = self.params.get("arguments").map(|given| ("arguments", given.clone()));
        let arguments = Object::of([("name", name)].into_iter().chain(given)).into_raw();
        let result = self
            .through_the_door(entry, &arguments)
            .await
            .map_err(|denial| self.as_error(denial))?;
        Ok(self.pass_on(result, Object::default()))
    }

    async fn complete(&self) -> Outcome {
        let mut reference = self.params.object("ref").unwrap_or_default();
        let entry = match (reference.read::<String>("uri"), reference.read::<String>("name")) {
            (Some(uri), _) => self.holder_of(&uri)?,
            (None, Some(name)) => {
                let (entry, name) = self.prompt(&name)?;
                reference.set("name", name);
                entry
            }
            (None, None) => return Err(invalid("`ref` names no prompt and no resource.".into())),
        };
        let subject = reference.iter().filter(|(key, _)| *key != "type");
        let subject = Object::of(subject.map(|(key, value)| (key, value.clone()))).into_raw();
        if self.hub.toolbox.forbids(entry, &subject, &self.visit.caller).await {
            return Err(self.as_error(Denial::ByRule));
        }
        let mut params = self.params.clone();
        params.set("ref", reference.into_raw());
        let result = match entry.server.complete(params).await {
            Err(CallError::Refused { error, .. }) if error.code == METHOD_NOT_FOUND => {
                Raw::literal(r#"{"completion":{"values":[]}}"#)
            }
            result => result.map_err(|error| self.as_error(error.into()))?,
        };
        Ok(self.pass_on(ToolResult::read(result, ""), Object::default()))
    }

    async fn subscribe(&self, session: &Session) -> Outcome {
        let uri = self.text("uri")?;
        let subscription =
            self.hub.subscribe(self.visit, &uri).await.ok_or_else(|| self.not_found(&uri))?;
        let mut state = session.state();
        if state.subscriptions.len() >= MOST_SUBSCRIPTIONS {
            return Err(invalid(format!("A session may follow {MOST_SUBSCRIPTIONS} resources.")));
        }
        state.subscriptions.insert(uri, subscription);
        Ok(Raw::EMPTY_OBJECT)
    }

    /// A person's yes lasts through the rounds in which a modern server asks for more input.
    async fn through_the_door(
        &self,
        entry: &Arc<Entry>,
        arguments: &Raw,
    ) -> Result<ToolResult, Denial> {
        let (Hub { toolbox, approved, .. }, caller) = (self.hub, &self.visit.caller);
        let call = |state: Option<&Raw>| {
            let state = state.and_then(Raw::text).map(|state| state.decode());
            let arguments = arguments.parse::<serde_json::Value>().ok();
            let call = Raw::of(&(&caller.id, &entry.rule_name, arguments, state));
            hex::encode(Sha256::digest(call.as_str()))
        };
        let more = self.params.iter().filter(|(key, _)| {
            self.revision == MODERN && ["inputResponses", "requestState"].contains(key)
        });
        let more = Object::of(more.map(|(key, value)| (key, value.clone())));
        let (permit, was_asked) = match toolbox.admit(entry, arguments, caller).await? {
            Admission::Granted(permit) => (permit, false),
            Admission::NeedsPerson(petition)
                if !more.is_empty() && approved.take(&call(more.get("requestState"))).is_some() =>
            {
                (petition.approved(), true)
            }
            Admission::NeedsPerson(petition) => {
                let hold = toolbox.hold(petition)?;
                let notice = [("level", Raw::of("warning")), ("data", Raw::of(&hold.notice()))];
                self.line.note("notifications/message", Object::of(notice));
                (Box::pin(hold.wait()).await?, true)
            }
        };
        let result = toolbox.call_for(permit, Some(&self.line), more).await?;
        if was_asked && result.fields.read("resultType") == Some("input_required") {
            approved.put(call(result.fields.get("requestState")), ());
        }
        Ok(result)
    }

    /// The server's bytes, with what a modern client needs and an older server does not send.
    fn pass_on(&self, result: ToolResult, mut needed: Object) -> Raw {
        if self.revision != MODERN {
            return older::result(result, self.revision);
        }
        // Whether it may be read depends on the key, whatever its server thinks.
        if result.fields.read("cacheScope") == Some("public") {
            let mut fields = result.raw.object().unwrap_or_default();
            fields.set("cacheScope", Raw::of("private"));
            return fields.into_raw();
        }
        if result.fields.get("resultType").is_some() {
            return result.raw;
        }
        needed.push("resultType", Raw::of("complete"));
        result.raw.after(needed)
    }

    /// A modern client must not get a retired code, nor take the server's word about our own
    /// request for ours about its.
    fn pass_on_error(&self, error: RpcError) -> RpcError {
        let code = match error.code {
            code if self.revision != MODERN || code == MISSING_CAPABILITY => code,
            RESOURCE_NOT_FOUND => INVALID_PARAMS,
            code if RESERVED_CODES.contains(&code) => INTERNAL_ERROR,
            code => code,
        };
        RpcError { code, ..error }
    }

    fn as_error(&self, denial: Denial) -> RpcError {
        match denial {
            Denial::Failed(CallError::Refused { error, .. }) => self.pass_on_error(error),
            denial => RpcError::new(INTERNAL_ERROR, denial.to_string()),
        }
    }

    /// Also gives its server's name for it.
    fn prompt(&self, name: &str) -> Result<(&Arc<Entry>, Raw), RpcError> {
        let mut prompts = self.visit.view.prompts(&self.catalog).into_iter();
        let found = prompts.find(|(known, ..)| known == name);
        found
            .and_then(|(_, entry, mut prompt)| Some((entry, prompt.take("name")?)))
            .ok_or_else(|| invalid(format!("Unknown prompt: {}", excerpt(name, 200))))
    }

    fn holder_of(&self, uri: &str) -> Result<&Arc<Entry>, RpcError> {
        self.visit.view.holder_of(&self.catalog, uri).ok_or_else(|| self.not_found(uri))
    }

    fn not_found(&self, uri: &str) -> RpcError {
        RpcError {
            code: if self.revision == MODERN { INVALID_PARAMS } else { RESOURCE_NOT_FOUND },
            message: "Resource not found".into(),
            data: Some(Object::of([("uri", Raw::of(uri))]).into_raw()),
        }
    }

    fn text(&self, key: &str) -> Result<String, RpcError> {
        self.params.read(key).ok_or_else(|| invalid(format!("`{key}` has to be a string.")))
    }
}

fn invalid(message: String) -> RpcError {
    RpcError::new(INVALID_PARAMS, message)
}
