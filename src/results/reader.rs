//! `toolmux_read_result`: pages, searches and picks from one result.
//!
//! Invariant: an offset counts bytes of the text, or of what `path` picks, and every answer that
//! leaves something out gives the offset to go on from.

use std::sync::{Arc, LazyLock};

use super::path;
use crate::json::{Raw, Text};
use crate::transcript::ToolDefinition;
use crate::wording::excerpt;

pub const READ_TOOL: &str = "toolmux_read_result";

/// What the note at the end of an answer may take.
const NOTE_BYTES: usize = 200;
/// However small the budget, reading has to get somewhere.
const LEAST_PAGE_BYTES: usize = 64;
/// On each side of a match.
const CONTEXT_BYTES: usize = 150;
const MOST_MATCHES: usize = 30;

pub fn definition() -> &'static Arc<ToolDefinition> {
    static DEFINITION: LazyLock<Arc<ToolDefinition>> = LazyLock::new(|| {
        Arc::new(ToolDefinition {
            name: READ_TOOL.into(),
            description: Some(Text::new(
                "Reads a tool result that was cut: from `offset`, around the text `search`, or at \
                 a JSON `path` such as items[0].name, items[*].id or items[?(@.id==7)].",
            )),
            parameters: Raw::literal(
                r#"{"type":"object","properties":{"id":{"type":"string"},"offset":{"type":"integer"},"search":{"type":"string"},"path":{"type":"string"}},"required":["id"]}"#,
            ),
        })
    });
    &DEFINITION
}

/// `None` if all of it fits. Does not decode more than it shows.
pub fn first_page(
    text: &Text,
    bytes: usize,
    id: impl FnOnce() -> String,
) -> Option<(String, Text)> {
    /// The longest spelling of a byte.
    const ESCAPE: usize = r"\u0000".len();

    let escaped = text.escaped();
    if escaped.len() <= bytes || escaped.len() / ESCAPE <= bytes && text.decoded_len() <= bytes {
        return None;
    }
    let room = bytes.saturating_sub(NOTE_BYTES);
    // Many servers escape all that is not ASCII, which makes it up to three times as long.
    let is_escaped = excerpt(escaped, room).contains(r"\u");
    let start = text.decode_up_to(if is_escaped { 3 * room } else { room });
    let start = excerpt(&start, room);
    let size = if is_escaped { text.decoded_len() } else { escaped.len() };
    let (id, offset, size) = (id(), start.len(), size.div_ceil(1000));
    let gap = if start.is_empty() { "" } else { "\n\n" };
    let page = Text::new(&format!(
        "{start}{gap}[The result was cut: it has about {size} KB. For the rest call {READ_TOOL} \
         with id \"{id}\" and offset {offset}, or with a search or a JSON path.]"
    ));
    Some((id, page))
}

pub struct Request {
    pub id: String,
    offset: usize,
    search: Option<String>,
    path: Option<String>,
}

impl Request {
    pub fn read(arguments: &Raw) -> Result<Self, String> {
        let arguments = arguments.object().unwrap_or_default();
        // Models put numbers in quotes, leave the quotes off, and fill in what they do not mean.
        let given = |key| {
            let value = arguments.get(key)?;
            let text = value.text().map_or_else(|| value.as_str().into(), |text| text.decode());
            Some(text).filter(|text| !text.trim().is_empty())
        };
        let offset = given("offset").map_or(Ok(0), |offset| offset.trim().parse());
        Ok(Self {
            id: given("id").ok_or("`id` is missing. It is at the end of the cut result.")?,
            offset: offset.map_err(|_| "`offset` has to be a whole number, from 0.")?,
            search: given("search"),
            path: given("path"),
        })
    }

    pub fn answer(&self, whole: &str, bytes: usize) -> Result<String, String> {
        let picked = self.path.as_ref().map(|path| path::pick(whole, path)).transpose();
        let picked = picked.map_err(|why| excerpt(&why, bytes.max(NOTE_BYTES)).to_owned())?;
        let text = picked.as_deref().unwrap_or(whole);
        if self.offset > text.len() {
            return Err(format!("`offset` is past the end, which is at {}.", text.len()));
        }
        let start = text.floor_char_boundary(self.offset);
        let room = bytes.saturating_sub(NOTE_BYTES).max(LEAST_PAGE_BYTES);
        Ok(match &self.search {
            Some(wanted) => matches(text, wanted, start, room),
            None if start == 0 && text.len() <= bytes => text.into(),
            None => self.page(text, start, room),
        })
    }

    fn page(&self, text: &str, start: usize, room: usize) -> String {
        let page = excerpt(&text[start..], room);
        let (id, end, all) = (&self.id, start + page.len(), text.len());
        if end == all {
            return format!("{page}\n\n[That is the end: bytes {start} to {all}.]");
        }
        let path = if self.path.is_some() { ", the same path" } else { "" };
        format!(
            "{page}\n\n[Bytes {start} to {end} of {all}. For more call {READ_TOOL} with id \
             \"{id}\"{path} and offset {end}.]"
        )
    }
}

/// The places from `start` on that have `wanted`, in either case, each with what is around it.
fn matches(text: &str, wanted: &str, start: usize, room: usize) -> String {
    let (lower_text, wanted) = (lowered(text), lowered(wanted));
    let places = || lower_text[start..].match_indices(&wanted).map(|(at, _)| start + at);
    let context = CONTEXT_BYTES.min(room / 3);
    let (mut shown, mut passages, mut shown_to, mut next) = (String::new(), 0, start, None);
    for at in places() {
        if at + wanted.len() <= shown_to {
            continue;
        }
        let from = text.ceil_char_boundary(at.saturating_sub(context).max(shown_to.min(at)));
        let to = text.floor_char_boundary(at + wanted.len() + context);
        let passage = format!("[offset {from}] {}\n\n", excerpt(&text[from..to], room));
        if passages > 0 && (passages == MOST_MATCHES || shown.len() + passage.len() > room) {
            next = Some(at);
            break;
        }
        (shown, passages, shown_to) = (shown + &passage, passages + 1, to);
    }
    match (places().count(), next) {
        (0, _) => "[No match. The search is for this exact text, in either case.]".into(),
        (all, None) => format!("{shown}[Matches: {all}, all shown.]"),
        (all, Some(at)) => format!("{shown}[Matches: {all}. For more, search with offset {at}.]"),
    }
}

/// In lower case as far as that moves no character.
fn lowered(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let lower = |letter: char| {
        letter.to_lowercase().next().filter(|lower| lower.len_utf8() == letter.len_utf8())
    };
    text.chars().map(|letter| lower(letter).unwrap_or(letter)).collect()
}

/// Under which the rest is kept, if `text` is a first page.
pub fn id_in(text: &Text) -> Option<String> {
    let (_, note) = text.escaped().rsplit_once("[The result was cut: ")?;
    Some(note.split_once(r#"with id \""#)?.1.split_once('\\')?.0.into())
}
