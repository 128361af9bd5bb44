//! Most events of a stream differ from the one before in their text alone. Comparing the bytes
//! around it is several times cheaper than reading three levels of JSON again.

use bytes::Bytes;
use bytestring::ByteString;

use crate::json::{Raw, Text};

pub struct Mould {
    before: Bytes,
    after: Bytes,
}

impl Mould {
    /// `None` unless `text` is a part of `event`'s own memory.
    pub fn around(text: &Text, event: &Bytes) -> Option<Self> {
        let quoted = text.raw().as_str();
        let start = quoted.as_ptr().addr().checked_sub(event.as_ptr().addr())?;
        let end = Some(start + quoted.len()).filter(|&end| end <= event.len())?;
        Some(Self { before: event.slice(..start), after: event.slice(end..) })
    }

    /// The text of an event that is the same in all else.
    pub fn text_of(&self, event: &Bytes) -> Option<Text> {
        let middle = event.strip_prefix(&self.before[..])?.strip_suffix(&self.after[..])?;
        Raw::checked(&ByteString::try_from(event.slice_ref(middle)).ok()?).ok()?.text()
    }
}
