//! What a chat is to do. Its client and the model each work that out from its number.

use fastrand::Rng;

use crate::properties::wire::{Call, Dialect};
use crate::support::*;

pub const SERVERS: [&str; 4] = ["a", "b", "c", "d"];
/// Each befalls a server in one chat of so many.
pub const MISHAPS: [(&str, u64); 3] = [("frozen", 1999), ("killed", 499), ("flooding", 251)];

pub struct Plan {
    /// Stands in all that belongs to this chat, and must stand in nothing else.
    pub mark: String,
    pub dialect: Dialect,
    pub rounds: Vec<Vec<Call>>,
    pub dice: Rng,
}

impl Plan {
    pub fn new(seed: u64, number: u64) -> Self {
        let (mut dice, mark) = (Rng::with_seed(seed << 32 | number).fork(), format!("~{number}~"));
        let mishap = MISHAPS.iter().find(|(_, among)| number % among == among / 10);
        let (mut mishap, mut steps) = (mishap.map(|(name, _)| *name), 0..);
        let sizes: Vec<_> =
            (0..dice.usize(usize::from(mishap.is_some())..3)).map(|_| dice.usize(1..3)).collect();
        let mut call = || {
            let (step, server) = (steps.next().unwrap(), dice.choice(SERVERS).unwrap());
            let tool = if dice.bool() { "read" } else { "write" };
            let padding = if dice.u16(..500) == 0 { 30_000 } else { dice.u32(..20) };
            let arguments = json!({"deed": format!("{mark}{step}"), "mishap": mishap.take().unwrap_or_default(), "padding": padding});
            Call { id: format!("c{step}"), name: format!("mcp__{server}__{tool}"), arguments }
        };
        let rounds = sizes.into_iter().map(|size| (0..size).map(|_| call()).collect()).collect();
        Self { mark, dialect: dice.choice(Dialect::ALL).unwrap(), rounds, dice }
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.rounds.iter().flatten()
    }

    /// The model's last words, which say of each call whether it was `done` or `failed`.
    pub fn answer(&self, outcomes: &[&str]) -> String {
        format!("Für {} 🙂: {}", self.mark, outcomes.join(" "))
    }
}

/// The numbers of the chats whose marks are in `text`.
pub fn marks(text: &str) -> impl Iterator<Item = u64> {
    let pieces: Vec<_> = text.split('~').collect();
    let between = pieces.get(1..pieces.len() - 1).unwrap_or_default().to_vec();
    between.into_iter().filter_map(|piece| piece.parse().ok())
}
