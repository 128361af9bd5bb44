//! A JSON object opened one level deep.

use std::{borrow::Cow, fmt};

use bytestring::ByteString;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Raw, Text, Writer};

/// Members in their written order, with values left as they came.
///
/// Look-ups read `null` as absent: providers and clients use the two interchangeably.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Raw")]
pub struct Object(Vec<(ByteString, Raw)>);

impl Object {
    pub fn of<'a>(members: impl IntoIterator<Item = (&'a str, Raw)>) -> Self {
        Self(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    pub fn into_raw(self) -> Raw {
        Writer::raw_object(|out| out.members(&self))
    }

    /// `None` if a key holds half of a surrogate pair.
    pub(super) fn open(raw: &Raw) -> Option<Self> {
        let (mut parts, mut members) = (super::split::parts(raw.as_str()), Vec::with_capacity(8));
        while let Some((quoted, value)) = parts.next().zip(parts.next()) {
            let key = match quoted.bytes().any(|byte| byte == b'\\') {
                true => serde_json::from_str::<String>(quoted).ok()?.into(),
                false => raw.0.slice_ref(&quoted[1..quoted.len() - 1]),
            };
            members.push((key, Raw(raw.0.slice_ref(value))));
        }
        Some(Self(members))
    }

    pub fn parse(source: &ByteString) -> serde_json::Result<Self> {
        Ok(Members { source, list_key: None }.read()?.0)
    }

    /// Also splits the list under `key`, in the same pass: it is most of a long request. If what
    /// is there is no list, it stays among the members.
    pub fn parse_with_list(source: &ByteString, key: &str) -> serde_json::Result<(Self, Vec<Raw>)> {
        Members { source, list_key: Some(key) }.read()
    }

    pub fn get(&self, key: &str) -> Option<&Raw> {
        let (_, value) = self.0.iter().rfind(|(name, _)| name == key)?;
        (!value.is_null()).then_some(value)
    }

    pub fn take(&mut self, key: &str) -> Option<Raw> {
        let value = self.get(key).cloned();
        self.0.retain(|(name, _)| name != key);
        value
    }

    pub fn push(&mut self, key: impl Into<ByteString>, value: Raw) {
        self.0.push((key.into(), value));
    }

    /// Replaces the member in its place, or adds it at the end.
    pub fn set(&mut self, key: &str, value: Raw) {
        match self.0.iter_mut().rfind(|(name, _)| name == key) {
            Some((_, old)) => *old = value,
            None => self.push(key, value),
        }
    }

    /// The member as a `T`, if it is one.
    pub fn read<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    pub fn text(&self, key: &str) -> Option<Text> {
        self.get(key)?.text()
    }

    pub fn object(&self, key: &str) -> Option<Self> {
        self.get(key)?.object()
    }

    pub fn objects(&self, key: &str) -> impl Iterator<Item = Self> + use<> {
        self.get(key).map(Raw::objects).into_iter().flatten()
    }

    /// Removes the member if it is a list, and gives its items.
    pub fn take_list(&mut self, key: &str) -> Vec<Raw> {
        self.get(key).and_then(Raw::list).inspect(|_| _ = self.take(key)).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Raw)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl TryFrom<Raw> for Object {
    type Error = &'static str;

    fn try_from(raw: Raw) -> Result<Self, Self::Error> {
        raw.object().ok_or("expected an object")
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

struct Members<'a> {
    source: &'a ByteString,
    list_key: Option<&'a str>,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl Members<'_> {
    /// Looks ahead from `key`, which is a part of the source unless it was written with escapes.
    fn opens_list(&self, key: &str) -> bool {
        let end = (key.as_ptr().addr() + key.len()).checked_sub(self.source.as_ptr().addr());
        let rest = end.and_then(|end| self.source.get(end + 1..));
        rest.is_none_or(|rest| {
            rest.trim_start_matches([':', ' ', '\n', '\r', '\t']).starts_with('[')
        })
    }

    fn read(self) -> serde_json::Result<(Object, Vec<Raw>)> {
        let mut reader = serde_json::Deserializer::from_str(self.source);
        let members = reader.deserialize_map(self)?;
        reader.end().map(|()| members)
    }
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = (Object, Vec<Raw>);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut members, mut list) = (Vec::with_capacity(8), Vec::new());
        while let Some(Key(key)) = map.next_key()? {
            if Some(&*key) == self.list_key && self.opens_list(&key) {
                let items: Vec<&RawValue> = map.next_value().map_err(|error| {
                    serde::de::Error::custom(format_args!("in `{key}`: {error}"))
                })?;
                list = items.into_iter().map(|item| Raw::within(self.source, item)).collect();
                continue;
            }
            let key = match key {
                Cow::Borrowed(key) => self.source.slice_ref(key),
                Cow::Owned(key) => key.into(),
            };
            members.push((key, Raw::within(self.source, map.next_value()?)));
        }
        Ok((Object(members), list))
    }
}
