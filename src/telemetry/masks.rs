//! Takes the start of arguments and results, without the servers' secrets.

use std::collections::HashMap;

use crate::config::{Config, Secrets};
use crate::json::Text;
use crate::wording::excerpt;

const ARGUMENT_BYTES: usize = 2048;
const RESULT_BYTES: usize = 1000;
/// How far past a cut is looked at, so that a secret that lies across it is still found.
const MARGIN_BYTES: usize = 8192;

/// By server, for those that have any.
#[derive(Default)]
pub struct Masks(HashMap<String, Secrets>);

/// The secrets that one call may show.
pub struct Mask<'a>(Vec<&'a Secrets>);

impl Masks {
    pub fn of(config: &Config) -> Self {
        let secrets = config.servers.iter().filter_map(|(name, entry)| {
            let secrets = &entry.launch.as_ref().ok()?.secrets;
            (*secrets != Secrets::default()).then(|| (name.clone(), secrets.clone()))
        });
        Self(secrets.collect())
    }
}

impl<'a> Mask<'a> {
    /// A tool of our own has no `server`, and may pass on what any server has said.
    pub fn new(masks: impl Iterator<Item = &'a Masks>, server: Option<&str>) -> Self {
        let all = masks.flat_map(|masks| &masks.0);
        Self(
            all.filter(|(name, _)| server.is_none_or(|server| server == *name))
                .map(|(_, secrets)| secrets)
                .collect(),
        )
    }

    pub fn arguments(&self, json: &str) -> String {
        self.start(json, ARGUMENT_BYTES)
    }

    pub fn result(&self, text: &Text) -> String {
        let reach = self.reach(RESULT_BYTES);
        match excerpt(text.escaped(), reach) {
            start if start.contains('\\') => self.start(&text.start(reach), RESULT_BYTES),
            plain => self.start(plain, RESULT_BYTES),
        }
    }

    fn start(&self, text: &str, bytes: usize) -> String {
        let seen = excerpt(text, self.reach(bytes)).to_owned();
        let mut masked = self.0.iter().fold(seen, |text, secrets| secrets.mask(&text));
        masked.truncate(masked.floor_char_boundary(bytes));
        masked
    }

    fn reach(&self, bytes: usize) -> usize {
        if self.0.is_empty() { bytes } else { bytes + MARGIN_BYTES }
    }
}
