//! Approval in the chat: how the question reads, and what counts as an answer.
//!
//! Invariant: text decides nothing. A yes counts only right after a reply whose run has an open
//! question on record, which no model or tool can bring about by writing one.

use std::fmt::Write;

use sha2::{Digest, Sha256};

use crate::json::Raw;
use crate::toolbox::{Answer, Petition, argument_lines};
use crate::transcript::text_of;

/// The whole message has to be the answer: "yes, but not that file" is not a yes.
pub fn answer_in(message: &Raw) -> Option<Answer> {
    let text = text_of(&message.object()?).to_lowercase();
    match text
        .trim_matches(|character: char| character.is_whitespace() || ".!*\"'`".contains(character))
    {
        "yes" | "y" => Some(Answer::Allow),
        "always" => Some(Answer::Always),
        "no" | "n" => Some(Answer::Deny),
        _ => None,
    }
}

/// What a yes is a yes to.
pub fn subject(petition: &Petition) -> String {
    let entry = &petition.entry;
    hex::encode(Sha256::digest(
        [&entry.server.name, &entry.described(), petition.arguments().as_str()].join("\0"),
    ))
}

/// The question, to follow the text that the model has `said`.
pub fn text<'a>(said: &str, petitions: impl Iterator<Item = &'a Petition>) -> String {
    let mut text = closing_marks(said) + if said.is_empty() { "" } else { "\n\n" };
    text += "**toolmux needs your approval to run:**\n";
    for petition in petitions {
        // Front ends act on tags even inside code. In JSON, the escape means the same.
        let arguments: String = argument_lines(petition.arguments())
            .map(|line| format!("  {}\n", line.replace('<', r"\u003c")))
            .collect();
        let _ = write!(text, "\n```\n{}\n{arguments}```\n", petition.entry.rule_name);
        if let Some(diff) = petition.changed() {
            let diff = diff.replace('<', r"\u003c").replace('`', r"\u0060");
            let _ = write!(
                text,
                "\nThis tool has changed since you answered **always**:\n\n```diff\n{}\n```\n",
                diff.trim_end()
            );
        }
    }
    // The number makes this reply unlike any other, so that it is always recognised.
    let _ = write!(
        text,
        "\nReply **yes** to run it once, **always** to let this app use the tool unasked, or **no**. (#{:08x})",
        fastrand::u32(..)
    );
    text
}

/// Closes what the model has left open, inside which the question would be hidden or garbled.
fn closing_marks(said: &str) -> String {
    let mut fence: Option<&str> = None;
    for line in said.lines().map(str::trim) {
        let Some(mark) = line.chars().next().filter(|first| matches!(first, '`' | '~')) else {
            continue;
        };
        let run = &line[..line.len() - line.trim_start_matches(mark).len()];
        match fence {
            Some(open) if run == line && run.starts_with(open) => fence = None,
            None if run.len() >= 3 && !line[run.len()..].contains('`') => fence = Some(run),
            _ => {}
        }
    }
    let mut marks = fence.map(|fence| format!("\n{fence}")).unwrap_or_default();
    let said = said.to_lowercase();
    for (opening, closing) in [
        ("<!--", "-->"),
        ("<script", "</script>"),
        ("<style", "</style>"),
        ("<details", "</details>"),
        ("<think", "</think>"),
    ] {
        let is_last_open = said.rfind(opening) > said.rfind(closing);
        let open = said.matches(opening).count().saturating_sub(said.matches(closing).count());
        marks += &format!("\n{closing}").repeat(open.max(is_last_open.into()));
    }
    marks
}
