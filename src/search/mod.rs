//! Ranks tools for a query: by its words, and with an embedding model by its meaning too.
//!
//! Invariant: a search always answers. Without meaning, for whatever reason, it ranks by words.

mod document;
mod index;
mod meaning;
mod vectors;
pub(crate) mod words;

use std::sync::Arc;

use tokio::sync::OnceCell;

pub use document::Document;
pub use meaning::Meaning;

use crate::sync::unblock;
use index::Index;

/// Every tool is somewhat like every query, so only the likest count as found without a word.
const FOUND_BY_MEANING_ALONE: usize = 20;
/// Of a query. What is longer is not a search.
const QUERY_BYTES: usize = 1000;

/// A fixed list of tools, and what has been worked out about them. The first search does that.
pub struct Corpus {
    documents: Vec<Document>,
    index: OnceCell<Index>,
    embedded: meaning::Embedded,
}

impl Corpus {
    pub fn new(documents: Vec<Document>) -> Arc<Self> {
        Arc::new(Self { documents, index: OnceCell::new(), embedded: <_>::default() })
    }

    pub fn documents(&self) -> &[Document] {
        &self.documents
    }

    /// The best `limit` of the documents at the positions `among`, best first.
    pub async fn rank(
        self: &Arc<Self>,
        meaning: &Meaning,
        query: &str,
        among: &[usize],
        limit: usize,
    ) -> Vec<usize> {
        let query = crate::wording::excerpt(query.trim(), QUERY_BYTES);
        let index = self.index.get_or_init(|| {
            let corpus = self.clone();
            unblock(move || Index::build(&corpus.documents))
        });
        let (index, likeness) = tokio::join!(index, meaning.likeness(self, query, among));
        let by_words = index.scores(query);
        let mut scores: Vec<_> = among.iter().map(|&at| by_words[at]).collect();
        if let Some(likeness) = likeness {
            fuse(&mut scores, likeness);
        }
        for (score, &at) in scores.iter_mut().zip(among) {
            if self.documents[at].tool.name.eq_ignore_ascii_case(query) {
                *score = f32::MAX;
            }
        }
        best(&scores, limit).into_iter().map(|place| among[place]).collect()
    }
}

/// Words and meaning count the same, each by how far it sets a tool apart from the others.
fn fuse(scores: &mut [f32], mut likeness: Vec<f32>) {
    let ((_, word_spread), (mean, spread)) = (mean_and_spread(scores), mean_and_spread(&likeness));
    likeness.iter_mut().for_each(|likeness| *likeness = ((*likeness - mean) / spread).max(0.0));
    let likest = best(&likeness, FOUND_BY_MEANING_ALONE);
    let least = likest.last().map_or(f32::MAX, |&place| likeness[place]);
    for (score, likeness) in scores.iter_mut().zip(likeness) {
        if *score > 0.0 || likeness >= least {
            *score = *score / word_spread + likeness;
        }
    }
}

/// The spread is the standard deviation, and never so small that rounding would count.
fn mean_and_spread(scores: &[f32]) -> (f32, f32) {
    let count = scores.len() as f32;
    let mean = scores.iter().sum::<f32>() / count;
    let variance = scores.iter().map(|score| (score - mean).powi(2)).sum::<f32>() / count;
    (mean, variance.sqrt().max(1e-3))
}

/// The places of the highest scores above zero. Equal ones keep their order.
fn best(scores: &[f32], limit: usize) -> Vec<usize> {
    let order = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]).then(a.cmp(b));
    let mut places: Vec<_> = (0..scores.len()).filter(|&place| scores[place] > 0.0).collect();
    if places.len() > limit {
        places.select_nth_unstable_by(limit, order);
        places.truncate(limit);
    }
    places.sort_unstable_by(order);
    places
}
