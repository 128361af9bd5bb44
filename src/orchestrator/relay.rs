//! Makes the text of several rounds into one answer.

use crate::json::{Text, TextBuf};
use crate::transcript::{Delta, Native};

/// Passes on one round's output.
#[derive(Default)]
pub struct Relay {
    /// Text that goes out only if its round turns out to be the last.
    held: Option<Vec<Delta>>,
    /// What earlier rounds have said, until this one has said something.
    before: Option<Text>,
}

impl Relay {
    pub fn new(before: Option<Text>, holds_text: bool) -> Self {
        Self { held: holds_text.then(Vec::new), before }
    }

    pub fn pass(&mut self, mut delta: Delta) -> Option<Delta> {
        let text = match &mut delta {
            Delta::Text { text, .. } => text,
            Delta::Native(Native::Begun(item) | Native::Done(item))
                if item.read("type") == Some("message") =>
            {
                &mut Text::default()
            }
            _ => return Some(delta),
        };
        if self.before.take_if(|_| !text.is_empty()).is_some_and(|before| needs_gap(&before, text))
        {
            *text = TextBuf::from_iter([&gap(), text]).finish();
        }
        match &mut self.held {
            Some(held) => held.push(delta),
            None => return Some(delta),
        }
        None
    }

    pub fn is_holding(&self) -> bool {
        self.held.is_some()
    }

    pub fn release(&mut self) -> Vec<Delta> {
        self.held.take().unwrap_or_default()
    }
}

/// What a client has read after two rounds.
pub fn joined(before: &Text, after: &Text) -> Text {
    let gap = if needs_gap(before, after) { gap() } else { Text::EMPTY };
    TextBuf::from_iter([before, &gap, after]).finish()
}

fn gap() -> Text {
    Text::new("\n\n")
}

/// Without one, "Let me look." and "It is noon." would run together.
fn needs_gap(before: &Text, after: &Text) -> bool {
    let has_own =
        |space: &&str| before.escaped().ends_with(space) || after.escaped().starts_with(space);
    !before.is_empty() && !after.is_empty() && ![" ", r"\n"].iter().any(has_own)
}
