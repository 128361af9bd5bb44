//! Routes that go to the model's upstream as they came, so that one base URL serves a whole app.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use bytestring::ByteString;

use super::auth::{Principal, Who};
use super::extract::{BodyText, not_json};
use super::plan::Plan;
use super::{ApiError, State};
use crate::api::openapi::ServerSentEvent;
use crate::daemon::Daemon;
use crate::json::{Object, Raw, Writer};
use crate::net::Via;
use crate::upstream::{Route, UpstreamError};

/// Make embeddings
#[utoipa::path(post, path = "/v1/embeddings", tag = "openai",
    request_body(content = Object, description = "As for OpenAI. `model` picks the upstream."),
    responses((status = OK, description = "The upstream's reply.", body = Object)))]
pub async fn embeddings(
    daemon: State,
    who: Who,
    via: Via,
    BodyText(body): BodyText,
) -> Result<Response, ApiError> {
    route_and_forward(&daemon, &who, "embeddings", &body, &via).await
}

/// Complete a text, without tools
#[utoipa::path(post, path = "/v1/completions", tag = "openai",
    request_body(content = Object, description = "As for OpenAI. `model` picks the upstream."),
    responses((status = OK, description = "The upstream's reply.", content((Object = "application/json"), (ServerSentEvent = "text/event-stream")))))]
pub async fn completions(
    daemon: State,
    who: Who,
    via: Via,
    BodyText(body): BodyText,
) -> Result<Response, ApiError> {
    route_and_forward(&daemon, &who, "completions", &body, &via).await
}

async fn route_and_forward(
    daemon: &Daemon,
    who: &Principal,
    path: &str,
    body: &ByteString,
    via: &Via,
) -> Result<Response, ApiError> {
    let request = Object::parse(body).map_err(not_json)?;
    let snapshot = daemon.snapshot();
    let plan = Plan::for_model(&snapshot, who, &model(&request)?, via).await?;
    forward(&plan.routes[0], path, request, via).await
}

pub fn model(request: &Object) -> Result<String, ApiError> {
    let model = request.read("model").filter(|model: &String| !model.is_empty());
    model.ok_or_else(|| {
        ApiError::invalid("model", "`model` must name a model; /v1/models lists them.")
    })
}

pub async fn forward(
    route: &Route,
    path: &str,
    mut request: Object,
    via: &Via,
) -> Result<Response, ApiError> {
    request.take("model");
    request.push("model", Raw::of(&route.model));
    let body = Writer::build(|out| out.value(&request)).into_rope();
    let reply = route.upstream.forward(path, &body, via).await;
    // Its words may quote the prompt, so they stay out of the log.
    let note = |error: &UpstreamError| {
        tracing::warn!(upstream = error.upstream, path, "could not pass a request on")
    };
    let (mut head, body) = reply.inspect_err(note)?.into_parts();
    let mut response = Response::new(Body::new(body));
    response
        .headers_mut()
        .extend(head.headers.remove(CONTENT_TYPE).map(|kind| (CONTENT_TYPE, kind)));
    Ok(response)
}
