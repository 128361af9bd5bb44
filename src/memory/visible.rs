//! Reduces a message to what every client sends back unchanged.

use std::collections::HashMap;

use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::json::Raw;
use crate::transcript::text_of;

/// Two generations of this many messages are kept.
const CACHED_MESSAGES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Apps rewrite these freely, so they say nothing about which conversation this is.
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Copy)]
pub struct Visible {
    pub role: Role,
    pub(super) digest: u128,
}

impl Visible {
    pub fn answer<'a>(text: &str, call_ids: impl Iterator<Item = &'a str>) -> Self {
        Self::new(Role::Assistant, without_thinking(text), &call_ids.collect::<Vec<_>>().join("\n"))
    }

    fn read(message: &Raw) -> Self {
        let message = message.object().unwrap_or_default();
        match message.read("role") {
            Some("system" | "developer") => Self { role: Role::System, digest: 0 },
            Some("assistant") => {
                // By id alone, because clients parse the arguments and write them anew.
                let ids: Vec<String> =
                    message.objects("tool_calls").filter_map(|call| call.read("id")).collect();
                Self::answer(&text_of(&message), ids.iter().map(String::as_str))
            }
            Some("tool" | "function") => Self::new(Role::Tool, &text_of(&message), ""),
            _ => {
                // The same words about another picture are another question.
                let attached = message.objects("content").flat_map(|part| {
                    ["image_url", "input_audio", "file"].map(|kind| part.object(kind))
                });
                let data = attached.flatten().filter_map(|part| {
                    ["url", "data", "file_data", "file_id"].iter().find_map(|key| part.text(key))
                });
                Self::new(
                    Role::User,
                    &text_of(&message),
                    &data.map(|data| data.decode()).collect::<String>(),
                )
            }
        }
    }

    /// White space does not count: clients trim it, and join content parts with or without it.
    fn new(role: Role, text: &str, more: &str) -> Self {
        // Not `retain`, which would mispredict a branch at every word.
        let (mut words, mut length) = (vec![0; text.len()], 0);
        for byte in text.trim().bytes() {
            words[length] = byte;
            length += usize::from(!byte.is_ascii_whitespace());
        }
        Self { role, digest: digest([&[role as u8], &words[..length], more.as_bytes()]) }
    }
}

/// Front ends put the reasoning that they were shown in front of the answer, or take it away.
fn without_thinking(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let blocks = [("<think>", "</think>"), ("<details type=\"reasoning\"", "</details>")];
        match blocks
            .iter()
            .find_map(|(opening, closing)| text.strip_prefix(opening)?.split_once(closing))
        {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}

pub fn digest<const N: usize>(parts: [&[u8]; N]) -> u128 {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize().iter().take(16).fold(0, |digest, &byte| digest << 8 | u128::from(byte))
}

/// Every turn sends all earlier messages again, and only the new ones need reading.
pub struct Cache {
    seed: u64,
    young: HashMap<u128, Visible>,
    old: HashMap<u128, Visible>,
}

impl Default for Cache {
    fn default() -> Self {
        Self { seed: fastrand::u64(..), young: HashMap::new(), old: HashMap::new() }
    }
}

impl Cache {
    pub fn read(&mut self, message: &Raw) -> Visible {
        if self.young.len() >= CACHED_MESSAGES {
            self.old = std::mem::take(&mut self.young);
        }
        let bytes = xxh3_128_with_seed(message.as_str().as_bytes(), self.seed);
        *self.young.entry(bytes).or_insert_with(|| {
            self.old.get(&bytes).copied().unwrap_or_else(|| Visible::read(message))
        })
    }
}
