//! Holds things between two requests of a client that may never come back.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use indexmap::IndexMap;
use tokio_util::task::AbortOnDropHandle;

use crate::sync::lock;

const MOST: usize = 256;
const LIFETIME: Duration = Duration::from_secs(600);

type Held<T> = IndexMap<String, (T, AbortOnDropHandle<()>)>;

pub struct Table<T>(Arc<Mutex<Held<T>>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Send + 'static> Table<T> {
    /// When it is full, the oldest goes.
    pub fn put(&self, key: String, value: T) {
        let (table, expiring) = (self.0.clone(), key.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            lock(&table).shift_remove(&expiring);
        });
        let mut held = lock(&self.0);
        if held.len() >= MOST {
            held.shift_remove_index(0);
        }
        held.insert(key, (value, AbortOnDropHandle::new(expiry)));
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }

    pub fn take(&self, key: &str) -> Option<T> {
        lock(&self.0).shift_remove(key).map(|(value, _)| value)
    }
}
