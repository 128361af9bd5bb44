//! Reads the parts of a request, and refuses bad ones with an OpenAI error object.
//!
//! Content types are ignored, so that `curl -d` just works.

use std::{sync::Arc, time::Duration};

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use bytes::Bytes;
use bytestring::ByteString;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::{ApiError, Code};
use crate::daemon::Daemon;
use crate::json::{DEEPEST_JSON, Shape};
use crate::net::{Via, detached};

const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// On average, after the first [`LONGEST_SILENCE`].
const SLOWEST_BYTES_PER_MS: u64 = 1;

/// The whole body, within `limits.max_request_bytes`.
pub struct BodyText(pub ByteString);

impl FromRequest<Arc<Daemon>> for BodyText {
    type Rejection = ApiError;

    async fn from_request(request: Request, daemon: &Arc<Daemon>) -> Result<Self, ApiError> {
        let limit = daemon.snapshot().config.settings.limits.max_request_bytes.get();
        let text =
            ByteString::try_from(read(request.into_body(), limit).await?).map_err(not_json)?;
        if Shape::of(&text).is_too_deep() {
            let message =
                format!("The request's JSON is nested over the limit of {DEEPEST_JSON} levels.");
            return Err(ApiError::new(Code::InvalidJson, message));
        }
        Ok(Self(text.slice_ref(text.trim_start_matches('\u{feff}'))))
    }
}

async fn read(mut body: Body, limit: usize) -> Result<Bytes, ApiError> {
    let (mut pieces, mut length, started) = (Vec::new(), 0, Instant::now());
    while body.size_hint().lower().saturating_add(length as u64) <= limit as u64 {
        let earned = Duration::from_millis(length as u64 / SLOWEST_BYTES_PER_MS);
        let deadline = (started + earned).min(Instant::now()) + LONGEST_SILENCE;
        match timeout_at(deadline, body.frame()).await {
            Ok(Some(Ok(frame))) => {
                let piece = frame.into_data().unwrap_or_default();
                length += piece.len();
                pieces.push(piece);
            }
            Ok(None) if pieces.len() == 1 => return Ok(detached(pieces.swap_remove(0))),
            Ok(None) => return Ok(pieces.concat().into()),
            Ok(Some(Err(error))) => {
                let message = format!("The request body broke off: {error}.");
                return Err(ApiError::new(Code::InvalidRequest, message));
            }
            Err(_) => {
                let message =
                    format!("The request body stalled, or came too slowly, after {length} bytes.");
                return Err(ApiError::new(Code::RequestTimeout, message));
            }
        }
    }
    discard(body);
    let message = format!(
        "The request is over the limit of {limit} bytes. Send less, or raise `limits.max_request_bytes`."
    );
    Err(ApiError::new(Code::RequestTooLarge, message))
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

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;
    use futures_util::stream::{self, StreamExt};

    use super::*;

    /// The status for a body of ten pieces of this size, each after this pause.
    async fn status_for(size: usize, pause: Duration) -> u16 {
        let pieces = stream::repeat(()).take(10).then(move |()| async move {
            tokio::time::sleep(pause).await;
            std::io::Result::Ok(vec![b' '; size])
        });
        read(Body::from_stream(pieces), 1 << 20).await.into_response().status().as_u16()
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_may_be_slow_but_may_not_stall_trickle_or_go_on_for_ever() {
        let pause = LONGEST_SILENCE - Duration::from_secs(1);

        assert_eq!(status_for(50_000, pause).await, 200);
        assert_eq!(status_for(50_000, 2 * pause).await, 408);
        assert_eq!(status_for(1, pause).await, 408);
        assert_eq!(status_for(200_000, Duration::ZERO).await, 413);
    }
}
