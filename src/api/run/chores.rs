//! Recognises the requests that chat front ends make for themselves, such as for a title.
//!
//! They quote what the user asked, so a model with tools might do it all over again.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::transcript::{Message, text_of};

/// How each stock prompt begins, and a second mark: a real question about a document begins
/// with `### Task:` too.
const CHORES: [(&str, &str); 6] = [
    // Open WebUI.
    ("### Task:", "<chat_history>"),
    ("Your task is to reflect the speaker", "emoji"),
    ("You have been provided with a set of responses", "synthesize"),
    ("Available Tools:", "Your task is to choose and return"),
    // LibreChat.
    ("Provide a concise, 5-word-or-less title", "Conversation:"),
    ("Analyze this conversation and provide:", "A concise title"),
];

static STARTS: LazyLock<[Finder; CHORES.len()]> =
    LazyLock::new(|| CHORES.map(|(start, _)| Finder::new(start)));

/// The stock prompt is the last message, or the system prompt in front of the only one.
pub fn is_chore(messages: &[Message]) -> bool {
    let is_stock = |Message { chat: message, .. }: &Message| {
        let may_be = STARTS.iter().any(|start| start.find(message.as_str().as_bytes()).is_some());
        let text = may_be
            .then(|| message.object())
            .flatten()
            .map(|message| text_of(&message))
            .unwrap_or_default();
        CHORES
            .iter()
            .any(|(start, mark)| text.trim_start().starts_with(start) && text.contains(mark))
    };
    messages.last().is_some_and(is_stock) || messages.len() == 2 && is_stock(&messages[0])
}
