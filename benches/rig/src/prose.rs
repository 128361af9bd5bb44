//! Text that differs every time and compresses about as well as English does, so that neither a
//! cache nor a compressor makes it cheap. It comes escaped, to go between a JSON string's quotes.

use std::sync::LazyLock;

const VOCABULARY: usize = 20_000;
const ONSETS: [&str; 16] =
    ["", "t", "s", "r", "n", "l", "d", "m", "c", "p", "b", "f", "w", "th", "st", "pr"];
const RIMES: [&str; 12] = ["e", "a", "i", "o", "u", "er", "in", "on", "at", "es", "ing", "ou"];

/// Shortest first, because common words are short.
static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| (1..=VOCABULARY).map(word).collect());

/// The rank, written with syllables for digits.
fn word(mut rank: usize) -> String {
    let mut word = String::new();
    while rank > 0 {
        word += ONSETS[rank % ONSETS.len()];
        rank /= ONSETS.len();
        word += RIMES[rank % RIMES.len()];
        rank /= RIMES.len();
    }
    word
}

/// At least `bytes` of text, between two marks that name the seed.
pub fn write(seed: u64, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut text = format!("from{seed} ");
    while text.len() < bytes {
        // Zipf's law: a word's frequency falls with its rank.
        text += &WORDS[(VOCABULARY as f32).powf(random.f32()) as usize - 1];
        match random.u8(..100) {
            0..3 => text += ".\\n",
            3..9 => text += ", ",
            9 => text += " \\\"café\\\" ",
            10 => text += &format!(" {} ", random.u32(..100_000)),
            _ => text += " ",
        }
    }
    text + &format!("to{seed}")
}

/// Whether `json` holds such a text from mark to mark, however a gateway wrapped and escaped it.
pub fn is_in(json: &str, seed: u64, bytes: usize) -> bool {
    let marks = json.find(&format!("from{seed} ")).zip(json.rfind(&format!("to{seed}")));
    marks.is_some_and(|(from, to)| to >= from + bytes)
}

/// `template` with a new number for each `{{seed}}`, and N bytes of new text for each `{{N}}`.
pub fn fill(template: &str) -> String {
    let mut pieces = template.split("{{");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for (hole, rest) in pieces.filter_map(|piece| piece.split_once("}}")) {
        let seed = u64::from(fastrand::u32(..));
        filled += &hole.parse().map_or_else(|_| seed.to_string(), |bytes| write(seed, bytes));
        filled += rest;
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::{fill, is_in, write};

    #[test]
    fn a_text_counts_only_whole_and_under_its_own_seed() {
        let text = write(7, 2000);
        assert!(is_in(&text, 7, 2000));
        assert!(!is_in(&text, 8, 2000));
        assert!(!is_in(&text.replace(", ", ""), 7, 2000));
    }

    #[test]
    fn a_template_becomes_new_json_each_time() {
        let template = r#"[{"a": "{{500}}"}, {{seed}}]"#;
        let [first, second]: [(serde_json::Value, u64); 2] =
            [(); 2].map(|()| serde_json::from_str(&fill(template)).unwrap());
        assert!(first.0 != second.0 && first.1 != second.1);
    }
}
