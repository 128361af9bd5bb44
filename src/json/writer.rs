//! Writes JSON around pieces that are JSON already.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::{Object, Raw, Text, utf8};

/// From this size on, sharing a piece is cheaper than copying it.
const SHARE_FROM: usize = 16 * 1024;

/// Keeps the commas right; the closures keep the brackets right.
pub struct Writer {
    rope: Rope,
    tail: Vec<u8>,
    after_value: bool,
}

impl Default for Writer {
    fn default() -> Self {
        Self { rope: Rope::default(), tail: Vec::with_capacity(512), after_value: false }
    }
}

impl Writer {
    pub fn build(write: impl FnOnce(&mut Self)) -> Self {
        let mut out = Self::default();
        write(&mut out);
        out
    }

    /// One object with the given members.
    pub fn raw_object(members: impl FnOnce(&mut Self)) -> Raw {
        Self::build(|out| out.object(members)).into_raw()
    }

    pub fn raw_list(items: &[Raw]) -> Raw {
        Self::build(|out| out.list(|out| items.iter().for_each(|item| out.value(item)))).into_raw()
    }

    pub fn object(&mut self, members: impl FnOnce(&mut Self)) {
        self.enclose(b'{', members, b'}');
    }

    pub fn list(&mut self, items: impl FnOnce(&mut Self)) {
        self.enclose(b'[', items, b']');
    }

    pub fn key(&mut self, key: &str) -> &mut Self {
        self.value(key);
        self.tail.push(b':');
        self.after_value = false;
        self
    }

    pub fn value(&mut self, value: &(impl Encode + ?Sized)) {
        value.encode(self);
    }

    pub fn field(&mut self, key: &str, value: &(impl Encode + ?Sized)) {
        self.key(key).value(value);
    }

    pub fn optional(&mut self, key: &str, value: Option<&(impl Encode + ?Sized)>) {
        if let Some(value) = value {
            self.field(key, value);
        }
    }

    pub fn members(&mut self, object: &Object) {
        object.iter().for_each(|(key, value)| self.field(key, value));
    }

    /// Items or members that another writer has joined, without their brackets.
    pub fn splice(&mut self, joined: &Bytes) {
        if !joined.is_empty() {
            self.begin_value();
            self.append(joined);
        }
    }

    /// As [`Self::splice`], for objects of which the last gets further members.
    pub fn splice_and_extend(&mut self, joined: &Bytes, members: impl FnOnce(&mut Self)) {
        self.splice(&joined.slice(..joined.len() - 1));
        members(self);
        self.tail.push(b'}');
    }

    /// Framing between whole values, such as the `data: ` of an event.
    pub fn framing(&mut self, text: &str) {
        self.tail.extend_from_slice(text.as_bytes());
        self.after_value = false;
    }

    pub fn len(&self) -> usize {
        self.rope.len + self.tail.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn into_rope(mut self) -> Rope {
        self.seal();
        self.rope
    }

    pub fn into_bytes(self) -> Bytes {
        if self.rope.pieces.is_empty() {
            return self.tail.into();
        }
        self.into_rope().pieces.make_contiguous().concat().into()
    }

    pub fn into_raw(self) -> Raw {
        Raw(utf8(self.into_bytes()))
    }

    fn enclose(&mut self, open: u8, inside: impl FnOnce(&mut Self), close: u8) {
        self.begin_value();
        self.tail.push(open);
        self.after_value = false;
        inside(self);
        self.tail.push(close);
        self.after_value = true;
    }

    fn begin_value(&mut self) {
        if std::mem::replace(&mut self.after_value, true) {
            self.tail.push(b',');
        }
    }

    fn append(&mut self, bytes: &Bytes) {
        if bytes.len() < SHARE_FROM {
            self.tail.extend_from_slice(bytes);
        } else {
            self.seal();
            self.rope.push(bytes.clone());
        }
    }

    fn seal(&mut self) {
        self.rope.push(std::mem::take(&mut self.tail).into());
    }

    fn scalar(&mut self, value: &(impl serde::Serialize + ?Sized)) {
        self.begin_value();
        serde_json::to_writer(&mut self.tail, value).expect("a scalar can be written to memory");
    }
}

/// A value that a [`Writer`] can write.
pub trait Encode {
    fn encode(&self, out: &mut Writer);
}

macro_rules! encode_scalars {
    ($($scalar:ty),*) => {$(
        impl Encode for $scalar {
            fn encode(&self, out: &mut Writer) {
                out.scalar(self);
            }
        }
    )*};
}
encode_scalars!(String, bool, u64, usize);

impl Encode for str {
    /// Nearly all of these are keys written in our source, for which the check costs nothing.
    #[inline]
    fn encode(&self, out: &mut Writer) {
        if self.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            return out.scalar(self);
        }
        out.begin_value();
        out.tail.push(b'"');
        out.tail.extend_from_slice(self.as_bytes());
        out.tail.push(b'"');
    }
}

impl Encode for Raw {
    fn encode(&self, out: &mut Writer) {
        out.splice(self.0.as_bytes());
    }
}

impl Encode for Text {
    fn encode(&self, out: &mut Writer) {
        self.raw().encode(out);
    }
}

impl Encode for Object {
    fn encode(&self, out: &mut Writer) {
        out.object(|out| out.members(self));
    }
}

/// A message body in pieces, so that a tool list or a large result is sent without a copy.
#[derive(Clone, Debug, Default)]
pub struct Rope {
    pieces: VecDeque<Bytes>,
    len: usize,
}

impl Rope {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces.iter().map(|piece| &piece[..])
    }

    fn push(&mut self, piece: Bytes) {
        if !piece.is_empty() {
            self.len += piece.len();
            self.pieces.push_back(piece);
        }
    }
}

impl From<Bytes> for Rope {
    fn from(bytes: Bytes) -> Self {
        let mut rope = Self::default();
        rope.push(bytes);
        rope
    }
}

impl Body for Rope {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let piece = self.pieces.pop_front();
        self.len -= piece.as_ref().map_or(0, Bytes::len);
        Poll::Ready(piece.map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.len as u64)
    }
}
