//! A model's call of a tool, and the answer that it gets.

use std::collections::HashSet;

use memchr::memmem;
use serde::Deserialize;

use super::Message;
use crate::json::{Object, Raw, Text, TextBuf, Writer, encode_struct};

#[derive(Clone, Debug, Deserialize)]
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

encode_struct!(Call { id, name, input, arguments, is_custom, extras });

/// The call ids that a transcript holds.
#[derive(Default)]
pub struct CallIds {
    pub known: HashSet<String>,
    /// A search of the client's bytes spares parsing them; a false match only costs a new id.
    pub messages: Vec<Message>,
}

impl CallIds {
    /// The model's own id if it is fit to use and new to the transcript, else a fresh one.
    pub fn claim(&mut self, proposed: &str) -> String {
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
        let mut id = proposed.to_owned();
        while id.is_empty() || !id.bytes().all(is_plain) || self.holds(&id) {
            // Nine letters or digits is the one form that every provider takes.
            id = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
        }
        self.known.insert(id.clone());
        id
    }

    fn holds(&self, id: &str) -> bool {
        let quoted = ["\"", id, "\""].concat();
        let finder = memmem::Finder::new(&quoted);
        self.known.contains(id)
            || self
                .messages
                .iter()
                .any(|message| finder.find(message.chat.as_str().as_bytes()).is_some())
    }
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

    pub fn finish(self, ids: &mut CallIds) -> Call {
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
        Call { id: ids.claim(&self.id), name, input, arguments, is_custom, extras }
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
        self.write_as(&self.name, input, out);
    }

    /// For the upstream, which may refuse a blank name, or one with its template's markup in it.
    pub(super) fn write_recorded(&self, out: &mut Writer) {
        let name = self.name.split(['<', '>', '|', '{', '"', '\n']).next().map(str::trim);
        let name = name.filter(|name| !name.is_empty()).unwrap_or("unnamed");
        self.write_as(name, &self.recorded_input(), out);
    }

    fn write_as(&self, name: &str, input: &Text, out: &mut Writer) {
        let (kind, input_key) = self.chat_keys();
        out.field("id", &self.id);
        out.field("type", kind);
        out.key(kind).object(|out| {
            out.field("name", name);
            out.field(input_key, input);
        });
    }

    /// Whether the model got to the end of this call before its output was cut off.
    pub fn is_complete(&self) -> bool {
        self.arguments.is_ok() && !self.input.is_empty()
    }
}

#[derive(Clone, Deserialize)]
pub struct CallResult {
    pub call_id: String,
    /// Never empty.
    pub text: Text,
    pub images: Vec<Image>,
    #[serde(default)]
    pub is_error: bool,
    /// If `text` is not all of it, the id by which the model reads the whole.
    pub kept_as: Option<String>,
    /// For cutting it again while its run lasts.
    #[serde(skip)]
    pub whole: Option<Text>,
}

#[derive(Clone, Deserialize)]
pub struct Image {
    /// A `data:` URL.
    pub url: Text,
    /// What stands for it in the text, such as `image/png, 40 KB`.
    pub label: String,
}

encode_struct!(CallResult { call_id, text, images, is_error, kept_as; whole });
encode_struct!(Image { url, label });

impl CallResult {
    pub fn new(call_id: String, text: Text) -> Self {
        Self { call_id, text, images: Vec::new(), is_error: false, kept_as: None, whole: None }
    }

    pub fn error(call: &Call, what: impl std::fmt::Display) -> Self {
        Self { is_error: true, ..Self::new(call.id.clone(), Text::new(&format!("Error: {what}"))) }
    }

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
