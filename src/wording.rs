//! Small helpers for text that people and models read.

use std::{error::Error, fmt::Write};

/// The candidates that `typed` may have meant, likeliest first.
pub fn near<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let candidates: Vec<_> = candidates.into_iter().collect();
    let found = most_alike(typed, &candidates);
    // As in `server.tool`, the start may be spelled quite otherwise than we do.
    match typed.rsplit_once(['.', '/', ':']) {
        Some((_, end)) if found.is_empty() => most_alike(end, &candidates),
        _ => found,
    }
}

fn most_alike<'a>(typed: &str, candidates: &[&'a str]) -> Vec<&'a str> {
    let typed = excerpt(typed, 128).to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let contained = candidate.contains(&typed) || typed.contains(&candidate);
        let spelling = strsim::normalized_damerau_levenshtein(&typed, &candidate);
        if contained && typed.len() > 2 { 0.6 + 0.4 * spelling } else { spelling }
    };
    let mut scored: Vec<_> = candidates.iter().map(|&name| (likeness(name), name)).collect();
    scored.retain(|(score, _)| *score >= 0.5);
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(5).map(|(_, name)| name).collect()
}

/// "; did you mean `x`?", or nothing when no candidate is near.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let best = near(typed, candidates).first().map(|name| format!("; did you mean `{name}`?"));
    best.unwrap_or_default()
}

/// At most `bytes` of the start of `text`, cut between characters.
pub fn excerpt(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// An error and its causes, on one line.
pub fn with_causes(error: &dyn Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let _ = write!(line, ": {cause}");
    }
    line
}

/// `text` with every character that could steer a terminal or hide other text spelled out.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let hides = matches!(character,
            '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}'
            | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
        if character.is_control() || hides {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// "1 tool", "2 tools".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_suggested_by_its_spelling_or_else_by_its_last_part() {
        let names = ["mcp__s__echo", "mcp__s__write"];

        assert_eq!(near("mcp__s__wirte", names)[0], "mcp__s__write");
        assert_eq!(near("s.echo", names), ["mcp__s__echo"]);
        assert!(near("s.", names).is_empty() && near("s.weather", names).is_empty());
    }
}
