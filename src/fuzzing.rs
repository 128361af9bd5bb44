//! What the fuzzer in `fuzz/` calls. Each entry point takes any bytes, and panics if an invariant
//! does not hold for them.

mod config;
mod replies;
mod requests;
mod tools;

use std::sync::LazyLock;

use serde::de::IgnoredAny;

pub use config::config;
pub use replies::replies;
pub use requests::requests;
pub use tools::tools;

use crate::provider::Quirks;

static PROVIDERS: LazyLock<Vec<Quirks>> =
    LazyLock::new(|| Quirks::rows().chain([Quirks::default()]).collect());

#[track_caller]
fn assert_json(written: impl AsRef<[u8]>) {
    let text = str::from_utf8(written.as_ref()).expect("what we write is UTF-8");
    if let Err(error) = serde_json::from_str::<IgnoredAny>(text) {
        panic!("{error}: {text}");
    }
}

/// Makes the choices that an input leaves open, in the same way each time.
fn dice(input: &[u8]) -> fastrand::Rng {
    fastrand::Rng::with_seed(xxhash_rust::xxh3::xxh3_64(input))
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    fn replay(target: &str, check: fn(&[u8])) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target);
        for seed in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            println!("{}", seed.display());
            check(&fs::read(seed).unwrap());
        }
    }

    #[test]
    fn the_invariants_hold_for_the_seeds_and_for_past_findings() {
        replay("replies", replies);
        replay("requests", requests);
        replay("tools", tools);
        replay("config", config);
    }
}
