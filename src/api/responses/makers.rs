//! Remembers which model wrote the reasoning that clients were given, since only it can read it.
//!
//! The items carry no mark of ours, so a client may also take them straight to their provider.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use xxhash_rust::xxh3::Xxh3;

use crate::json::Object;
use crate::sync::lock;

const GENERATION: usize = 4096;

/// The newer generation and the older one. What is in use moves to the newer.
static KNOWN: LazyLock<Mutex<[HashMap<u64, String>; 2]>> = LazyLock::new(Mutex::default);

pub fn note(item: &Object, maker: &str) {
    keep(digest(item), maker.into());
}

pub fn find(item: &Object) -> Option<String> {
    let digest = digest(item);
    let maker = lock(&KNOWN).iter().find_map(|generation| generation.get(&digest).cloned())?;
    keep(digest, maker.clone());
    Some(maker)
}

fn keep(digest: u64, maker: String) {
    let [newer, older] = &mut *lock(&KNOWN);
    if newer.len() >= GENERATION {
        *older = std::mem::take(newer);
    }
    newer.insert(digest, maker);
}

/// Not of its id, which some clients leave out.
fn digest(item: &Object) -> u64 {
    let plain = || item.objects("content").filter_map(|part| part.text("text")).collect();
    let texts: Vec<_> = item.text("encrypted_content").map_or_else(plain, |sealed| vec![sealed]);
    let mut digest = Xxh3::new();
    texts.iter().for_each(|text| digest.update(text.decode().as_bytes()));
    digest.digest()
}
