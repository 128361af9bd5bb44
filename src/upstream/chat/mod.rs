//! The Chat Completions dialect, with the variations that providers send.

mod calls;
mod decode;
mod encode;

use super::dialect::Codec;

pub const CODEC: Codec = Codec {
    path: "chat/completions",
    models_path: "models",
    key_header: ("authorization", "Bearer "),
    headers: &[],
    encode: encode::request,
    decoder: |_| Box::<decode::ChatDecoder>::default(),
};
