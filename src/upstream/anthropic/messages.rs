//! Turns transcript items into a system prompt, and turns that alternate.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::json::{Object, Raw, Text, Writer};
use crate::provider::{CallIdForm, Dialect};
use crate::transcript::{CallResult, Image};
use crate::upstream::dialect::Piece;
use crate::upstream::{Fault, Round};

#[derive(Default)]
pub struct Conversation<'a> {
    system: Vec<Block<'a>>,
    turns: Vec<(Side, Vec<Block<'a>>)>,
    /// Whether the client has placed its own.
    pub has_cache_marks: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    User,
    Assistant,
}

enum Block<'a> {
    Text(Text),
    Native(&'a Raw),
    Result(&'a CallResult),
    Other(Object),
}

impl<'a> Conversation<'a> {
    pub fn read(round: &'a Round) -> Result<Self, Fault> {
        let mut all = Self::default();
        for piece in round.pieces(Dialect::Anthropic) {
            match piece? {
                Piece::Message { raw, .. } => all.add_message(&raw.object().unwrap_or_default())?,
                Piece::Native(blocks) => all.add(Side::Assistant, blocks.iter().map(Block::Native)),
                Piece::Result(result) => all.add(Side::User, [Block::Result(result)]),
            }
        }
        Ok(all)
    }

    pub fn has_history(&self) -> bool {
        self.turns.len() > 1
    }

    /// The end is marked for the next round to read. So is the end of the round before, because
    /// the search for a cached prefix looks back only twenty blocks.
    pub fn write(&self, marks_cache: bool, out: &mut Writer) {
        if !self.system.is_empty() {
            write_blocks(&self.system, marks_cache, out.key("system"));
        }
        out.key("messages").list(|out| {
            for (at, (side, blocks)) in self.turns.iter().enumerate() {
                let is_marked = marks_cache && *side == Side::User && at + 3 >= self.turns.len();
                out.object(|out| {
                    out.field("role", if *side == Side::User { "user" } else { "assistant" });
                    write_blocks(blocks, is_marked, out.key("content"));
                });
            }
        });
    }

    fn add(&mut self, side: Side, blocks: impl IntoIterator<Item = Block<'a>>) {
        let mut blocks = blocks.into_iter().peekable();
        match self.turns.last_mut() {
            Some((last, turn)) if *last == side => turn.extend(blocks),
            _ if blocks.peek().is_some() => self.turns.push((side, blocks.collect())),
            _ => {}
        }
    }

    fn add_message(&mut self, message: &Object) -> Result<(), Fault> {
        let role = message.read("role").unwrap_or_default();
        if role == "function" || message.get("function_call").or(message.get("audio")).is_some() {
            return Err(Fault::untranslatable(
                "messages",
                "it has no `function` messages, `function_call` or `audio`",
            ));
        }
        let mut blocks = self.content(message)?;
        match role {
            "system" | "developer" => self.system.extend(blocks),
            "assistant" => {
                blocks.extend(message.objects("tool_calls").map(|call| tool_use(&call)));
                self.add(Side::Assistant, blocks);
            }
            "tool" => {
                let content = Writer::build(|out| write_blocks(&blocks, false, out)).into_raw();
                let id = call_id(message.read("tool_call_id").unwrap_or_default());
                let mut result =
                    Object::of([("type", Raw::of("tool_result")), ("tool_use_id", id)]);
                if !blocks.is_empty() {
                    result.push("content", content);
                }
                self.add(Side::User, [Block::Other(result)]);
            }
            _ => self.add(Side::User, blocks),
        }
        Ok(())
    }

    fn content(&mut self, message: &Object) -> Result<Vec<Block<'a>>, Fault> {
        if let Some(text) = message.text("content").or(message.text("refusal")) {
            return Ok((!text.is_blank()).then_some(Block::Text(text)).into_iter().collect());
        }
        let mut blocks = Vec::new();
        for mut part in message.objects("content") {
            let mark = part.take("cache_control");
            let Some(mut block) = block(part)? else { continue };
            self.has_cache_marks |= mark.is_some();
            mark.into_iter().for_each(|mark| block.push("cache_control", mark));
            blocks.push(Block::Other(block));
        }
        Ok(blocks)
    }
}

fn block(part: Object) -> Result<Option<Object>, Fault> {
    let refuse = |what: &str| Fault::untranslatable("messages", format!("it has no {what}"));
    let typed = |kind: &str, key, value| Some(Object::of([("type", Raw::of(kind)), (key, value)]));
    Ok(match part.read("type").unwrap_or_default() {
        kind @ ("text" | "refusal") => {
            let text = part.text(kind).filter(|text| !text.is_blank());
            text.and_then(|text| typed("text", "text", text.raw().clone()))
        }
        "image_url" => {
            let url = part
                .object("image_url")
                .and_then(|image| image.text("url"))
                .or(part.text("image_url"));
            typed("image", "source", source(&url.ok_or_else(|| refuse("image without a URL"))?))
        }
        "file" => {
            let data = part.object("file").and_then(|file| file.text("file_data"));
            typed(
                "document",
                "source",
                document(&data.ok_or_else(|| refuse("access to files by `file_id`"))?),
            )
        }
        "image" | "document" | "thinking" | "redacted_thinking" => Some(part),
        kind => return Err(refuse(&format!("content part of the type `{kind}`"))),
    })
}

fn source(url: &Text) -> Raw {
    Writer::raw_object(|out| match url.between("data:", ";base64,") {
        Some((media_type, data)) => {
            out.field("type", "base64");
            out.field("media_type", &media_type);
            out.field("data", &data);
        }
        None => {
            out.field("type", "url");
            out.field("url", url);
        }
    })
}

/// It takes a PDF in base64 and any text as plain text. OpenAI also takes bare base64, for a PDF.
fn document(data: &Text) -> Raw {
    let typed = |kind, media_type, data: Raw| {
        Object::of([
            ("type", Raw::of::<str>(kind)),
            ("media_type", Raw::of::<str>(media_type)),
            ("data", data),
        ])
        .into_raw()
    };
    let text = data
        .between("data:text/", ";base64,")
        .and_then(|(_, text)| BASE64_STANDARD.decode(text.decode()).ok());
    match text {
        Some(text) => typed("text", "text/plain", Raw::of(&String::from_utf8_lossy(&text))),
        None if data.escaped().contains(':') => source(data),
        None => typed("base64", "application/pdf", data.raw().clone()),
    }
}

fn tool_use(call: &Object) -> Block<'static> {
    let function = call.object("function").unwrap_or_default();
    let input = function.get("arguments").and_then(|arguments| match arguments.text() {
        Some(text) => Raw::checked(&text.decode().into()).ok(),
        None => Some(arguments.clone()),
    });
    Block::Other(Object::of([
        ("type", Raw::of("tool_use")),
        ("id", call_id(call.read("id").unwrap_or_default())),
        ("name", function.get("name").cloned().unwrap_or(Raw::NULL)),
        ("input", input.filter(Raw::is_object).unwrap_or(Raw::EMPTY_OBJECT)),
    ]))
}

pub fn call_id(id: String) -> Raw {
    Raw::of(&CallIdForm::Plain.substitute(&id).unwrap_or(id))
}

pub fn write_cache_mark(out: &mut Writer) {
    out.field("cache_control", &Raw::literal(r#"{"type":"ephemeral"}"#));
}

fn write_blocks(blocks: &[Block], marks_last: bool, out: &mut Writer) {
    out.list(|out| {
        for (at, block) in blocks.iter().enumerate() {
            if let Block::Native(raw) = block {
                out.value(*raw);
                continue;
            }
            out.object(|out| {
                write_members(block, out);
                if marks_last && at + 1 == blocks.len() {
                    write_cache_mark(out);
                }
            });
        }
    });
}

fn write_members(block: &Block, out: &mut Writer) {
    match block {
        Block::Native(_) => {}
        Block::Other(members) => out.members(members),
        Block::Text(text) => {
            out.field("type", "text");
            out.field("text", text);
        }
        Block::Result(result) => {
            out.field("type", "tool_result");
            out.field("tool_use_id", &call_id(result.call_id.clone()));
            out.optional("is_error", result.is_error.then_some(&true));
            let image = |Image { url, .. }: &Image| {
                Block::Other(Object::of([("type", Raw::of("image")), ("source", source(url))]))
            };
            match &result.images[..] {
                [] => out.field("content", &result.text),
                images => {
                    let text = [Block::Text(result.text.clone())];
                    let blocks: Vec<_> = text.into_iter().chain(images.iter().map(image)).collect();
                    write_blocks(&blocks, false, out.key("content"));
                }
            }
        }
    }
}
