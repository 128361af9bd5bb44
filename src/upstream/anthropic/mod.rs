//! Anthropic's Messages dialect.

mod decode;
mod encode;
mod messages;

use super::dialect::Codec;

pub const CODEC: Codec = Codec {
    path: "messages",
    models_path: "models?limit=1000",
    key_header: ("x-api-key", ""),
    headers: &[("anthropic-version", "2023-06-01")],
    encode: encode::request,
    decoder: |_| Box::<decode::MessagesDecoder>::default(),
};
