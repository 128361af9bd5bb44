//! What a [`Writer`] can write.
//!
//! Each type is written as serde would write it, so that serde can read it back. serde itself
//! would check every [`Raw`] again, which for a run's record costs more than the run.

use super::{Object, Raw, Text, Writer};

pub trait Encode {
    fn encode(&self, out: &mut Writer);

    fn to_raw(&self) -> Raw {
        Writer::build(|out| self.encode(out)).into_raw()
    }
}

/// Writes a struct as an object. Members after `;` are left out, and none can be forgotten.
macro_rules! encode_struct {
    ($name:ty { $($member:ident),+ $(; $($skipped:ident),+)? }) => {
        impl $crate::json::Encode for $name {
            fn encode(&self, out: &mut $crate::json::Writer) {
                let Self { $($member,)+ $($($skipped: _,)+)? } = self;
                out.object(|out| {
                    $(out.field(stringify!($member), $member);)+
                });
            }
        }
    };
}

/// For types that hold no JSON of their own.
macro_rules! encode_by_serde {
    ($($name:ty),+) => {$(
        impl $crate::json::Encode for $name {
            fn encode(&self, out: &mut $crate::json::Writer) {
                out.serialized(self);
            }
        }
    )+};
}

pub(crate) use {encode_by_serde, encode_struct};

encode_by_serde!(bool, u32, u64, u128, usize, i64);

impl Encode for str {
    #[inline(never)]
    fn encode(&self, out: &mut Writer) {
        out.string(self);
    }
}

impl Encode for String {
    fn encode(&self, out: &mut Writer) {
        self[..].encode(out);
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

impl<T: Encode> Encode for [T] {
    fn encode(&self, out: &mut Writer) {
        out.list(|out| self.iter().for_each(|item| out.value(item)));
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn encode(&self, out: &mut Writer) {
        self[..].encode(out);
    }
}

impl<T: Encode, const N: usize> Encode for [T; N] {
    fn encode(&self, out: &mut Writer) {
        self[..].encode(out);
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, out: &mut Writer) {
        match self {
            Some(value) => value.encode(out),
            None => Raw::NULL.encode(out),
        }
    }
}

impl<T: Encode, E: Encode> Encode for Result<T, E> {
    fn encode(&self, out: &mut Writer) {
        out.object(|out| match self {
            Ok(value) => out.field("Ok", value),
            Err(error) => out.field("Err", error),
        });
    }
}

impl<A: Encode, B: Encode> Encode for (A, B) {
    fn encode(&self, out: &mut Writer) {
        out.list(|out| {
            out.value(&self.0);
            out.value(&self.1);
        });
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self, out: &mut Writer) {
        T::encode(self, out);
    }
}
