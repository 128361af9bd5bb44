//! Estimates the tokens in a request without the model's tokenizer, on the high side.
//!
//! Bytes alone would be off by four times: English has over four to a token, and digits one.

use memchr::memmem;

/// In sixteenths of a token.
const ONE: usize = 16;
const IMAGE_TOKENS: usize = 1000;
/// What a chat template says around the messages and the tools.
pub const TEMPLATE_TOKENS: usize = 80;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Lower,
    Upper,
    Digit,
    Space,
    Mark,
}

pub fn estimate(mut json: &[u8]) -> usize {
    let mut parts = 0;
    while let Some((before, after)) = around_file(json) {
        parts += weigh(before) + IMAGE_TOKENS * ONE;
        json = after;
    }
    (parts + weigh(json)) / ONE
}

/// An attached file is a string that begins `data:`, or the `data` of a `base64` source. A tool's
/// text may quote either, but only with its quotes escaped.
fn around_file(json: &[u8]) -> Option<(&[u8], &[u8])> {
    const MEMBER: &[u8] = br#""data":""#;
    const NEARBY: usize = 100;

    let has = |part: &[u8], mark: &[u8]| memmem::find(part, mark).is_some();
    let start = memmem::find_iter(json, b"\"data").find_map(|at| {
        let (before, rest) = json.split_at(at);
        if rest.starts_with(MEMBER) {
            let is_source = has(&before[at.saturating_sub(NEARBY)..], br#""base64""#);
            return is_source.then_some(at + MEMBER.len() - 1);
        }
        let is_a_value = at == 0 || before.trim_ascii_end().ends_with(b"\":");
        let is_encoded = has(&rest[..rest.len().min(NEARBY)], b";base64,");
        (is_a_value && rest.starts_with(b"\"data:") && is_encoded).then_some(at)
    })?;
    let length = memchr::memchr(b'"', &json[start + 1..])?;
    Some((&json[..start], &json[start + 1 + length..]))
}

fn weigh(json: &[u8]) -> usize {
    let (mut parts, mut last, mut letters, mut bytes) = (0, Kind::Space, 0, json.iter());
    while let Some(&byte) = bytes.next() {
        let (kind, cost) = match (byte, last) {
            // No word is that long, so it is a name, a hash or a language that the model knows less.
            (b'a'..=b'z', Kind::Lower | Kind::Upper) => {
                (Kind::Lower, if letters < 8 { 2 } else { 7 })
            }
            (b'A'..=b'Z', Kind::Upper) => (Kind::Upper, 10),
            (b'a'..=b'z', _) => (Kind::Lower, ONE),
            (b'A'..=b'Z', Kind::Lower) => (Kind::Upper, ONE + 6),
            (b'A'..=b'Z', _) => (Kind::Upper, ONE),
            (b'0'..=b'9', Kind::Space) => (Kind::Digit, 2 * ONE),
            (b'0'..=b'9', _) => (Kind::Digit, ONE),
            (b' ', Kind::Space) => (Kind::Space, 3),
            (b' ', _) => (Kind::Space, 0),
            (b'\\', _) => match bytes.next() {
                Some(b'u') => (Kind::Mark, if bytes.nth(3).is_some() { 2 * ONE } else { 0 }),
                Some(b'n' | b't' | b'r') => (Kind::Space, ONE),
                _ => (Kind::Mark, if last == Kind::Mark { 7 } else { ONE }),
            },
            (0x80..=0xbf, _) => (Kind::Mark, ONE),
            (0xc0.., _) => (Kind::Mark, 0),
            (_, Kind::Mark) => (Kind::Mark, 7),
            _ => (Kind::Mark, ONE),
        };
        letters = if kind == Kind::Lower { letters + 1 } else { 0 };
        (parts, last) = (parts + cost, kind);
    }
    parts
}
