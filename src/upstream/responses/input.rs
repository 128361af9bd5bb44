//! Writes transcript items as Responses input items.

use super::reasoning;
use crate::json::{Object, Raw, Text, Writer};
use crate::transcript::CallResult;
use crate::upstream::{Fault, dialect::Piece};

pub struct Input<'a> {
    maker: &'a str,
    /// The client's, whose results are items of another type.
    custom_calls: Vec<Raw>,
}

impl<'a> Input<'a> {
    pub fn new(maker: &'a str) -> Self {
        Self { maker, custom_calls: Vec::new() }
    }

    pub(in crate::upstream) fn write(
        &mut self,
        piece: Piece,
        out: &mut Writer,
    ) -> Result<(), Fault> {
        match piece {
            Piece::Message { raw, .. } => {
                return self.message(&raw.object().unwrap_or_default(), out);
            }
            Piece::Native(native) => self.native(native, out),
            Piece::Result(result) => our_result(result, out),
        }
        Ok(())
    }

    fn native(&mut self, items: &[Raw], out: &mut Writer) {
        let mut lost_reasoning = false;
        for item in items {
            if item.as_str().contains("\"custom_tool_call\"") {
                self.custom_calls.extend(item.object().and_then(|mut item| item.take("call_id")));
            }
            match reasoning::untagged(item) {
                Some((maker, item)) if maker == self.maker => out.value(&item),
                Some(_) => lost_reasoning = true,
                None if lost_reasoning => out.value(&reasoning::without_id(item)),
                None => out.value(item),
            }
        }
    }

    fn message(&mut self, message: &Object, out: &mut Writer) -> Result<(), Fault> {
        let role = message.read("role").unwrap_or_default();
        if role == "function" || message.get("function_call").or(message.get("audio")).is_some() {
            return Err(Fault::untranslatable(
                "messages",
                "it has no `function` messages, `function_call` or `audio`",
            ));
        }
        let content = content(message, role)?;
        if role == "tool" {
            let id = message.get("tool_call_id");
            let is_custom = id.is_some_and(|id| self.custom_calls.contains(id));
            out.object(|out| {
                out.field(
                    "type",
                    if is_custom { "custom_tool_call_output" } else { "function_call_output" },
                );
                out.optional("call_id", id);
                out.field("output", content.as_ref().unwrap_or(Text::EMPTY.raw()));
            });
            return Ok(());
        }
        if let Some(content) =
            content.filter(|content| role != "assistant" || content != Text::EMPTY.raw())
        {
            out.object(|out| {
                out.field("type", "message");
                out.field("role", role);
                out.field("content", &content);
            });
        }
        message.objects("tool_calls").for_each(|call| self.client_call(&call, out));
        Ok(())
    }

    fn client_call(&mut self, call: &Object, out: &mut Writer) {
        let custom = call.object("custom");
        self.custom_calls.extend(call.get("id").filter(|_| custom.is_some()).cloned());
        out.object(|out| {
            out.field("type", if custom.is_some() { "custom_tool_call" } else { "function_call" });
            out.optional("call_id", call.get("id"));
            let body = custom.or_else(|| call.object("function")).unwrap_or_default();
            ["name", "arguments", "input"]
                .into_iter()
                .for_each(|key| out.optional(key, body.get(key)));
        });
    }
}

fn content(message: &Object, role: &str) -> Result<Option<Raw>, Fault> {
    let Some(content) = message.get("content").or(message.get("refusal")) else { return Ok(None) };
    let Some(parts) = content.list() else { return Ok(Some(content.clone())) };
    let parts: Vec<_> =
        parts.iter().map(|part| self::part(part, role)).collect::<Result<_, _>>()?;
    Ok(Some(Writer::raw_list(&parts)))
}

fn part(raw: &Raw, role: &str) -> Result<Raw, Fault> {
    let mut part = raw.object().unwrap_or_default();
    let kind: String = part.read("type").unwrap_or_default();
    let translated = match kind.as_str() {
        "refusal" => r#""refusal""#,
        "text" if role == "assistant" => r#""output_text""#,
        "text" => r#""input_text""#,
        "image_url" => {
            let image = part.take("image_url").unwrap_or(Raw::NULL);
            let details = image.object().unwrap_or_default();
            part.set("image_url", details.get("url").unwrap_or(&image).clone());
            part.set("detail", details.get("detail").cloned().unwrap_or(Raw::literal(r#""auto""#)));
            r#""input_image""#
        }
        "file" => {
            let file = part.take("file").and_then(|file| file.object()).unwrap_or_default();
            file.iter().for_each(|(key, value)| part.set(key, value.clone()));
            r#""input_file""#
        }
        _ => {
            return Err(Fault::untranslatable(
                "messages",
                format!("it has no content part of the type `{kind}`"),
            ));
        }
    };
    part.set("type", Raw::literal(translated));
    Ok(part.into_raw())
}

fn our_result(result: &CallResult, out: &mut Writer) {
    out.object(|out| {
        out.field("type", "function_call_output");
        out.field("call_id", &result.call_id);
        if result.images.is_empty() {
            return out.field("output", &result.text);
        }
        out.key("output").list(|out| {
            let images = result.images.iter().map(|image| ("input_image", "image_url", &image.url));
            for (kind, key, value) in
                [("input_text", "text", &result.text)].into_iter().chain(images)
            {
                out.object(|out| {
                    out.field("type", kind);
                    out.field(key, value);
                });
            }
        });
    });
}
