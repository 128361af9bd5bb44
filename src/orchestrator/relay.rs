//! Makes the text of several rounds into one answer.

use crate::json::{Text, TextBuf};
use crate::transcript::Delta;

#[derive(Default)]
pub struct Relay {
    /// Text that goes out only if its round turns out to be the last.
    held: Option<Vec<Delta>>,
    ends_in_word: bool,
    is_new_round: bool,
}

impl Relay {
    pub fn begin_round(&mut self, hold_text: bool) {
        self.held = hold_text.then(Vec::new);
        self.is_new_round = true;
    }

    pub fn pass(&mut self, mut delta: Delta) -> Option<Delta> {
        let Delta::Text { text, .. } = &mut delta else { return Some(delta) };
        if let Some(held) = &mut self.held {
            held.push(delta);
            return None;
        }
        if text.is_empty() {
            return Some(delta);
        }
        // Without this, "Let me look." and "It is noon." would run together.
        if std::mem::take(&mut self.is_new_round)
            && self.ends_in_word
            && !is_at_gap(text, |it, gap| it.starts_with(gap))
        {
            *text = [&Text::new("\n\n"), text].into_iter().collect::<TextBuf>().finish();
        }
        self.ends_in_word = !is_at_gap(text, |it, gap| it.ends_with(gap));
        Some(delta)
    }

    pub fn release(&mut self) -> Vec<Delta> {
        self.held.take().unwrap_or_default()
    }
}

fn is_at_gap(text: &Text, has: impl Fn(&str, &str) -> bool) -> bool {
    has(text.escaped(), " ") || has(text.escaped(), r"\n")
}
