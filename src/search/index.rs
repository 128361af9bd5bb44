//! An inverted index, scored by BM25F.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use indexmap::IndexSet;

use super::document::{Document, FIELDS, WEIGHTS};
use super::words;

/// BM25's `k1` and `b`.
const SATURATION: f32 = 1.5;
const LENGTH_BIAS: f32 = 0.75;
/// What a term counts for that is not quite the query's: a synonym, a longer form or a correction.
const NEAR_MATCH: f32 = 0.6;
const MOST_COMPLETIONS: usize = 16;
const MOST_QUERY_TERMS: usize = 64;

pub struct Index {
    terms: BTreeMap<String, Postings>,
    documents: usize,
}

/// Each document that has the term, and how much of it, from 0 to 1.
type Postings = Vec<(u32, f32)>;

impl Index {
    pub fn build(documents: &[Document]) -> Self {
        let mut vocabulary = Vocabulary::default();
        let read: Vec<[Vec<usize>; FIELDS]> = documents
            .iter()
            .map(|document| document.fields().map(|field| vocabulary.read(&field)))
            .collect();
        let mean_lengths: [f32; FIELDS] = std::array::from_fn(|field| {
            let total: usize = read.iter().map(|fields| fields[field].len()).sum();
            (total as f32 / read.len() as f32).max(1.0)
        });
        let mut postings = vec![Postings::new(); vocabulary.terms.len()];
        for (document, fields) in (0..).zip(&read) {
            for ((terms, weight), mean) in fields.iter().zip(WEIGHTS).zip(mean_lengths) {
                let weight = weight / (1.0 - LENGTH_BIAS + LENGTH_BIAS * terms.len() as f32 / mean);
                for &term in terms {
                    match postings[term].last_mut() {
                        Some((last, frequency)) if *last == document => *frequency += weight,
                        _ => postings[term].push((document, weight)),
                    }
                }
            }
        }
        for (_, frequency) in postings.iter_mut().flatten() {
            *frequency /= *frequency + SATURATION;
        }
        let terms = vocabulary.terms.into_iter().zip(postings).collect();
        Self { terms, documents: documents.len() }
    }

    /// A score for each document, which is zero if it has nothing of the query.
    pub fn scores(&self, query: &str) -> Vec<f32> {
        let mut terms = BTreeSet::new();
        words::terms(query, |term| {
            if terms.len() < MOST_QUERY_TERMS {
                terms.insert(term);
            }
        });
        let (mut scores, mut of_term) = (vec![0.0; self.documents], vec![0f32; self.documents]);
        for term in &terms {
            let exact = self.terms.get(term).map(|postings| (postings, self.rarity(postings)));
            // A rare stand-in for a common word says no more than that word does.
            let most = exact.map_or(f32::MAX, |(_, rarity)| rarity);
            let near = self.near(term, exact.is_none());
            let near = near.map(|found| (found, NEAR_MATCH * self.rarity(found).min(most)));
            for (postings, weight) in exact.into_iter().chain(near) {
                for &(document, amount) in postings {
                    let best = &mut of_term[document as usize];
                    *best = best.max(weight * amount);
                }
            }
            for (score, best) in scores.iter_mut().zip(&mut of_term) {
                *score += std::mem::take(best);
            }
        }
        scores
    }

    fn near(&self, term: &str, is_unknown: bool) -> impl Iterator<Item = &Postings> {
        let letters = term.chars().count();
        let completions = self.longer_than(term).take(match letters {
            4.. => MOST_COMPLETIONS,
            2.. if is_unknown => MOST_COMPLETIONS,
            _ => 0,
        });
        // Few slips are in a word's first letter.
        let initial = &term[..term.ceil_char_boundary(1)];
        let corrections = (is_unknown && letters >= 5).then(|| self.longer_than(initial));
        let corrections = corrections.into_iter().flatten().filter(move |(known, _)| {
            known.chars().count().abs_diff(letters) <= 1
                && (known.chars().nth(1) == term.chars().nth(1)
                    || known.chars().last() == term.chars().last())
                && strsim::osa_distance(known, term) == 1
        });
        let synonyms = words::synonyms(term).filter_map(|synonym| self.terms.get(synonym));
        completions.chain(corrections).map(|(_, postings)| postings).chain(synonyms)
    }

    /// The terms that go on from `start`.
    fn longer_than(&self, start: &str) -> impl Iterator<Item = (&String, &Postings)> {
        let after = self.terms.range::<str, _>((Bound::Excluded(start), Bound::Unbounded));
        after.take_while(move |(term, _)| term.starts_with(start))
    }

    fn rarity(&self, postings: &Postings) -> f32 {
        let (with, all) = (postings.len() as f32, self.documents as f32);
        ((all - with + 0.5) / (with + 0.5)).ln_1p()
    }
}

/// Numbers the terms, and stems each word only once.
#[derive(Default)]
struct Vocabulary {
    terms: IndexSet<String>,
    words: HashMap<String, Vec<usize>>,
}

impl Vocabulary {
    fn read(&mut self, text: &str) -> Vec<usize> {
        let mut numbers = Vec::new();
        for word in words::words(&words::folded(text)) {
            if let Some(known) = self.words.get(word) {
                numbers.extend(known);
                continue;
            }
            let start = numbers.len();
            words::terms_of_word(word, &mut |term| numbers.push(self.terms.insert_full(term).0));
            self.words.insert(word.into(), numbers[start..].into());
        }
        numbers
    }
}
