//! A message or a piece of reasoning that the model is still writing.

use super::events::{EventLog, Place};
use super::items::head;
use crate::api::run::stream::PIECE_BYTES;
use crate::json::{Object, Raw, Text, TextBuf, Writer};

/// What the API calls one kind of text, in each place where it has a name.
#[derive(PartialEq)]
pub struct Kind {
    pub item: &'static str,
    list: &'static str,
    index: &'static str,
    part: &'static str,
    key: &'static str,
    part_events: &'static str,
    text_events: &'static str,
}

pub const ANSWER: Kind = Kind {
    item: "message",
    list: "content",
    index: "content_index",
    part: "output_text",
    key: "text",
    part_events: "content_part",
    text_events: "output_text",
};
pub const REFUSAL: Kind =
    Kind { part: "refusal", key: "refusal", text_events: "refusal", ..ANSWER };
pub const THOUGHT: Kind =
    Kind { item: "reasoning", part: "reasoning_text", text_events: "reasoning_text", ..ANSWER };
/// The form of reasoning that most clients show.
pub const SUMMARY: Kind = Kind {
    list: "summary",
    index: "summary_index",
    part: "summary_text",
    part_events: "reasoning_summary_part",
    text_events: "reasoning_summary_text",
    ..THOUGHT
};

pub struct Writing {
    pub place: Place,
    pub item: Object,
    pub kind: &'static str,
    /// Whether the upstream will say when it is done.
    pub is_native: bool,
    parts: Vec<(&'static Kind, Raw)>,
    open: Option<(&'static Kind, TextBuf, Vec<Raw>)>,
}

impl Writing {
    pub fn new(kind: &'static str, place: Place, native: Option<&Object>) -> Self {
        let mut item = head(kind, &place.id);
        if kind == ANSWER.item {
            item.push("role", Raw::of("assistant"));
            item.push("status", Raw::of("in_progress"));
        } else {
            item.push("summary", Raw::literal("[]"));
        }
        item.push("content", Raw::literal("[]"));
        native
            .and_then(|native| native.get("phase"))
            .into_iter()
            .for_each(|phase| item.push("phase", phase.clone()));
        Self { place, item, kind, is_native: native.is_some(), parts: Vec::new(), open: None }
    }

    pub fn add(
        &mut self,
        kind: &'static Kind,
        text: &Text,
        logprobs: Option<Raw>,
        log: &mut EventLog,
    ) {
        if self.open.as_ref().is_none_or(|(open, ..)| *open != kind) {
            self.end_part(log);
            log.about(&self.place, kind.part_events, "added", |out| {
                out.field(kind.index, &self.parts.len());
                out.field("part", &part(kind, &Text::EMPTY, &[]));
            });
        }
        let (_, whole, all_logprobs) = self.open.get_or_insert((kind, TextBuf::Empty, Vec::new()));
        whole.push(text);
        let mut logprobs = logprobs
            .and_then(|logprobs| logprobs.object()?.get("content")?.on_one_line().list())
            .unwrap_or_default();
        all_logprobs.extend_from_slice(&logprobs);
        for piece in log.is_on.then(|| text.pieces(PIECE_BYTES)).into_iter().flatten() {
            log.about(&self.place, kind.text_events, "delta", |out| {
                out.field(kind.index, &self.parts.len());
                out.field("delta", &piece);
                write_logprobs(kind, &std::mem::take(&mut logprobs), out);
            });
        }
    }

    /// What the upstream's own item says, such as citations, counts over what we gathered.
    pub fn finish(mut self, native: Option<&Object>, status: &str, log: &mut EventLog) -> Object {
        self.end_part(log);
        for list in ["content", "summary"] {
            let parts: Vec<_> = self
                .parts
                .iter()
                .filter(|(kind, _)| kind.list == list)
                .map(|(_, part)| part.clone())
                .collect();
            if !parts.is_empty() {
                self.item.set(list, Writer::raw_list(&parts));
            }
        }
        if self.kind == ANSWER.item {
            self.item.set("status", Raw::of(status));
        }
        let is_whole = |part: Object| {
            part.read("type") != Some(ANSWER.part) || part.get("annotations").is_some()
        };
        for (key, value) in native.iter().flat_map(|native| native.iter()) {
            let is_usable = !value.is_null()
                && value.as_str() != "[]"
                && (key != "content" || value.objects().all(is_whole));
            if key != "id" && is_usable {
                self.item.set(key, value.on_one_line());
            }
        }
        self.item
    }

    fn end_part(&mut self, log: &mut EventLog) {
        let Some((kind, text, logprobs)) = self.open.take() else { return };
        let (text, index) = (text.finish(), self.parts.len());
        log.about(&self.place, kind.text_events, "done", |out| {
            out.field(kind.index, &index);
            out.field(kind.key, &text);
            write_logprobs(kind, &logprobs, out);
        });
        let part = part(kind, &text, &logprobs);
        log.about(&self.place, kind.part_events, "done", |out| {
            out.field(kind.index, &index);
            out.field("part", &part);
        });
        self.parts.push((kind, part));
    }
}

fn part(kind: &Kind, text: &Text, logprobs: &[Raw]) -> Raw {
    Writer::raw_object(|out| {
        out.field("type", kind.part);
        out.field(kind.key, text);
        out.optional("annotations", (*kind == ANSWER).then_some(&Raw::literal("[]")));
        write_logprobs(kind, logprobs, out);
    })
}

fn write_logprobs(kind: &Kind, logprobs: &[Raw], out: &mut Writer) {
    if kind.part == ANSWER.part {
        out.key("logprobs").list(|out| logprobs.iter().for_each(|logprob| out.value(logprob)));
    }
}
