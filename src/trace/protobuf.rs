//! As much of the protobuf encoding as OTLP's spans need.

use super::NAME_BYTES;
use super::fields::{any_value, array_value, key_value};
use crate::wording::excerpt;

#[derive(Default)]
pub struct Message(pub(super) Vec<u8>);

/// What can be written as an `opentelemetry.proto.common.v1.AnyValue`.
pub trait Attribute {
    fn write(self, value: &mut Message);
}

impl Message {
    pub(super) fn varint(&mut self, field: u64, value: u64) {
        self.push(field << 3);
        self.push(value);
    }

    pub(super) fn fixed64(&mut self, field: u64, value: u64) {
        self.push(field << 3 | 1);
        self.0.extend(value.to_le_bytes());
    }

    pub(super) fn bytes(&mut self, field: u64, bytes: &[u8]) {
        self.push(field << 3 | 2);
        self.push(bytes.len() as u64);
        self.0.extend(bytes);
    }

    pub(super) fn message(&mut self, field: u64, write: impl FnOnce(&mut Self)) {
        self.push(field << 3 | 2);
        // The length goes in front, and is known only afterwards.
        let start = self.0.len();
        write(self);
        let length = self.0.len() - start;
        self.push(length as u64);
        self.0[start..].rotate_left(length);
    }

    pub(super) fn attribute(&mut self, field: u64, key: &str, value: impl Attribute) {
        self.message(field, |pair| {
            pair.bytes(key_value::KEY, key.as_bytes());
            pair.message(key_value::VALUE, |any| value.write(any));
        });
    }

    fn push(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }
}

impl Attribute for &str {
    fn write(self, value: &mut Message) {
        value.bytes(any_value::STRING, excerpt(self, NAME_BYTES).as_bytes());
    }
}

impl Attribute for i64 {
    fn write(self, value: &mut Message) {
        value.varint(any_value::INT, self.cast_unsigned());
    }
}

impl Attribute for f64 {
    fn write(self, value: &mut Message) {
        value.fixed64(any_value::DOUBLE, self.to_bits());
    }
}

impl<T: Attribute, const N: usize> Attribute for [T; N] {
    fn write(self, value: &mut Message) {
        value.message(any_value::ARRAY, |list| {
            self.into_iter()
                .for_each(|item| list.message(array_value::VALUES, |any| item.write(any)))
        });
    }
}
