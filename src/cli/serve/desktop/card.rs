//! What a notification says, and which buttons it has.
//!
//! Invariant: it offers to allow a call only if it shows all that a terminal would.

use unicode_width::UnicodeWidthStr;

use crate::cli::output::fit;
use crate::toolbox::{Answer, Approval, Caller, argument_lines};
use crate::wording::visible;

/// Desktops cut a long text off without telling us. This much fits in GNOME's, a small one.
const MOST_ROWS: usize = 6;
const COLUMNS: usize = 40;
const WHERE_TO_LOOK: &str = "with `toolmux approve` or `toolmux ui`";

const ALLOW: Button = Button { key: "allow", label: "Allow", answer: Answer::Allow };
const ALWAYS: Button = Button { key: "always", label: "Always", answer: Answer::Always };
const DENY: Button = Button { key: "deny", label: "Deny", answer: Answer::Deny };

pub struct Card {
    pub summary: String,
    pub body: String,
    pub buttons: &'static [Button],
}

pub struct Button {
    pub key: &'static str,
    pub label: &'static str,
    answer: Answer,
}

impl Card {
    pub fn new(approval: &Approval, capabilities: &[String]) -> Self {
        let can = |capability| capabilities.iter().any(|given| given == capability);
        let whose = match approval.caller.as_str() {
            Caller::OWNER => String::new(),
            app => format!(", for the app `{app}`"),
        };
        let mut lines = vec![visible(&format!("{}{whose}", approval.tool))];
        lines.extend(argument_lines(&approval.arguments));
        let rows: usize = lines.iter().map(|line| line.width().div_ceil(COLUMNS)).sum();
        let unseen = match approval {
            Approval { question: Some(_), .. } => Some("Its server has a question."),
            Approval { changed: Some(_), .. } => Some("The tool has changed since you allowed it."),
            _ if rows > MOST_ROWS => Some("Its arguments do not fit here."),
            _ => None,
        };
        if let Some(why) = unseen {
            lines = vec![fit(&lines[0], 3 * COLUMNS), why.into()];
        }
        let buttons: &[Button] = match (can("actions"), can("body") && unseen.is_none()) {
            (true, true) => &[ALLOW, ALWAYS, DENY],
            (true, false) => &[DENY],
            (false, _) => &[],
        };
        // With the id, no two are alike, and a desktop does not fold one into the other.
        let id = &approval.id;
        let summary = match buttons {
            [_, _, ..] => format!("toolmux: allow this call? ({id})"),
            _ if can("body") => {
                lines.push(format!("Answer {WHERE_TO_LOOK}."));
                format!("toolmux: a call waits ({id})")
            }
            _ => format!("Answer call {id} {WHERE_TO_LOOK}"),
        };
        Self { summary, body: escape(&lines.join("\n"), can("body-markup")), buttons }
    }

    /// `None` for a button that it does not have.
    pub fn answer_for(&self, key: &str) -> Option<Answer> {
        self.buttons.iter().find(|button| button.key == key).map(|button| button.answer)
    }
}

/// A service that takes no markup may still strip tags, so it gets JSON's spelling of them.
fn escape(text: &str, takes_markup: bool) -> String {
    match takes_markup {
        true => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        false => text.replace('&', r"\u0026").replace('<', r"\u003c"),
    }
}
