//! The Responses dialect, which OpenAI's current models need to reason and use tools at once.

mod decode;
mod encode;
mod input;

use super::{Fault, dialect::Codec};

pub const CODEC: Codec = Codec {
    path: "responses",
    encode: encode::request,
    decoder: || Box::<decode::ResponsesDecoder>::default(),
};

fn untranslatable(param: &str, why: impl Into<String>) -> Fault {
    Fault::Untranslatable { param: param.into(), why: why.into() }
}
