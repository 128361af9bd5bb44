//! JSON that is carried rather than rebuilt.
//!
//! Invariant: a [`Raw`] or [`Text`] always holds valid JSON, so it can be copied into other JSON
//! without another look. Both share the buffer that they were read from.

mod encode;
mod merge;
mod object;
mod rope;
mod shape;
mod split;
mod text;
mod writer;

use bytes::Bytes;
use bytestring::ByteString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

pub use encode::Encode;
pub(crate) use encode::{encode_by_serde, encode_struct};
pub use merge::{add_numbers, merge_delta};
pub use object::Object;
pub use rope::Rope;
pub use shape::{DEEPEST_JSON, Shape};
pub use text::{Text, TextBuf};
pub use writer::Writer;

/// One JSON value, as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Raw(ByteString);

impl Raw {
    pub const EMPTY_OBJECT: Self = Self::literal("{}");
    pub const NULL: Self = Self::literal("null");

    pub const fn literal(json: &'static str) -> Self {
        Self(ByteString::from_static(json))
    }

    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        Self(serde_json::to_string(value).expect("our own types have only string keys").into())
    }

    pub fn checked(source: &ByteString) -> serde_json::Result<Self> {
        serde_json::from_str(source).map(|value| Self::within(source, value))
    }

    /// Shares `value`, which was parsed from `source`.
    pub fn within(source: &ByteString, value: &RawValue) -> Self {
        Self(source.slice_ref(value.get()))
    }

    /// This object with other members in front of its own, which are not read for that.
    pub fn after(self, first: Object) -> Self {
        match self.0.trim_start().strip_prefix('{').filter(|_| !first.is_empty()) {
            Some(rest) => {
                let (first, comma) =
                    (first.into_raw(), if rest.trim_start() == "}" { "" } else { "," });
                Self([&first.0[..first.0.len() - 1], comma, rest].concat().into())
            }
            None => self,
        }
    }

    /// A copy that holds no spare room, for keeping.
    pub fn compact(&self) -> Self {
        Self(Box::<str>::from(self.as_str()).into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(&self.0)
    }

    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub fn text(&self) -> Option<Text> {
        self.0.starts_with('"').then(|| Text::from_quoted(self.clone()))
    }

    pub fn object(&self) -> Option<Object> {
        self.is_object().then(|| Object::open(self))?
    }

    pub fn list(&self) -> Option<Vec<Self>> {
        self.0.starts_with('[').then(|| self.parts().collect())
    }

    fn parts(&self) -> impl Iterator<Item = Self> {
        split::parts(&self.0).map(|part| Self(self.0.slice_ref(part)))
    }

    /// The members of a list that are objects.
    pub fn objects(&self) -> impl Iterator<Item = Object> + use<> {
        self.list().into_iter().flatten().filter_map(|item| item.object())
    }

    /// The same value on one line, as stdio and event streams need it. A line break inside a
    /// string is always escaped, so a bare one is only layout.
    pub fn on_one_line(&self) -> Self {
        match memchr::memchr2(b'\n', b'\r', self.0.as_bytes()) {
            Some(_) => Self(self.0.replace(['\n', '\r'], "").into()),
            None => self.clone(),
        }
    }
}

impl From<Raw> for Bytes {
    fn from(raw: Raw) -> Self {
        raw.0.into_bytes()
    }
}

impl Serialize for Raw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parse::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|value| Self(value.get().into()))
    }
}

/// Bytes from another program as text, with anything that is not UTF-8 replaced.
pub fn utf8(bytes: Bytes) -> ByteString {
    ByteString::try_from(bytes.clone())
        .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned().into())
}
