//! Finds where the values in valid JSON end. A reply is opened level by level, and checking each
//! level again would cost several times as much as this.

/// The items of a list, or the keys and values of an object in turn.
pub fn parts(json: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (json.as_bytes(), 1);
    std::iter::from_fn(move || {
        let start = at + bytes.get(at..)?.iter().position(|byte| !is_between(*byte))?;
        at = match bytes[start] {
            b'}' | b']' => return None,
            b'"' => end_of_string(bytes, start)?,
            b'{' | b'[' => end_of_nested(bytes, start)?,
            _ => {
                start
                    + bytes[start..]
                        .iter()
                        .position(|&byte| is_between(byte) || matches!(byte, b'}' | b']'))?
            }
        };
        json.get(start..at)
    })
}

fn is_between(byte: u8) -> bool {
    matches!(byte, b',' | b':' | ..=b' ')
}

/// `start` is the place of its opening quote.
#[inline(always)]
pub fn end_of_string(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at += next_quote(bytes.get(at..)?)? + 1;
        let backslashes = bytes[..at - 1].iter().rev().take_while(|&&byte| byte == b'\\');
        if bytes[at - 2] != b'\\' || backslashes.count() % 2 == 0 {
            return Some(at);
        }
    }
}

/// Most strings are keys, which end before a vector search has begun, so one word is tried first.
#[inline(always)]
fn next_quote(bytes: &[u8]) -> Option<usize> {
    const ONES: u128 = u128::MAX / 0xff;
    if let Some(&word) = bytes.first_chunk() {
        let zero_at_quotes = u128::from_le_bytes(word) ^ (ONES * u128::from(b'"'));
        let marks = zero_at_quotes.wrapping_sub(ONES) & !zero_at_quotes & (ONES << 7);
        if marks != 0 {
            return Some(marks.trailing_zeros() as usize / 8);
        }
    }
    memchr::memchr(b'"', bytes)
}

fn end_of_nested(bytes: &[u8], start: usize) -> Option<usize> {
    let (mut at, mut depth) = (start + 1, 1_usize);
    while depth > 0 {
        match bytes.get(at)? {
            b'"' => at = end_of_string(bytes, at)? - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value, json};

    use crate::json::Raw;

    fn any_text(random: &mut Rng) -> String {
        let pieces = ["\"", "\\", "}", "]", "{", ",", ":", " ", "é", "\n", "a long run of letters"];
        (0..random.usize(..5)).map(|_| pieces[random.usize(..pieces.len())]).collect()
    }

    fn any_value(random: &mut Rng, depth: usize) -> Value {
        let size = random.usize(..4);
        match random.usize(..if depth == 0 { 3 } else { 5 }) {
            0 => any_text(random).into(),
            1 => json!(-1.5e30),
            2 => json!(random.bool().then_some(true)),
            3 => (0..size).map(|_| any_value(random, depth - 1)).collect(),
            _ => (0..size).map(|_| (any_text(random), any_value(random, depth - 1))).collect(),
        }
    }

    fn opened(raw: &Raw) -> Value {
        match (raw.object(), raw.list()) {
            (Some(object), _) => object.iter().map(|(key, value)| (key, opened(value))).collect(),
            (_, Some(items)) => items.iter().map(opened).collect(),
            _ => raw.parse().unwrap(),
        }
    }

    #[test]
    fn any_value_opens_as_a_parser_reads_it() {
        let mut random = Rng::with_seed(3);
        for value in (0..2000).map(|_| any_value(&mut random, 4)) {
            for written in [value.to_string(), format!("{value:#}")] {
                assert_eq!(opened(&Raw::checked(&written.into()).unwrap()), value);
            }
        }
    }
}
