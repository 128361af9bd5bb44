//! What every served API does between reading its request and writing its reply.

mod chores;
pub mod stream;
mod task;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use bytestring::ByteString;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio_stream::Stream;

pub use task::Ask;

use super::auth::Principal;
use super::extract::BodyText;
use super::{ApiError, Code};
use crate::daemon::Daemon;
use crate::json::Writer;
use crate::orchestrator::{self, Event, RunError, Task};
use crate::store::Stamp;
use crate::telemetry;
use crate::toolbox::Toolbox;
use crate::transcript::{Mode, ToolChoice};
use crate::wording::excerpt;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const UNAVAILABLE: HeaderName = HeaderName::from_static("x-toolmux-unavailable");
/// What is escaped in the server names of that header, besides all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b',').add(b'%');

pub trait Events: Stream<Item = Result<Event, RunError>> + Unpin + Send + 'static {}

impl<E: Stream<Item = Result<Event, RunError>> + Unpin + Send + 'static> Events for E {}

/// A request that has been let in.
pub struct Visit {
    pub daemon: Arc<Daemon>,
    pub who: Arc<Principal>,
    pub headers: HeaderMap,
    pub body: ByteString,
}

impl FromRequest<Arc<Daemon>> for Visit {
    type Rejection = ApiError;

    /// Takes what axum's own extractors would copy.
    async fn from_request(mut request: Request, daemon: &Arc<Daemon>) -> Result<Self, ApiError> {
        let who = request.extensions_mut().remove().expect("the route is behind `auth::guard`");
        let headers = std::mem::take(request.headers_mut());
        let BodyText(body) = BodyText::from_request(request, daemon).await?;
        Ok(Self { daemon: daemon.clone(), who, headers, body })
    }
}

/// The servers whose tools had to be left out.
pub struct Unavailable(Vec<String>);

impl Visit {
    /// Waits briefly for the task's servers, and names those that are not ready.
    pub async fn settle(&self, task: &Task) -> Unavailable {
        let catalog = self.daemon.toolbox.settled_catalog(&task.selection).await;
        Unavailable(catalog.unlisted(&task.selection).map(|server| server.name.clone()).collect())
    }

    pub async fn start(
        &self,
        api: &'static str,
        model: &str,
        task: Task,
        unavailable: &Unavailable,
    ) -> Result<(Stamp, impl Events + use<>), ApiError> {
        let Daemon { toolbox, memory, telemetry, .. } = &*self.daemon;
        check_tool_choice(&task, toolbox, unavailable)?;
        let (run, events) = orchestrator::start(toolbox, memory, task).await?;
        let request = telemetry::Request {
            run,
            api,
            model,
            caller: &self.who.caller.name,
            headers: &self.headers,
        };
        Ok((run, telemetry.observe(request, events)))
    }
}

impl Unavailable {
    /// Also gives the run's id, by which even a failure is found in the log and the timelines.
    pub fn stamp(&self, run: Stamp, reply: Result<Response, ApiError>) -> Response {
        let mut response = reply.into_response();
        response.headers_mut().insert(REQUEST_ID, run.0.into());
        let names: Vec<_> =
            self.0.iter().map(|name| utf8_percent_encode(name, ESCAPED).to_string()).collect();
        let names = HeaderValue::try_from(names.join(",")).ok().filter(|names| !names.is_empty());
        response.headers_mut().extend(names.map(|names| (UNAVAILABLE, names)));
        response
    }
}

pub fn json(body: Writer) -> Response {
    let mut response = Response::new(Body::new(body.into_rope()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// With nothing to offer, `tool_choice` is not sent, and the model would answer without the call.
fn check_tool_choice(
    task: &Task,
    toolbox: &Toolbox,
    unavailable: &Unavailable,
) -> Result<(), ApiError> {
    match (&task.prompt.tool_choice, unavailable.0.first()) {
        (ToolChoice::Named { name, .. }, _)
            if !task.prompt.has_tool(name) && !task.offer(toolbox).tools.has(name) =>
        {
            let message = format!(
                "`tool_choice` names `{}`, which is not among the tools on offer.",
                excerpt(name, 200)
            );
            Err(ApiError::invalid("tool_choice", message))
        }
        (ToolChoice::Mode(Mode::Required), Some(down))
            if task.prompt.tools.is_empty() && task.offer(toolbox).tools.is_empty() =>
        {
            let message = format!(
                "`tool_choice` requires a call, but there is no tool: the server `{down}` is not ready."
            );
            Err(ApiError::new(Code::ServerUnavailable, message))
        }
        _ => Ok(()),
    }
}
