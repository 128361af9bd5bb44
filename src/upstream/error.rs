//! The ways in which an upstream fails, and how its own words are found.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode, header, response::Parts};
use serde_json::{Map, Value};

use crate::json::Raw;
use crate::net::NetError;
use crate::transcript::Lost;
use crate::wording::excerpt;

/// Where providers put what they have to say.
pub(super) const WORDS: [&str; 5] = ["message", "error", "detail", "msg", "status_msg"];

#[derive(Debug, thiserror::Error)]
#[error("The upstream `{upstream}` {fault}")]
pub struct UpstreamError {
    pub upstream: String,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("is not set up right: {0}")]
    Misconfigured(String),
    #[error("speaks an API that cannot carry `{}`: {}. Leave it out, or use an upstream with another `api`.", .0.param, .0.why)]
    Untranslatable(Lost),
    #[error(
        "reads only {context} tokens, and might cut this prompt of about {prompt}, the client's own tools included. Shorten the conversation, offer fewer tools, or raise the model's context: for Ollama OLLAMA_CONTEXT_LENGTH, else the upstream's `context_tokens`."
    )]
    TooLong { prompt: usize, context: usize },
    #[error("could not be reached {0}. Start it, or correct its `base_url`.")]
    Unreachable(String),
    #[error("sent nothing for {} s. If it needs longer, raise its `timeout_secs`.", .0.as_secs())]
    Silent(Duration),
    #[error("broke off its reply: {0}")]
    Cut(String),
    #[error("sent a reply that cannot be used: {0}")]
    Unusable(String),
    #[error("refused the request: {}", .0.message)]
    Refused(Box<Refusal>),
}

#[derive(Debug)]
pub struct Refusal {
    /// Absent for an error inside a successful reply that names no status of its own.
    pub status: Option<StatusCode>,
    pub message: String,
    /// The rest of its error object: `type`, `code`, `param` and anything else.
    pub details: Map<String, Value>,
    pub retry_after: Option<Duration>,
    /// Its `x-should-retry`.
    pub should_retry: Option<bool>,
}

impl Fault {
    pub(super) fn untranslatable(param: &str, why: impl Into<String>) -> Self {
        Self::Untranslatable(Lost { param: param.into(), why: why.into() })
    }

    pub(super) fn no_such_option(param: &str) -> Self {
        Self::untranslatable(param, "it has no such option")
    }

    pub(super) fn from_response(head: &Parts, body: &str) -> Self {
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        if head.status.is_redirection() {
            let target = header(header::LOCATION.as_str()).unwrap_or_default();
            let target = target.split('?').next().unwrap_or_default();
            return Self::Unusable(format!("a redirect to {target}; correct its `base_url`"));
        }
        let mut refusal = Refusal::in_text(body);
        if refusal.message.is_empty() {
            refusal.message = format!("The upstream answered {}.", head.status);
        }
        // A provider's own 404 says what it has not found. A web server's does not.
        let is_bare = !body.trim_start().starts_with(['{', '['])
            || refusal.message.eq_ignore_ascii_case("not found");
        if head.status == StatusCode::NOT_FOUND && is_bare {
            refusal.message += " (Check the upstream's `base_url`, which usually ends in /v1.)";
        }
        refusal.status = Some(head.status);
        refusal.retry_after = retry_after(&head.headers);
        refusal.should_retry = header("x-should-retry").and_then(|value| value.parse().ok());
        Self::Refused(refusal.into())
    }

    /// Whether the upstream objects to what was asked, so that asking elsewhere would not help.
    pub fn is_about_request(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.status.is_some_and(|status| matches!(status.as_u16(), 400 | 413 | 415 | 422)))
    }

    pub fn may_be_about_images(&self) -> bool {
        self.is_about_request() || self.mentions(&["image", "multimodal", "vision"])
    }

    pub fn may_be_about_schemas(&self) -> bool {
        let names_a_tool = matches!(self, Self::Refused(refusal) if refusal.number_after(&["tools[", "tools."]).is_some());
        let words =
            ["schema", "grammar", "function_declarations", "function.parameters", "tools.function"];
        (names_a_tool || self.mentions(&words))
            && !self.mentions(&[
                "response_format",
                "output_config",
                "text.format",
                "tool call validation",
            ])
    }

    /// Whether the model takes no tools, or none beside what else was asked.
    pub fn is_about_tools(&self) -> bool {
        let is_ruled_out = self.mentions(&["not supported", "unsupported", "cannot be combined"]);
        is_ruled_out && self.mentions(&["tools", "tool call", "tool use", "tool_choice"])
            || self.mentions(&[
                "support tool",
                "tool choice requires",
                "tools param requires",
                "function calling",
            ])
    }

    /// Whether its words hold any of these, which are in lower case.
    pub fn mentions(&self, words: &[&str]) -> bool {
        let Self::Refused(refusal) = self else { return false };
        let message = refusal.message.to_lowercase();
        words.iter().any(|word| message.contains(word))
    }

    /// The data of an event that is named as an error.
    pub(super) fn in_event(data: &str) -> Self {
        Self::Refused(Refusal::in_text(data).into())
    }

    /// An error that arrived inside a successful reply.
    pub(super) fn in_band(error: &Raw) -> Self {
        Self::Refused(Refusal::read(error.parse().unwrap_or_default()).into())
    }
}

impl From<Lost> for Fault {
    fn from(lost: Lost) -> Self {
        Self::Untranslatable(lost)
    }
}

impl From<NetError> for Fault {
    fn from(error: NetError) -> Self {
        match error {
            NetError::Unreachable(how) => Self::Unreachable(how),
            NetError::Silent(span) => Self::Silent(span),
            NetError::Cut(how) => Self::Cut(how),
            NetError::TooLarge(limit) => Self::Unusable(format!("it is over {limit} bytes")),
        }
    }
}

impl Refusal {
    /// The number that follows the first of these marks to be followed by one.
    pub fn number_after(&self, marks: &[&str]) -> Option<usize> {
        marks.iter().find_map(|mark| {
            let rest = self.message.split_once(mark)?.1;
            rest.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
        })
    }

    fn in_text(body: &str) -> Self {
        Self::read(serde_json::from_str(body).unwrap_or_else(|_| body.trim().into()))
    }

    fn read(mut body: Value) -> Self {
        // Gemini wraps its error in a list, and most providers in an object.
        for wrapper in ["/0", "/error", "/errors/0", "/detail", "/base_resp"] {
            let has_words = body["message"].is_string() && wrapper != "/error";
            if let Some(inner) =
                body.pointer_mut(wrapper).filter(|inner| inner.is_object() && !has_words)
            {
                body = inner.take();
            }
        }
        let spelled =
            |words: &Value| words.as_str().map_or_else(|| words.to_string(), str::to_owned);
        let words = WORDS.iter().find_map(|key| body.get(key).filter(|words| !words.is_null()));
        let mut message = spelled(words.unwrap_or(&body));
        // A gateway says only that its provider failed, and keeps the provider's words apart.
        if let Some(cause) = body.pointer("/metadata/raw").filter(|cause| !cause.is_null()) {
            message = format!("{message}: {}", spelled(cause));
        }
        let status =
            ["code", "status"].iter().find_map(|key| u16::try_from(body.get(key)?.as_u64()?).ok());
        let status = status.filter(|code| (400..600).contains(code));
        let mut details = if let Value::Object(details) = body { details } else { Map::new() };
        details.retain(|key, _| !WORDS.contains(&key.as_str()));
        Self {
            status: status.and_then(|code| StatusCode::from_u16(code).ok()),
            message: excerpt(&message, 8192).to_owned(),
            details,
            retry_after: None,
            should_retry: None,
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let date = || httpdate::parse_http_date(text("retry-after")?).ok();
    number("retry-after-ms", 1000.0)
        .or_else(|| number("retry-after", 1.0))
        .or_else(|| Some(date()?.duration_since(SystemTime::now()).unwrap_or_default()))
}
