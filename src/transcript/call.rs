//! A model's call of a tool, and the answer that it gets.

use super::Transcript;
use crate::json::{Object, Raw, Text, TextBuf, Writer};

#[derive(Clone, Debug)]
pub struct Call {
    /// Unique in the transcript.
    pub id: String,
    pub name: String,
    /// As the model wrote it.
    pub input: Text,
    /// The object that `input` spells, or why it spells none.
    pub arguments: Result<Raw, String>,
    /// A custom tool takes free text, and is always the client's.
    pub is_custom: bool,
    /// Members that the upstream wants back with the call, such as a thought signature.
    pub extras: Object,
}

/// A call that is still arriving.
#[derive(Default)]
pub struct CallDraft {
    pub id: String,
    pub name: String,
    pub input: TextBuf,
    pub is_custom: bool,
    pub extras: Object,
}

impl CallDraft {
    /// Some upstreams send the arguments as an object rather than as text that spells one.
    pub fn input_text(piece: &Raw) -> Text {
        piece.text().unwrap_or_else(|| Text::new(piece.as_str()))
    }

    pub fn finish(self, transcript: &mut Transcript) -> Call {
        let input = self.input.finish().repaired();
        let arguments = match input.decode().trim() {
            "" | "null" => Ok(Raw::EMPTY_OBJECT),
            written => match Raw::checked(&written.into()) {
                Ok(object) if object.is_object() => Ok(object),
                Ok(_) => Err("they are not a JSON object".into()),
                Err(error) => Err(format!("they are not valid JSON ({error})")),
            },
        };
        let Self { name, is_custom, extras, .. } = self;
        Call { id: transcript.claim_call_id(&self.id), name, input, arguments, is_custom, extras }
    }
}

impl Call {
    /// The input to send back upstream. Strict providers refuse a whole transcript over one
    /// call whose arguments do not parse.
    pub fn recorded_input(&self) -> Text {
        match &self.arguments {
            _ if self.is_custom => self.input.clone(),
            Ok(object) if *object != Raw::EMPTY_OBJECT => self.input.clone(),
            _ => Text::new("{}"),
        }
    }

    /// What the model wrote, right or wrong: the client has its own way to deal with that.
    pub fn input_for_client(&self) -> Text {
        if self.arguments.is_ok() { self.recorded_input() } else { self.input.clone() }
    }

    /// What Chat Completions calls this kind of call, and its input.
    pub fn chat_keys(&self) -> (&'static str, &'static str) {
        if self.is_custom { ("custom", "input") } else { ("function", "arguments") }
    }

    /// The members of the call in a Chat Completions message, with this text as its input.
    pub fn write_chat_members(&self, input: &Text, out: &mut Writer) {
        let (kind, input_key) = self.chat_keys();
        out.field("id", &self.id);
        out.field("type", kind);
        out.key(kind).object(|out| {
            out.field("name", &self.name);
            out.field(input_key, input);
        });
        out.members(&self.extras);
    }

    /// Whether the model got to the end of this call before its output was cut off.
    pub fn is_complete(&self) -> bool {
        self.arguments.is_ok() && !self.input.is_empty()
    }
}

pub struct CallResult {
    pub call_id: String,
    /// Never empty.
    pub text: Text,
    pub images: Vec<Image>,
}

pub struct Image {
    /// A `data:` URL.
    pub url: Text,
    /// What stands for it in the text, such as `image/png, 40 KB`.
    pub label: String,
}

impl CallResult {
    pub(super) fn drop_images(&mut self) -> bool {
        let images = std::mem::take(&mut self.images);
        for Image { label, .. } in &images {
            let text = self
                .text
                .decode()
                .replace(&format!("[{label}, attached]"), &format!("[{label}, not shown]"));
            self.text = Text::new(&text);
        }
        !images.is_empty()
    }
}
