//! Finds a stored document by the name of something in it.

use std::collections::{HashMap, VecDeque};

use crate::store::Stamp;

const MOST_NAMES: usize = 200_000;

#[derive(Default)]
pub struct Names {
    /// `None` for a name that two documents have.
    documents: HashMap<u64, Option<Stamp>>,
    oldest_first: VecDeque<u64>,
}

impl Names {
    pub fn hash(owner: &str, name: &str) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(
            name.as_bytes(),
            xxhash_rust::xxh3::xxh3_64(owner.as_bytes()),
        )
    }

    pub fn add(&mut self, name: u64, document: Stamp) {
        let known =
            self.documents.entry(name).and_modify(|known| *known = None).or_insert(Some(document));
        self.oldest_first.extend(known.map(|_| name));
        if self.oldest_first.len() > MOST_NAMES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.documents.remove(&oldest);
        }
    }

    pub fn get(&self, name: u64) -> Option<Stamp> {
        *self.documents.get(&name)?
    }
}
