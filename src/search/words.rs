//! Turns text in any script into the terms that are indexed and looked up.

use std::{borrow::Cow, sync::LazyLock};

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// What is longer is a hash or an encoded file.
const LONGEST_WORD: usize = 64;

/// Sorted.
const FILLERS: [&str; 49] = [
    "a", "about", "an", "and", "any", "are", "as", "at", "be", "by", "can", "do", "does", "for",
    "from", "has", "have", "how", "i", "if", "in", "into", "is", "it", "its", "me", "my", "of",
    "on", "or", "please", "should", "some", "that", "the", "their", "them", "then", "these",
    "this", "to", "was", "we", "what", "which", "will", "with", "you", "your",
];

/// Words among which the authors of tools choose at will.
const INTERCHANGEABLE: [&str; 14] = [
    "get fetch retrieve read open load obtain",
    "search find lookup query",
    "create make generate new",
    "write save store",
    "add insert append",
    "delete remove erase",
    "update edit modify change",
    "run execute",
    "stop kill terminate cancel",
    "image picture photo",
    "folder directory",
    "information info details",
    "repository repo",
    "website webpage site",
];

/// Calls `take` with each term of `text`.
pub fn terms(text: &str, mut take: impl FnMut(String)) {
    words(&folded(text)).for_each(|word| terms_of_word(word, &mut take));
}

/// `text` without accents, and with one spelling for wide letters and ligatures.
pub fn folded(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    // Other marks are vowels or consonants in their scripts.
    text.nfkd().filter(|mark| !('\u{300}'..='\u{36f}').contains(mark)).nfc().collect()
}

/// Runs of letters and digits, which also end where a script without spaces starts or ends.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_letter = |c: char| c.is_alphanumeric() || !c.is_ascii() && is_combining_mark(c);
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c| !is_letter(c));
        let kind = is_unspaced(rest.chars().next()?);
        let end = rest.find(|c| !is_letter(c) || is_unspaced(c) != kind).unwrap_or(rest.len());
        let word;
        (word, rest) = rest.split_at(end);
        Some(word)
    })
}

pub fn terms_of_word(word: &str, take: &mut impl FnMut(String)) {
    if word.starts_with(is_unspaced) {
        let letters: Vec<_> = word.chars().collect();
        letters.windows(2).for_each(|pair| take(pair.iter().collect()));
        // One Chinese character can be a word.
        let alone = letters.iter().filter(|&&c| letters.len() == 1 || is_ideograph(c));
        alone.for_each(|letter| take(letter.to_string()));
    } else if word.len() <= LONGEST_WORD {
        // `GitHub` has to be found by `github` as well as `getUser` by `user`.
        let parts = parts(word);
        let whole = (parts.len() > 1).then_some(word);
        let all = parts.into_iter().chain(whole).map(str::to_lowercase);
        all.filter(|part| FILLERS.binary_search(&part.as_str()).is_err())
            .for_each(|part| take(stem(&part)));
    }
}

/// `getHTTPStatus` as `get`, `HTTP` and `Status`; but `URLs` whole.
pub fn parts(word: &str) -> Vec<&str> {
    let letters: Vec<_> = word.char_indices().collect();
    let is_lower = |at: usize| letters.get(at).is_some_and(|(_, letter)| letter.is_lowercase());
    let starts_part = |&at: &usize| {
        letters[at].1.is_uppercase()
            && (!letters[at - 1].1.is_uppercase() || is_lower(at + 1) && is_lower(at + 2))
    };
    let ends = (1..letters.len()).filter(starts_part).map(|at| letters[at].0).chain([word.len()]);
    ends.scan(0, |start, end| Some(&word[std::mem::replace(start, end)..end])).collect()
}

/// The other terms that may stand for this one.
pub fn synonyms(term: &str) -> impl Iterator<Item = &'static str> {
    static GROUPS: LazyLock<[Vec<String>; INTERCHANGEABLE.len()]> =
        LazyLock::new(|| INTERCHANGEABLE.map(|group| group.split(' ').map(stem).collect()));
    let groups = GROUPS.iter().filter(move |group| group.iter().any(|word| word == term));
    groups.flatten().map(String::as_str).filter(move |word| *word != term)
}

fn stem(word: &str) -> String {
    let is_cyrillic = word.starts_with(|first| ('\u{400}'..='\u{4ff}').contains(&first));
    let language = if is_cyrillic { Algorithm::Russian } else { Algorithm::English };
    Stemmer::create(language).stem(word).into_owned()
}

fn is_ideograph(letter: char) -> bool {
    matches!(letter, '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}')
}

/// Thai, Lao, Burmese, Khmer, kana, and Korean, which joins its particles to words.
fn is_unspaced(letter: char) -> bool {
    is_ideograph(letter)
        || matches!(letter, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}'
            | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(text: &str) -> String {
        let mut all = Vec::new();
        terms(text, |term| all.push(term));
        all.join(" ")
    }

    #[test]
    fn names_are_split_and_words_of_any_script_reduced() {
        assert!(FILLERS.is_sorted());
        assert_eq!(spelled("readHTTPLog"), "read http log readhttplog");
        assert_eq!(spelled("list_the-URLs"), "list url");
        assert_eq!(spelled("Café ＰＤＦ"), spelled("cafes pdf"));
        assert_eq!(spelled("файлы"), spelled("Файлов"));
        assert_eq!(spelled("查天气api"), "查天 天气 查 天 气 api");
        assert_eq!(spelled("データ 파일을"), "デー ータ 파일 일을");
        assert_eq!(spelled("हिन्दी"), "हिन्दी");
    }
}
