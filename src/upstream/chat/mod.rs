//! The Chat Completions dialect, with the variations that providers send.

mod calls;
mod decode;
mod encode;

use super::dialect::Codec;

pub const CODEC: Codec = Codec {
    path: "chat/completions",
    encode: encode::request,
    decoder: || Box::<decode::ChatDecoder>::default(),
};
