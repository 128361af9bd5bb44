//! The Responses dialect, which OpenAI's current models need to reason and use tools at once.

mod decode;
mod encode;
mod input;
pub mod reasoning;

use super::dialect::Codec;

pub const CODEC: Codec = Codec {
    path: "responses",
    models_path: "models",
    key_header: ("authorization", "Bearer "),
    headers: &[],
    encode: encode::request,
    decoder: |is_native| Box::new(decode::ResponsesDecoder::new(is_native)),
};
