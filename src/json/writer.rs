//! Writes JSON around pieces that are JSON already.

use bytes::Bytes;

use super::{Encode, Object, Raw, Rope, utf8};

/// From this size on, sharing a piece is cheaper than copying it.
const SHARE_FROM: usize = 16 * 1024;
const USUAL_BYTES: usize = 512;

/// Keeps the commas right; the closures keep the brackets right.
pub struct Writer {
    rope: Rope,
    tail: Vec<u8>,
    after_value: bool,
}

impl Default for Writer {
    fn default() -> Self {
        Self::with_capacity(USUAL_BYTES)
    }
}

impl Writer {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { rope: Rope::default(), tail: Vec::with_capacity(bytes), after_value: false }
    }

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
        items.to_raw()
    }

    pub fn object(&mut self, members: impl FnOnce(&mut Self)) {
        self.enclose(b'{', members, b'}');
    }

    pub fn list(&mut self, items: impl FnOnce(&mut Self)) {
        self.enclose(b'[', items, b']');
    }

    /// Inlined, so that the compiler does the check for a key that is written in our source.
    #[inline(always)]
    pub fn key(&mut self, key: &str) -> &mut Self {
        self.string(key);
        self.colon()
    }

    pub fn value(&mut self, value: &(impl Encode + ?Sized)) {
        value.encode(self);
    }

    #[inline(always)]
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
        self.rope.len() + self.tail.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn into_rope(mut self) -> Rope {
        self.seal();
        self.rope
    }

    pub fn into_bytes(self) -> Bytes {
        if self.rope.is_empty() { self.tail.into() } else { self.into_rope().into_bytes() }
    }

    pub fn into_raw(self) -> Raw {
        Raw(utf8(self.into_bytes()))
    }

    /// Without spare room, for keeping.
    pub fn into_compact_bytes(mut self) -> Bytes {
        if self.rope.is_empty() { self.take_tail() } else { self.into_bytes() }
    }

    pub fn into_compact_raw(self) -> Raw {
        Raw(utf8(self.into_compact_bytes()))
    }

    /// What has been written. It holds no memory afterwards.
    pub fn take(&mut self) -> Bytes {
        std::mem::replace(self, Self::with_capacity(0)).into_bytes()
    }

    /// After [`Self::take`], spares growing in small steps.
    pub fn reserve(&mut self) {
        self.tail.reserve(USUAL_BYTES.saturating_sub(self.tail.len()));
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
        let tail = self.take_tail();
        self.rope.push(tail);
    }

    /// A short one is copied, which leaves its room for what follows.
    fn take_tail(&mut self) -> Bytes {
        if self.tail.len() >= SHARE_FROM {
            return std::mem::take(&mut self.tail).into();
        }
        let copy = Bytes::copy_from_slice(&self.tail);
        self.tail.clear();
        copy
    }

    #[inline(never)]
    fn colon(&mut self) -> &mut Self {
        self.framing(":");
        self
    }

    #[inline(always)]
    pub(super) fn string(&mut self, text: &str) {
        match text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            true => self.serialized(text),
            false => self.plain_string(text),
        }
    }

    #[inline(never)]
    fn plain_string(&mut self, text: &str) {
        self.begin_value();
        self.tail.push(b'"');
        self.tail.extend_from_slice(text.as_bytes());
        self.tail.push(b'"');
    }

    #[inline(never)]
    pub fn serialized(&mut self, value: &(impl serde::Serialize + ?Sized)) {
        self.begin_value();
        serde_json::to_writer(&mut self.tail, value).expect("our own types have only string keys");
    }
}
