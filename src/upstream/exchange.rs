//! One round with an upstream: sends it, retries it, and reads the reply as it comes.
//!
//! Invariant: once a piece of output has been handed on, the round is never asked for again.

use std::collections::VecDeque;

use bytes::Bytes;
use http::{Method, header};

use super::dialect::{Codec, Decoder, Reply, codec};
use super::manners::Stranger;
use super::mould::Mould;
use super::{Fault, Retries, Round, Route, UpstreamError, tokens};
use crate::json::{Object, Raw, Rope, Writer, utf8};
use crate::net::{EventReader, ResponseBody, Via};
use crate::transcript::{CallIds, Delta, Turn};
use crate::wording::excerpt;

const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_EVENT_BYTES: usize = 64 << 20;

pub enum Progress {
    /// The upstream has taken the request. Comes again after a retry.
    Accepted,
    /// The model has begun a call of this tool.
    Named(String),
    Delta(Delta),
}

pub struct Exchange<'a> {
    route: &'a Route,
    via: &'a Via,
    codec: &'static Codec,
    request: Rope,
    wants_stream: bool,
    max_tokens: Option<usize>,
    is_native: bool,
    stranger: Option<Stranger<'a>>,
    retries: Retries,
    has_output: bool,
    state: State,
    decoder: Box<dyn Decoder>,
    deltas: VecDeque<Delta>,
}

enum State {
    Unsent,
    Streaming(Box<Stream>),
    Done,
}

struct Stream {
    body: ResponseBody,
    events: EventReader,
    bytes: usize,
    has_finished: bool,
    has_closed: bool,
    mould: Option<Mould>,
}

impl<'a> Exchange<'a> {
    pub fn new(route: &'a Route, round: &Round, via: &'a Via) -> Result<Self, UpstreamError> {
        let dialect = route.upstream.dialect()?;
        let (codec, is_native) = (codec(dialect), round.prompt.in_terms_of(dialect).is_some());
        if let Some(lost) = round
            .prompt
            .foreign
            .as_ref()
            .and_then(|foreign| foreign.lost.clone())
            .filter(|_| !is_native)
        {
            return Err(route.upstream.blame(lost.into()));
        }
        let mut encoded = Ok(());
        let request = Writer::build(|out| {
            out.object(|out| {
                out.field("model", &route.model);
                encoded = (codec.encode)(round, out);
            });
        });
        encoded.map_err(|fault| route.upstream.blame(fault))?;
        Ok(Self {
            route,
            via,
            codec,
            stranger: (!route.is_recognised())
                .then_some(Stranger { route, sent_bytes: request.len() }),
            request: request.into_rope(),
            wants_stream: round.prompt.stream,
            max_tokens: round.prompt.max_tokens(),
            is_native,
            retries: Retries::default(),
            has_output: false,
            state: State::Unsent,
            decoder: (codec.decoder)(is_native),
            deltas: VecDeque::new(),
        })
    }

    /// `None` when the reply is complete.
    pub async fn next(&mut self) -> Result<Option<Progress>, UpstreamError> {
        loop {
            if let Some(delta) = self.deltas.pop_front() {
                self.has_output = true;
                return Ok(Some(Progress::Delta(delta)));
            }
            if let Some(name) = self.decoder.take_named() {
                return Ok(Some(Progress::Named(name)));
            }
            let fault = match &mut self.state {
                State::Done => return Ok(None),
                // Boxed, because an open stream would hold on to the room that sending takes.
                State::Unsent => match Box::pin(self.send()).await {
                    Ok(()) => return Ok(Some(Progress::Accepted)),
                    Err(fault) => fault,
                },
                State::Streaming(stream) => {
                    match stream
                        .read(&mut *self.decoder, &mut self.deltas, &mut self.stranger)
                        .await
                    {
                        Ok(Reply::Over) => {
                            if let State::Streaming(stream) =
                                std::mem::replace(&mut self.state, State::Done)
                            {
                                stream.body.discard();
                            }
                            continue;
                        }
                        Ok(Reply::Unfinished | Reply::Finished) => continue,
                        Err(fault) => fault,
                    }
                }
            };
            (self.state, self.decoder) = (State::Unsent, (self.codec.decoder)(self.is_native));
            self.deltas.clear();
            let retried =
                if self.has_output { Err(fault) } else { self.retries.wait_after(fault).await };
            retried.map_err(|fault| self.route.upstream.blame(fault))?;
        }
    }

    pub fn sent_bytes(&self) -> usize {
        self.request.len()
    }

    pub fn sent_tokens(&self) -> usize {
        tokens::TEMPLATE_TOKENS + self.request.pieces().map(tokens::estimate).sum::<usize>()
    }

    pub fn has_output(&self) -> bool {
        self.has_output
    }

    pub fn finish(self, ids: &mut CallIds) -> Turn {
        let mut turn = self.decoder.finish(ids);
        let written = || turn.usage.as_ref()?.object()?.read("completion_tokens");
        if self.route.quirks().hides_length
            && turn.finish_reason == "stop"
            && self.max_tokens.is_some()
            && written() >= self.max_tokens
        {
            turn.finish_reason = "length".into();
        }

        self.route.upstream.hints.check(self.route, self.request.len(), &turn);
        turn
    }

    /// Reads whichever kind of reply comes: not every upstream heeds `stream`.
    async fn send(&mut self) -> Result<(), Fault> {
        let response = self
            .route
            .upstream
            .send(Method::POST, self.codec.path, &self.request, self.via)
            .await?;
        let kind = response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let says_stream = kind.is_some_and(|kind| kind.contains("event-stream"));
        let mut body = response.into_body();
        // Proxies mislabel both kinds.
        let start = if self.wants_stream && !says_stream {
            first_words(&mut body).await?
        } else {
            Bytes::new()
        };
        if says_stream || starts_like_events(&start) {
            self.state = State::Streaming(Box::new(Stream::new(start, body)));
            return Ok(());
        }
        let rest = body.read(MAX_REPLY_BYTES).await?;
        let reply = parse(if start.is_empty() { rest } else { [start, rest].concat().into() })?;
        self.stranger.take().map_or(Ok(()), |stranger| stranger.check(&reply))?;
        self.decoder.read_whole(reply, &mut self.deltas)?;
        self.state = State::Done;
        Ok(())
    }
}

async fn first_words(body: &mut ResponseBody) -> Result<Bytes, Fault> {
    while let Some(chunk) = body.next_chunk().await? {
        if !chunk.trim_ascii().is_empty() {
            return Ok(chunk);
        }
    }
    Err(Fault::Cut("it closed before it had said anything".into()))
}

fn starts_like_events(start: &[u8]) -> bool {
    let start = start.trim_ascii_start();
    let fields = ["data:", "event:", "id:", "retry:", ":", "\u{feff}"];
    !start.is_empty() && fields.iter().any(|field| field.bytes().zip(start).all(|(a, b)| a == *b))
}

impl Stream {
    fn new(start: Bytes, body: ResponseBody) -> Self {
        let mut events = EventReader::default();
        events.feed(start);
        Self { body, events, bytes: 0, has_finished: false, has_closed: false, mould: None }
    }

    /// Decodes one event.
    async fn read(
        &mut self,
        decoder: &mut dyn Decoder,
        deltas: &mut VecDeque<Delta>,
        stranger: &mut Option<Stranger<'_>>,
    ) -> Result<Reply, Fault> {
        let cut = || Fault::Cut("the stream closed before the model had finished".into());
        let data = match self.next_event().await? {
            None if self.has_finished => return Ok(Reply::Over),
            None => return Err(cut()),
            Some(data) if data == "[DONE]" && decoder.can_end() => return Ok(Reply::Over),
            Some(data) if data == "[DONE]" => return Err(cut()),
            Some(data) => data,
        };
        if let Some(text) = self.mould.as_ref().and_then(|mould| mould.text_of(&data)) {
            decoder.read_only_text(text, deltas);
            return Ok(Reply::Unfinished);
        }
        let failure = || Fault::in_event(&utf8(data.clone()));
        let event = match (parse(data.clone()), &self.events.name[..]) {
            (Err(Fault::Unusable(_)), b"ping") => return Ok(Reply::Unfinished),
            (Err(Fault::Unusable(_)), b"error") => return Err(failure()),
            (Err(Fault::Unusable(_)), _) if self.has_closed => return Err(cut()),
            (event, _) => event?,
        };
        stranger.take().map_or(Ok(()), |stranger| stranger.check(&event))?;
        let reply = decoder.read_event(event, deltas)?;
        if self.events.name == "error" {
            return Err(failure());
        }
        self.mould = decoder.take_only_text().and_then(|text| Mould::around(&text, &data));
        self.has_finished |= reply == Reply::Finished;
        Ok(reply)
    }

    async fn next_event(&mut self) -> Result<Option<Bytes>, Fault> {
        loop {
            let event = self.events.next_event();
            if event.is_some() || self.has_closed {
                return Ok(event);
            }
            match self.body.next_chunk().await {
                Ok(Some(chunk)) => {
                    self.bytes += chunk.len();
                    self.events.feed(chunk);
                }
                Err(fault) if !self.has_finished => return Err(fault.into()),
                Ok(None) | Err(_) => {
                    self.has_closed = true;
                    self.events.feed_end();
                }
            }
            if self.bytes > MAX_REPLY_BYTES || self.events.pending_bytes() > MAX_EVENT_BYTES {
                return Err(Fault::Unusable(
                    "it is over 256 MiB, or holds an event of over 64 MiB".into(),
                ));
            }
        }
    }
}

/// Any dialect's reply or event, unless it is an error in disguise.
fn parse(bytes: Bytes) -> Result<Object, Fault> {
    let text = utf8(bytes);
    let object = Object::parse(&text).ok().or_else(|| Raw::checked(&text).ok()?.objects().next());
    let object = object.ok_or_else(|| {
        Fault::Unusable(format!(
            "it is not JSON ({:?}); does its `base_url` end in /v1?",
            excerpt(&text, 80)
        ))
    })?;
    object
        .get("error")
        .filter(|error| !["\"\"", "false", "{}"].contains(&error.as_str()))
        .map_or(Ok(()), |error| Err(Fault::in_band(error)))?;
    Ok(object)
}
