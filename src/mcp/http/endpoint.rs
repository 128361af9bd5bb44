//! One MCP URL: sends to it, and reads the messages in what comes back.

use bytestring::ByteString;
use http::{HeaderMap, HeaderValue, Method, Request, Response, header};
use url::{Position, Url};

use crate::json::{Rope, utf8};
use crate::mcp::MAX_MESSAGE_BYTES;
use crate::mcp::message::{self, Message};
use crate::net::{Client, EventReader, IfStale, NetError, ResponseBody};

const MOST_REDIRECTS: usize = 5;

pub struct Endpoint {
    pub client: Client,
    pub url: Url,
    /// Sent with every request.
    pub headers: HeaderMap,
}

impl Endpoint {
    /// Follows redirects within the origin only, because the headers hold keys.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        extra: &HeaderMap,
        body: &Rope,
        if_stale: IfStale,
    ) -> Result<Response<ResponseBody>, NetError> {
        let request = || {
            let mut request = Request::new(body.clone());
            *request.method_mut() = method.clone();
            let headers = request.headers_mut();
            let accepted = if method == Method::GET {
                "text/event-stream"
            } else {
                "application/json, text/event-stream"
            };
            headers.insert(header::ACCEPT, HeaderValue::from_static(accepted));
            headers.extend(
                (!body.is_empty())
                    .then(|| (header::CONTENT_TYPE, HeaderValue::from_static("application/json"))),
            );
            headers.extend(self.headers.clone());
            headers.extend(extra.clone());
            request
        };
        let mut url = url.clone();
        for _ in 0..MOST_REDIRECTS {
            let response = self
                .client
                .send(&url[Position::BeforePath..Position::AfterQuery], if_stale, request)
                .await?;
            let location = response
                .headers()
                .get(header::LOCATION)
                .filter(|_| matches!(response.status().as_u16(), 301 | 302 | 307 | 308));
            let Some(target) = location.and_then(|location| url.join(location.to_str().ok()?).ok())
            else {
                return Ok(response);
            };
            // Behind a proxy, a server names itself with `http://`. We stay on our own scheme.
            let is_downgrade = url.scheme() == "https"
                && target.host() == url.host()
                && target.port() == url.port();
            if target.origin() != url.origin() && !is_downgrade {
                let target = &target[..Position::AfterPath];
                return Err(NetError::Unreachable(format!(
                    "at its `url`, which redirects to {target}; if you trust that, use it instead"
                )));
            }
            url.set_path(target.path());
            url.set_query(target.query());
        }
        Err(NetError::Unreachable("at its `url`, which redirects in a circle".into()))
    }
}

/// The messages of one response, be it JSON or an event stream.
pub struct Messages {
    body: Option<ResponseBody>,
    pub events: Option<EventReader>,
}

impl Messages {
    pub fn new(response: Response<ResponseBody>) -> Self {
        let kind = response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let events =
            kind.is_some_and(|kind| kind.contains("event-stream")).then(EventReader::default);
        Self { body: Some(response.into_body()), events }
    }

    /// Those of the next event. `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<Message>>, NetError> {
        Ok(self.next_text().await?.map(|text| message::parse(&text)))
    }

    pub async fn next_text(&mut self) -> Result<Option<ByteString>, NetError> {
        let Some(events) = &mut self.events else {
            let Some(body) = self.body.take() else { return Ok(None) };
            return Ok(Some(utf8(body.read(MAX_MESSAGE_BYTES).await?)));
        };
        loop {
            if let Some(data) = events.next_event() {
                return Ok(Some(utf8(data)));
            }
            let Some(body) = &mut self.body else { return Ok(None) };
            match body.next_chunk().await? {
                Some(_) if events.pending_bytes() > MAX_MESSAGE_BYTES => {
                    return Err(NetError::TooLarge(MAX_MESSAGE_BYTES));
                }
                Some(chunk) => events.feed(chunk),
                None => {
                    events.feed_end();
                    self.body = None;
                }
            }
        }
    }

    /// Saves the connection, if the stream ends soon.
    pub fn discard(self) {
        self.body.into_iter().for_each(ResponseBody::discard);
    }
}
