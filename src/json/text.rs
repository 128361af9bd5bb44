//! JSON strings that stay escaped on their way through.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Raw;
use crate::wording::excerpt;

const LONGEST_ESCAPE: usize = r"\ud83d\ude00".len();

/// A JSON string, quotes and escapes included.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "Raw")]
pub struct Text(Raw);

impl TryFrom<Raw> for Text {
    type Error = &'static str;

    fn try_from(raw: Raw) -> Result<Self, Self::Error> {
        raw.text().ok_or("expected a string")
    }
}

impl Default for Text {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Text {
    pub const EMPTY: Self = Self(Raw::literal(r#""""#));

    pub fn new(plain: &str) -> Self {
        Self(Raw::of(plain))
    }

    pub(super) fn from_quoted(raw: Raw) -> Self {
        Self(raw)
    }

    pub fn raw(&self) -> &Raw {
        &self.0
    }

    /// What stands between the quotes. It is never shorter than the text that it spells.
    pub fn escaped(&self) -> &str {
        let quoted = self.0.as_str();
        &quoted[1..quoted.len() - 1]
    }

    pub fn is_empty(&self) -> bool {
        self.escaped().is_empty()
    }

    pub fn is_blank(&self) -> bool {
        let mut rest = self.escaped().trim_start();
        while let Some(after) =
            [r"\n", r"\t", r"\r"].iter().find_map(|space| rest.strip_prefix(space))
        {
            rest = after.trim_start();
        }
        rest.is_empty()
    }

    /// What follows `start` up to `mark`, and all that follows that. Neither may need escaping.
    pub fn between(&self, start: &str, mark: &str) -> Option<(Self, Self)> {
        let (first, rest) = self.escaped().strip_prefix(start)?.split_once(mark)?;
        let quoted = |part| Self(Raw(["\"", part, "\""].concat().into()));
        Some((quoted(first), quoted(rest)))
    }

    pub fn decode(&self) -> String {
        if !self.escaped().contains('\\') {
            return self.escaped().into();
        }
        // Only as bytes does half of a surrogate pair get through.
        self.0.parse().unwrap_or_else(|_| {
            String::from_utf8_lossy(&self.0.parse::<Bytes>().unwrap_or_default()).into_owned()
        })
    }

    /// The first characters of the text, without decoding the rest.
    pub fn start(&self, characters: usize) -> String {
        let plain = excerpt(self.escaped(), characters);
        if plain.is_ascii()
            && !plain.contains('\\')
            && plain.len() == characters.min(self.escaped().len())
        {
            return plain.into();
        }
        self.decode_up_to((characters + 1) * LONGEST_ESCAPE).chars().take(characters).collect()
    }

    /// What the first `escaped_bytes` spell, short of a character that they end in the middle of.
    pub fn decode_up_to(&self, escaped_bytes: usize) -> String {
        let mut cuts = (0..LONGEST_ESCAPE)
            .map(|back| excerpt(self.escaped(), escaped_bytes.saturating_sub(back)));
        cuts.find_map(|cut| serde_json::from_str(&format!("\"{cut}\"")).ok()).unwrap_or_default()
    }

    /// In bytes of UTF-8.
    pub fn decoded_len(&self) -> usize {
        let (escaped, mut saved, mut next) = (self.escaped(), 0, 0);
        for at in memchr::memchr_iter(b'\\', escaped.as_bytes()) {
            let unit =
                |digits: &str| char::from_u32(u32::from_str_radix(digits.get(..4)?, 16).ok()?);
            let (written, spelled) = match escaped[at..].strip_prefix(r"\u").map(unit) {
                _ if at < next => continue,
                None => (2, 1),
                Some(Some(character)) => (6, character.len_utf8()),
                // A surrogate, which counts only together with its neighbour.
                Some(None) => return self.decode().len(),
            };
            (saved, next) = (saved + written - spelled, at + written);
        }
        escaped.len() - saved
    }

    /// Replaces halves of surrogate pairs, which JavaScript leaves when it cuts an emoji and
    /// which providers refuse.
    pub fn repaired(self) -> Self {
        let bytes = self.escaped().as_bytes();
        let is_half = |escape: usize| matches!(bytes[escape..], [_, b'u', b'd' | b'D', ..]);
        let suspect = memchr::memchr_iter(b'\\', bytes).any(is_half);
        if suspect && self.0.parse::<String>().is_err() { Self::new(&self.decode()) } else { self }
    }

    /// The text in one or more pieces, of at most `size` bytes before escaping.
    pub fn pieces(&self, size: usize) -> impl Iterator<Item = Self> + use<> {
        let whole = (self.escaped().len() <= size).then(|| self.clone());
        let (plain, mut at) = (if whole.is_some() { String::new() } else { self.decode() }, 0);
        whole.into_iter().chain(std::iter::from_fn(move || {
            let piece = excerpt(&plain[at..], size);
            at += piece.len();
            (!piece.is_empty()).then(|| Self::new(piece))
        }))
    }
}

/// Joins pieces of text without decoding them. A single piece is not even copied.
#[derive(Clone, Debug, Default)]
pub enum TextBuf {
    #[default]
    Empty,
    One(Text),
    /// The opening quote and the pieces so far.
    Many(String),
}

impl TextBuf {
    pub fn push(&mut self, piece: &Text) {
        match self {
            _ if piece.is_empty() => {}
            Self::Empty => *self = Self::One(piece.clone()),
            Self::One(first) => {
                *self = Self::Many(["\"", first.escaped(), piece.escaped()].concat())
            }
            Self::Many(joined) => joined.push_str(piece.escaped()),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    pub fn escaped(&self) -> &str {
        match self {
            Self::Empty => "",
            Self::One(text) => text.escaped(),
            Self::Many(joined) => &joined[1..],
        }
    }

    pub fn finish(self) -> Text {
        match self {
            Self::Empty => Text::EMPTY,
            Self::One(text) => text,
            Self::Many(joined) => Text(Raw((joined + "\"").into())),
        }
    }
}

impl<'a> FromIterator<&'a Text> for TextBuf {
    fn from_iter<I: IntoIterator<Item = &'a Text>>(pieces: I) -> Self {
        let mut joined = Self::default();
        pieces.into_iter().for_each(|piece| joined.push(piece));
        joined
    }
}
