//! Builds a response from a run's events. A stream is the same, told aloud.

use bytes::Bytes;
use indexmap::IndexMap;
use serde_json::json;

use super::events::{EventLog, Place};
use super::items::{self, ToolListing};
use super::stored::{Draft, ResponseId};
use super::writing::{ANSWER, Kind, REFUSAL, SUMMARY, THOUGHT, Writing};
use super::{makers, namespaces::Namespaces};
use crate::api::ApiError;
use crate::api::run::stream::{Narrator, PIECE_BYTES};
use crate::json::{Object, Raw, Text, Writer};
use crate::orchestrator::{CallHead, CallStatus, Event, Outcome, RunError, Step};
use crate::store::Stamp;
use crate::transcript::{Call, Delta, Native};
use crate::upstream::Route;

pub struct Output {
    id: ResponseId,
    echo: Bytes,
    /// `None` if the response is not to be stored.
    draft: Option<Draft>,
    namespaces: Namespaces,
    /// Who is answering the round.
    route: Option<Route>,
    log: EventLog,
    /// By id, each as it last stood.
    items: IndexMap<String, Raw>,
    writing: Option<Writing>,
    /// Items that have begun, by the id of the call or of the upstream's item.
    open: IndexMap<String, Place>,
}

impl Output {
    pub fn new(
        id: ResponseId,
        echo: Bytes,
        draft: Option<Draft>,
        namespaces: Namespaces,
        is_streamed: bool,
    ) -> Self {
        let mut output = Self {
            id,
            echo,
            draft,
            namespaces,
            route: None,
            log: EventLog::new(is_streamed),
            items: IndexMap::new(),
            writing: None,
            open: IndexMap::new(),
        };
        if is_streamed {
            let response = output.response("in_progress", &Object::default());
            ["created", "in_progress"]
                .into_iter()
                .for_each(|status| output.announce(status, &response));
        }
        output
    }

    pub fn add_list(&mut self, list: ToolListing) {
        let place = self.place("mcpl", None);
        let item = items::tool_listing(&place.id, &list);
        let mut empty = item.clone();
        empty.set("tools", Raw::literal("[]"));
        self.put("added", &place, empty);
        self.log.about(&place, "mcp_list_tools", "in_progress", |_| {});
        self.log.about(
            &place,
            "mcp_list_tools",
            if list.is_down { "failed" } else { "completed" },
            |_| {},
        );
        self.put("done", &place, item);
    }

    pub fn add(&mut self, event: Event) {
        match event {
            Event::Delta(Delta::Text { text, logprobs }) => self.write(&ANSWER, &text, logprobs),
            Event::Delta(Delta::Refusal(text)) => self.write(&REFUSAL, &text, None),
            Event::Delta(Delta::Reasoning { field: "reasoning_text", text }) => {
                self.write(&THOUGHT, &text, None)
            }
            Event::Delta(Delta::Reasoning { text, .. }) => self.write(&SUMMARY, &text, None),
            Event::Delta(Delta::Native(native)) => self.pass(native),
            Event::Step(Step::Asking { route, .. }) => self.route = Some(route),
            // A client would send these back as if the model had seen them.
            Event::Step(Step::Calling(call) | Step::Called { call, .. }) if call.is_in_script => {}
            Event::Step(Step::Calling(call)) => _ = self.begin_call(&call),
            Event::Step(Step::Called { call, status, result, .. })
            | Event::Recap(Step::Called { call, status, result, .. }) => {
                self.end_call(&call, status, &result);
            }
            _ => {}
        }
    }

    /// Stores the response, and gives it.
    pub fn finish(&mut self, outcome: Outcome) -> Raw {
        let reason = match &*outcome.finish_reason {
            "length" => Some("max_output_tokens"),
            "content_filter" => Some("content_filter"),
            _ => None,
        };
        let status = if reason.is_some() { "incomplete" } else { "completed" };
        self.end_writing(None, status);
        outcome.calls.iter().for_each(|call| self.client_call(call));
        for call in &outcome.questions {
            let place = self.place("mcpr", call.approval.as_deref());
            let item = items::about_call("mcp_approval_request", &place.id, call);
            self.put("added", &place, item.clone());
            self.put("done", &place, item);
        }
        let mut ending = Object::of([("completed_at", Raw::of(&Stamp::now().time().as_second()))]);
        reason.iter().for_each(|reason| {
            ending.push("incomplete_details", Raw::of(&json!({"reason": reason})))
        });
        outcome.usage.iter().for_each(|usage| ending.push("usage", items::usage(usage)));
        outcome.report.iter().for_each(|report| ending.push("toolmux", Raw::of(report)));
        let response = self.response(status, &ending);
        self.draft
            .take()
            .into_iter()
            .for_each(|draft| draft.store(self.id, &response, self.items.keys()));
        self.announce(status, &response);
        response
    }

    /// SDKs raise at the first event, and only if it has an `error` object. Others go by the second.
    fn fail(&mut self, error: ApiError) {
        self.end_writing(None, "incomplete");
        let reply = Raw::of(&error.body).object().unwrap_or_default();
        let details = reply.object("error").unwrap_or_default();
        self.log.write(&["error"], |out| {
            details
                .iter()
                .filter(|(key, _)| ["code", "message", "param"].contains(key))
                .for_each(|(key, value)| out.field(key, value));
            out.members(&reply);
        });
        let code = if details.read("type") == Some("rate_limit_error") {
            "rate_limit_exceeded"
        } else {
            "server_error"
        };
        let error = Raw::of(&json!({"code": code, "message": error.body.error.message}));
        self.announce("failed", &self.response("failed", &Object::of([("error", error)])));
    }

    fn response(&self, status: &str, ending: &Object) -> Raw {
        Writer::raw_object(|out| {
            out.field("id", &self.id.to_string());
            out.field("object", "response");
            out.field("created_at", &self.id.run.time().as_second().cast_unsigned());
            out.field("status", status);
            out.key("output").list(|out| self.items.values().for_each(|item| out.value(item)));
            for key in ["completed_at", "error", "incomplete_details", "usage"] {
                out.field(key, ending.get(key).unwrap_or(&Raw::NULL));
            }
            out.optional("toolmux", ending.get("toolmux"));
            out.splice(&self.echo);
        })
    }

    fn announce(&mut self, status: &str, response: &Raw) {
        self.log.write(&["response.", status], |out| out.field("response", response));
    }

    /// For the next item. It keeps the upstream's id, unless another item has that too.
    fn place(&mut self, prefix: &str, own: Option<&str>) -> Place {
        self.end_writing(None, "completed");
        let is_taken = |id| {
            self.items.contains_key(id)
                || self.draft.as_ref().is_some_and(|draft| draft.has_seen(id))
        };
        let (index, own) = (self.items.len(), own.filter(|id| !id.is_empty() && !is_taken(*id)));
        Place {
            index,
            id: own.map_or_else(
                || items::our_id(prefix, format_args!("{}_{index}", self.id.shelf)),
                String::from,
            ),
        }
    }

    fn put(&mut self, verb: &str, place: &Place, item: Object) {
        let item = item.into_raw();
        self.log.item(verb, place.index, &item);
        self.items.insert(place.id.clone(), item);
    }

    fn write(&mut self, kind: &'static Kind, text: &Text, logprobs: Option<Raw>) {
        if self.writing.as_ref().is_none_or(|writing| writing.kind != kind.item) {
            self.begin_writing(kind.item, None);
        }
        self.writing
            .iter_mut()
            .for_each(|writing| writing.add(kind, text, logprobs.clone(), &mut self.log));
    }

    fn begin_writing(&mut self, kind: &'static str, native: Option<&Object>) -> Place {
        let place = self.place(
            if kind == ANSWER.item { "msg" } else { "rs" },
            native.and_then(|native| native.read("id")),
        );
        let writing = Writing::new(kind, place.clone(), native);
        self.put("added", &place, writing.item.clone());
        self.writing = Some(writing);
        place
    }

    fn end_writing(&mut self, native: Option<&Object>, status: &str) {
        let Some(writing) = self.writing.take() else { return };
        let place = writing.place.clone();
        let item = writing.finish(native, status, &mut self.log);
        self.put("done", &place, item);
    }

    /// What a Responses upstream says of its own items.
    fn pass(&mut self, native: Native) {
        match native {
            Native::Begun(item) => {
                let place = match [ANSWER.item, THOUGHT.item]
                    .into_iter()
                    .find(|kind| item.read("type") == Some(*kind))
                {
                    Some(kind) => self.begin_writing(kind, Some(&item)),
                    None => self.begin_other(&item),
                };
                self.open.insert(item.read("id").unwrap_or_default(), place);
            }
            Native::Event(event) => {
                let place = event.read::<&str>("item_id").and_then(|id| self.open.get(id));
                place.into_iter().for_each(|place| self.log.pass(place, &event));
            }
            Native::Done(item) => {
                if let Some(route) =
                    self.route.as_ref().filter(|_| item.read("type") == Some(THOUGHT.item))
                {
                    makers::note(&item, &route.maker());
                }
                let place = self.open.swap_remove(item.read::<&str>("id").unwrap_or_default());
                let is_this = |writing: &Writing| match &place {
                    Some(place) => place.index == writing.place.index,
                    None => !writing.is_native && item.read("type") == Some(writing.kind),
                };
                if self.writing.as_ref().is_some_and(is_this) {
                    return self.end_writing(Some(&item), "completed");
                }
                let place = place.unwrap_or_else(|| self.begin_other(&item));
                let item = with_id(&item, &place);
                // Some servers finish every item only at the end, when we have closed it already.
                match [ANSWER.item, THOUGHT.item]
                    .into_iter()
                    .find(|kind| item.read("type") == Some(*kind))
                {
                    Some(kind) => {
                        let whole = Writing::new(kind, place.clone(), None).finish(
                            Some(&item),
                            "completed",
                            &mut self.log,
                        );
                        self.items.insert(place.id, whole.into_raw());
                    }
                    None => self.put("done", &place, item),
                }
            }
        }
    }

    fn begin_other(&mut self, item: &Object) -> Place {
        let place = self.place("item", item.read("id"));
        self.put("added", &place, with_id(item, &place));
        place
    }

    fn begin_call(&mut self, call: &CallHead) -> Place {
        let place = self.place(if call.is_resumed { items::RESUMED } else { "mcp" }, None);
        if self.log.is_on {
            let mut item = items::about_call("mcp_call", &place.id, call);
            let arguments = item.text("arguments").unwrap_or_default();
            item.set("arguments", Text::EMPTY.raw().clone());
            item.push("approval_request_id", Raw::of(&call.approval));
            item.push("status", Raw::of("in_progress"));
            self.put("added", &place, item);
            self.log.about(&place, "mcp_call", "in_progress", |_| {});
            self.spell(&place, "mcp_call_arguments", "arguments", &arguments);
        } else {
            self.items.insert(place.id.clone(), Raw::NULL);
        }
        self.open.insert(call.id.clone(), place.clone());
        place
    }

    fn end_call(&mut self, call: &CallHead, status: CallStatus, result: &Text) {
        let place = self.open.get(&call.id).cloned().unwrap_or_else(|| self.begin_call(call));
        self.open.swap_remove(&call.id);
        let mut item = items::about_call("mcp_call", &place.id, call);
        item.push("approval_request_id", Raw::of(&call.approval));
        items::end_call(&mut item, status, result);
        self.log.about(
            &place,
            "mcp_call",
            if status == CallStatus::Ok { "completed" } else { "failed" },
            |_| {},
        );
        self.put("done", &place, item);
    }

    fn client_call(&mut self, call: &Call) {
        let place = self.place(if call.is_custom { "ctc" } else { "fc" }, call.extras.read("id"));
        let (mut item, input, key) =
            (items::client_call(&place.id, call), call.input_for_client(), call.chat_keys().1);
        self.namespaces.restore(&mut item);
        self.put("added", &place, item.clone());
        self.spell(
            &place,
            if call.is_custom { "custom_tool_call_input" } else { "function_call_arguments" },
            key,
            &input,
        );
        item.set(key, input.raw().clone());
        item.set("status", Raw::of("completed"));
        self.put("done", &place, item);
    }

    fn spell(&mut self, place: &Place, subject: &str, key: &str, input: &Text) {
        for piece in input.pieces(PIECE_BYTES) {
            self.log.about(place, subject, "delta", |out| out.field("delta", &piece));
        }
        self.log.about(place, subject, "done", |out| out.field(key, input));
    }
}

fn with_id(item: &Object, place: &Place) -> Object {
    let mut item = Object::of(item.iter().map(|(key, value)| (key, value.on_one_line())));
    item.set("id", Raw::of(&place.id));
    item
}

impl Narrator for Output {
    fn tell(&mut self, event: Result<Event, RunError>) {
        match event {
            Ok(Event::Finished(outcome)) => _ = self.finish(*outcome),
            Ok(event) => self.add(event),
            Err(error) => self.fail(error.into()),
        }
    }

    fn out(&mut self) -> &mut Writer {
        &mut self.log.out
    }
}
