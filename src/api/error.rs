//! Turns every failure into a status and an OpenAI error object.

use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::config::ConfigError;
use crate::orchestrator::{Cause, Report, RunError};
use crate::store::StoreError;
use crate::supervisor::CallError;
use crate::toolbox::Denial;
use crate::upstream::{Fault, Refusal, UnknownModel, UpstreamError};
use crate::wording::with_causes;

/// The stable `code` of each error of our own.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidJson,
    InvalidRequest,
    InvalidArguments,
    InvalidConfig,
    UnsupportedParameter,
    InvalidApiKey,
    OriginNotAllowed,
    CallerNotAllowed,
    ModelNotAllowed,
    ApprovalRequired,
    ToolDenied,
    RouteNotFound,
    ModelNotFound,
    ServerNotFound,
    ToolNotFound,
    ApprovalNotFound,
    KeyNotFound,
    GrantNotFound,
    ResponseNotFound,
    RunNotFound,
    PreviousResponseNotFound,
    ContextLengthExceeded,
    MethodNotAllowed,
    ServerDisabled,
    KeyExists,
    RunForgotten,
    IdempotencyKeyReused,
    RequestTooLarge,
    RequestTimeout,
    Overloaded,
    UpstreamMisconfigured,
    UpstreamUnreachable,
    UpstreamError,
    ToolFailed,
    ServerUnavailable,
    StoreUnavailable,
    UpstreamTimeout,
    ToolTimeout,
    RequestLoop,
}

impl Code {
    fn status(self) -> StatusCode {
        use Code::*;
        match self {
            InvalidJson
            | InvalidRequest
            | InvalidArguments
            | InvalidConfig
            | UnsupportedParameter
            | PreviousResponseNotFound
            | ContextLengthExceeded => StatusCode::BAD_REQUEST,
            InvalidApiKey => StatusCode::UNAUTHORIZED,
            OriginNotAllowed | CallerNotAllowed | ModelNotAllowed | ApprovalRequired
            | ToolDenied => StatusCode::FORBIDDEN,
            RouteNotFound | ModelNotFound | ServerNotFound | ToolNotFound | ApprovalNotFound
            | KeyNotFound | GrantNotFound | ResponseNotFound | RunNotFound => StatusCode::NOT_FOUND,
            MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            ServerDisabled | KeyExists | RunForgotten => StatusCode::CONFLICT,
            IdempotencyKeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            RequestTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            UpstreamMisconfigured | UpstreamUnreachable | UpstreamError | ToolFailed => {
                StatusCode::BAD_GATEWAY
            }
            RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            ServerUnavailable | StoreUnavailable | Overloaded => StatusCode::SERVICE_UNAVAILABLE,
            UpstreamTimeout | ToolTimeout => StatusCode::GATEWAY_TIMEOUT,
            RequestLoop => StatusCode::LOOP_DETECTED,
        }
    }
}

#[derive(Debug)]
pub struct ApiError {
    status: StatusCode,
    pub body: Box<ErrorReply>,
    retry_after: Option<Duration>,
    /// Tells OpenAI's SDKs not to send the request again.
    is_final: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ErrorReply {
    pub error: ErrorObject,
    /// The calls that were made before the failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toolmux: Option<Report>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ErrorObject {
    /// What went wrong and what to do about it. An upstream's refusal keeps its own words.
    pub message: String,
    r#type: String,
    param: Option<String>,
    /// Stable. An upstream's refusal keeps its own.
    code: String,
    #[serde(flatten)]
    #[schema(ignore)]
    details: Map<String, Value>,
}

impl ApiError {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let status = code.status();
        let name =
            serde_json::to_value(code).ok().and_then(|name| name.as_str().map(str::to_owned));
        let error = ErrorObject {
            message: message.into(),
            r#type: error_type(status).into(),
            param: None,
            code: name.unwrap_or_default(),
            details: Map::new(),
        };
        let is_final = matches!(
            code,
            Code::RequestLoop
                | Code::RunForgotten
                | Code::UpstreamMisconfigured
                | Code::ToolFailed
                | Code::ToolTimeout
        );
        Self {
            status,
            body: Box::new(ErrorReply { error, toolmux: None }),
            retry_after: None,
            is_final,
        }
    }

    /// A fault in one member of the request.
    pub fn invalid(param: &str, message: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, message).about(param)
    }

    pub fn about(mut self, param: &str) -> Self {
        self.body.error.param = Some(param.into());
        self
    }

    fn refused(
        Refusal { status, message, mut details, retry_after, should_retry }: Refusal,
    ) -> Self {
        let mut this = Self::new(Code::UpstreamError, message);
        this.status = status.unwrap_or(this.status);
        (this.retry_after, this.is_final) = (retry_after, should_retry == Some(false));
        let mut take =
            |key| details.shift_remove(key).and_then(|value| value.as_str().map(str::to_owned));
        let error = &mut this.body.error;
        error.r#type = take("type").unwrap_or_else(|| error_type(this.status).into());
        error.param = take("param");
        error.code = take("code").unwrap_or(std::mem::take(&mut error.code));
        error.details = details;
        this
    }
}

fn error_type(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 => "authentication_error",
        403 => "permission_error",
        429 => "rate_limit_error",
        500.. => "server_error",
        _ => "invalid_request_error",
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body)).into_response();
        let headers = response.headers_mut();
        if self.is_final {
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        if let Some(wait) = self.retry_after {
            headers.insert(
                header::RETRY_AFTER,
                (wait.as_secs() + u64::from(wait.subsec_nanos() > 0)).into(),
            );
        }
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<UpstreamError> for ApiError {
    fn from(error: UpstreamError) -> Self {
        let message = error.to_string();
        match error.fault {
            Fault::Untranslatable(lost) => {
                Self::new(Code::UnsupportedParameter, message).about(&lost.param)
            }
            Fault::TooLong { .. } => Self::new(Code::ContextLengthExceeded, message),
            Fault::Refused(refusal) => {
                let mut this = Self::refused(*refusal);
                // It reads just like our own 401, and people would blame the wrong key.
                if this.status == StatusCode::UNAUTHORIZED {
                    this.body.error.message += &format!(
                        " (The upstream `{}` said this: check its `api_key`.)",
                        error.upstream
                    );
                }
                this
            }
            Fault::Misconfigured(_) => Self::new(Code::UpstreamMisconfigured, message),
            Fault::Unreachable(_) => Self::new(Code::UpstreamUnreachable, message),
            Fault::Silent(_) => Self::new(Code::UpstreamTimeout, message),
            Fault::Cut(_) | Fault::Unusable(_) => Self::new(Code::UpstreamError, message),
        }
    }
}

impl From<RunError> for ApiError {
    fn from(RunError { cause, report }: RunError) -> Self {
        let mut this = match *cause {
            Cause::Upstream(error) => Self::from(error),
            Cause::Unapproved(denial) => denial.into(),
            Cause::KeyReused(error) => Self::new(Code::IdempotencyKeyReused, error.to_string()),
            Cause::UnknownApproval => Self::invalid(
                "input",
                "An `mcp_approval_response` answers no request that this key and upstream have open. Send it right after the output that asked, or with that response as `previous_response_id`.",
            ),
            Cause::Forgotten => Self::new(
                Code::RunForgotten,
                "This repeats a request that has already run tools, and its record is gone. Check what it did before you send it anew.",
            ),
        };
        this.is_final |= report.as_ref().is_some_and(Report::ran_a_tool);
        this.body.toolmux = report;
        this
    }
}

impl From<Denial> for ApiError {
    fn from(denial: Denial) -> Self {
        let code = match &denial {
            Denial::BadArguments(_) => Code::InvalidArguments,
            Denial::Unanswered { .. } => Code::ApprovalRequired,
            Denial::Failed(CallError::Unavailable { .. }) => Code::ServerUnavailable,
            Denial::Failed(CallError::TimedOut { .. }) => Code::ToolTimeout,
            Denial::Failed(
                CallError::Lost { .. } | CallError::Failed { .. } | CallError::Refused { .. },
            ) => Code::ToolFailed,
            Denial::ByRule
            | Denial::ByPerson
            | Denial::Protected(_)
            | Denial::Outdated
            | Denial::TooManyWaiting => Code::ToolDenied,
        };
        Self::new(code, denial.to_string())
    }
}

impl From<UnknownModel> for ApiError {
    fn from(error: UnknownModel) -> Self {
        Self::new(Code::ModelNotFound, error.to_string()).about("model")
    }
}

impl From<ConfigError> for ApiError {
    fn from(error: ConfigError) -> Self {
        Self::new(Code::InvalidConfig, with_causes(&error))
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(Code::StoreUnavailable, format!("The store is not available: {error}."))
    }
}
