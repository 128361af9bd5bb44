//! A small cache, for what is worked out once per catalog but depends on the request.

use std::{hash::Hash, sync::Mutex};

use indexmap::IndexMap;

use crate::sync::lock;

/// The values for the last few keys.
pub struct Recent<K, V>(Mutex<IndexMap<K, V>>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Recent<K, V> {
    const MOST: usize = 32;

    pub fn get_or_make(&self, key: &K, make: impl FnOnce() -> V) -> V {
        let mut held = lock(&self.0);
        if let Some(value) = held.get(key) {
            return value.clone();
        }
        if held.len() == Self::MOST {
            held.shift_remove_index(0);
        }
        held.entry(key.clone()).or_insert(make()).clone()
    }
}
