//! Reads a Messages reply, streamed or whole.

use std::collections::VecDeque;

use serde_json::json;

use super::messages::call_id;
use crate::json::{Object, Raw, Text, TextBuf};
use crate::transcript::{Call, CallDraft, CallIds, Delta, Turn};
use crate::upstream::Fault;
use crate::upstream::dialect::{Decoder, MOST_CALLS, Reply};

#[derive(Default)]
pub struct MessagesDecoder {
    blocks: Vec<Block>,
    named: Vec<String>,
    usage: Object,
    stop_reason: Option<String>,
    /// With the block that it went to.
    only_text: (usize, Option<Text>),
}

struct Block {
    index: Option<usize>,
    kind: Kind,
    start: Object,
    /// Its text, thinking or input.
    body: TextBuf,
    signature: TextBuf,
}

#[derive(PartialEq)]
enum Kind {
    Text,
    Thinking,
    ToolUse,
    Other,
}

impl Decoder for MessagesDecoder {
    fn read_event(&mut self, event: Object, deltas: &mut VecDeque<Delta>) -> Result<Reply, Fault> {
        match event.read("type").unwrap_or_default() {
            "content_block_delta" => {
                let (index, delta) =
                    (event.read("index"), event.object("delta").unwrap_or_default());
                let at = self.blocks.iter().rposition(|block| block.index == index);
                let at = at.ok_or_else(|| {
                    Fault::Unusable("it continues a block that never began".into())
                })?;
                self.blocks[at].extend(&delta, deltas);
                self.only_text = (at, delta.text("text"));
            }
            "content_block_start" => {
                self.begin(
                    event.read("index"),
                    event.object("content_block").unwrap_or_default(),
                    deltas,
                )?;
            }
            "message_start" => self.count(&event.object("message").unwrap_or_default()),
            "message_delta" => {
                self.count(&event);
                self.stop_reason =
                    event.object("delta").and_then(|delta| delta.read("stop_reason"));
                return Ok(if self.can_end() { Reply::Finished } else { Reply::Unfinished });
            }
            "message_stop" => return Ok(Reply::Over),
            _ => {}
        }
        Ok(Reply::Unfinished)
    }

    fn read_whole(&mut self, message: Object, deltas: &mut VecDeque<Delta>) -> Result<(), Fault> {
        let blocks = message
            .get("content")
            .ok_or_else(|| Fault::Unusable("it holds no `content`".into()))?;
        blocks.objects().try_for_each(|block| self.begin(None, block, deltas))?;
        self.count(&message);
        self.stop_reason = message.read("stop_reason");
        Ok(())
    }

    fn take_only_text(&mut self) -> Option<Text> {
        self.only_text.1.take()
    }

    fn read_only_text(&mut self, text: Text, deltas: &mut VecDeque<Delta>) {
        self.blocks[self.only_text.0].add(text, deltas);
    }

    fn take_named(&mut self) -> Option<String> {
        self.named.pop()
    }

    fn can_end(&self) -> bool {
        self.stop_reason.is_some()
    }

    fn finish(self: Box<Self>, ids: &mut CallIds) -> Turn {
        let finish_reason = match self.stop_reason.as_deref() {
            Some(
                "max_tokens"
                | "model_context_window_exceeded"
                | "pause_turn"
                | "schema_enforcement_failed",
            ) => "length",
            Some("refusal") => "content_filter",
            _ => "stop",
        };
        let (mut turn, mut text, count) =
            (Turn::new(finish_reason), TextBuf::default(), self.blocks.len());
        for (at, Block { kind, mut start, body, signature, .. }) in
            self.blocks.into_iter().enumerate()
        {
            let body = body.finish();
            match kind {
                Kind::Text => {
                    text.push(&body);
                    // It would refuse its own blank block.
                    if body.is_blank() {
                        continue;
                    }
                    start.set("text", body.repaired().raw().clone());
                }
                Kind::Thinking => {
                    start.set("thinking", body.raw().clone());
                    start.set("signature", signature.finish().raw().clone());
                }
                // Its arguments are whole, but not what the tool's schema demands.
                Kind::ToolUse
                    if self.stop_reason.as_deref() == Some("schema_enforcement_failed") =>
                {
                    continue;
                }
                Kind::ToolUse => {
                    let may_be_cut = finish_reason == "length" && at + 1 == count;
                    turn.calls.push(read_call(&mut start, body, may_be_cut, ids));
                }
                // The input of one of the provider's own tools.
                Kind::Other => Raw::checked(&body.decode().into())
                    .into_iter()
                    .for_each(|input| start.set("input", input)),
            }
            turn.native.push(start.into_raw());
        }
        Turn { text: text.finish(), usage: chat_usage(&self.usage), ..turn }
    }
}

impl MessagesDecoder {
    fn begin(
        &mut self,
        index: Option<usize>,
        start: Object,
        deltas: &mut VecDeque<Delta>,
    ) -> Result<(), Fault> {
        if self.blocks.len() == MOST_CALLS {
            return Err(Fault::Unusable(format!("it holds more than {MOST_CALLS} blocks")));
        }
        let kind = match start.read("type") {
            Some("text") => Kind::Text,
            Some("thinking") => Kind::Thinking,
            Some("tool_use") => Kind::ToolUse,
            _ => Kind::Other,
        };
        self.named.extend(start.read("name"));
        let mut block = Block {
            index,
            kind,
            start: Object::default(),
            body: TextBuf::Empty,
            signature: TextBuf::Empty,
        };
        block.extend(&start, deltas);
        self.blocks.push(Block { start, ..block });
        Ok(())
    }

    /// A stream gives the input at its start, and running totals later.
    fn count(&mut self, holder: &Object) {
        let usage = holder.object("usage").unwrap_or_default();
        usage
            .iter()
            .filter(|(_, count)| !count.is_null())
            .for_each(|(key, count)| self.usage.set(key, count.clone()));
    }
}

impl Block {
    fn extend(&mut self, piece: &Object, deltas: &mut VecDeque<Delta>) {
        piece.text("signature").iter().for_each(|signature| self.signature.push(signature));
        if let Some(text) =
            ["text", "thinking", "partial_json"].iter().find_map(|key| piece.text(key))
        {
            self.add(text, deltas);
        }
    }

    fn add(&mut self, text: Text, deltas: &mut VecDeque<Delta>) {
        self.body.push(&text);
        match self.kind {
            _ if text.is_empty() => {}
            Kind::Text => deltas.push_back(Delta::text(text)),
            Kind::Thinking => deltas.push_back(Delta::reasoning(text)),
            Kind::ToolUse | Kind::Other => {}
        }
    }
}

/// Also makes `block` fit to send back.
fn read_call(block: &mut Object, streamed: Text, may_be_cut: bool, ids: &mut CallIds) -> Call {
    let (id, name) = (block.read("id").unwrap_or_default(), block.read("name").unwrap_or_default());
    let mut draft = CallDraft { id, name, ..CallDraft::default() };
    match block.get("input") {
        _ if !streamed.is_empty() => draft.input.push(&streamed),
        // What was cut off comes as a valid object, with arguments missing.
        Some(input) if !may_be_cut => draft.input.push(&CallDraft::input_text(input)),
        _ => {}
    }
    let call = draft.finish(ids);
    block.set("id", call_id(call.id.clone()));
    block.set("input", call.arguments.clone().unwrap_or(Raw::EMPTY_OBJECT));
    call
}

/// Here the input count leaves out what was cached.
fn chat_usage(usage: &Object) -> Option<Raw> {
    let count = |key| u64::from(usage.read::<u32>(key).unwrap_or(0));
    let (read, written) = (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
    let (input, output) = (count("input_tokens") + read + written, count("output_tokens"));
    (!usage.is_empty()).then(|| {
        let mut chat = json!({
            "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output,
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        });
        let details = usage.object("output_tokens_details");
        if let Some(thought) = details.and_then(|details| details.read::<u32>("thinking_tokens")) {
            chat["completion_tokens_details"] = json!({"reasoning_tokens": thought});
        }
        Raw::of(&chat)
    })
}
