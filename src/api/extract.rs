//! Reads the parts of a request, and refuses bad ones with an OpenAI error object.
//!
//! Content types are ignored, so that `curl -d` just works.

use std::{sync::Arc, time::Duration};

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use bytestring::ByteString;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use super::{ApiError, Code};
use crate::daemon::Daemon;
use crate::net::Via;

/// The whole body, within `limits.max_request_bytes`.
pub struct BodyText(pub ByteString);

impl FromRequest<Arc<Daemon>> for BodyText {
    type Rejection = ApiError;

    async fn from_request(request: Request, daemon: &Arc<Daemon>) -> Result<Self, ApiError> {
        let limit = daemon.snapshot().config.settings.limits.max_request_bytes.get();
        let mut body = request.into_body();
        let read = match body.size_hint().lower() > limit as u64 {
            true => None,
            false => Some(Limited::new(&mut body, limit).collect().await),
        };
        let bytes = match read {
            Some(Ok(collected)) => collected.to_bytes(),
            Some(Err(error)) if !error.is::<LengthLimitError>() => {
                return Err(ApiError::new(
                    Code::InvalidRequest,
                    format!("The request body broke off: {error}."),
                ));
            }
            _ => {
                discard(body);
                let message = format!(
                    "The request is over the limit of {limit} bytes. Send less, or raise `limits.max_request_bytes`."
                );
                return Err(ApiError::new(Code::RequestTooLarge, message));
            }
        };
        let text = ByteString::try_from(bytes).map_err(not_json)?;
        Ok(Self(text.slice_ref(text.trim_start_matches('\u{feff}'))))
    }
}

/// Most clients read no reply until they have sent everything, and would see only a reset.
pub fn discard(mut body: Body) {
    let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(Duration::from_secs(10), drain));
}

pub fn not_json(error: impl std::fmt::Display) -> ApiError {
    ApiError::new(
        Code::InvalidJson,
        format!("The request body is not the JSON that this route takes: {error}."),
    )
}

/// The name in a route's path. One that spans several parameters is joined again.
pub struct Name(pub String);

impl<S: Sync + Send> FromRequestParts<S> for Name {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = Path::<Vec<String>>::from_request_parts(parts, state).await;
        path.map(|Path(pieces)| Self(pieces.join("/")))
            .map_err(|error| ApiError::new(Code::InvalidRequest, error.body_text()))
    }
}

pub struct Params<T>(pub T);

impl<S: Sync + Send, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = Query::try_from_uri(&parts.uri);
        query
            .map(|Query(params)| Self(params))
            .map_err(|error| ApiError::new(Code::InvalidRequest, error.body_text()))
    }
}

impl<S: Sync + Send> FromRequestParts<S> for Via {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        Ok(Self::of(&parts.headers))
    }
}
