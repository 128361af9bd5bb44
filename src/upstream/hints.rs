//! Warns of two faults in a model's set-up that give a wrong answer with a 200.

use std::{sync::Mutex, time::Duration};

use tokio::time::Instant;

use super::Route;
use crate::{sync::lock, transcript::Turn, wording::visible};

const REPEAT_AFTER: Duration = Duration::from_secs(600);
/// Text and schemas come to between three and five bytes a token.
const IMPLAUSIBLE_BYTES_PER_TOKEN: usize = 8;
const SMALLEST_CONTEXT_BYTES: usize = 12_000;

#[derive(Default)]
pub struct Hints {
    call_as_text: Throttle,
    cut_prompt: Throttle,
}

impl Hints {
    pub fn check(&self, route: &Route, sent_bytes: usize, turn: &Turn) {
        let model = || visible(&route.model);
        if turn.calls.is_empty()
            && looks_like_call(turn.text.escaped())
            && self.call_as_text.is_due()
        {
            tracing::warn!(
                "`{}` wrote a tool call as plain text, which is never run; check that its chat template supports tools",
                model()
            );
        }
        let counted = || {
            turn.usage
                .as_ref()?
                .object()?
                .read::<usize>("prompt_tokens")
                .filter(|&tokens| tokens > 0)
        };
        if sent_bytes > SMALLEST_CONTEXT_BYTES
            && let Some(tokens) =
                counted().filter(|tokens| *tokens < sent_bytes / IMPLAUSIBLE_BYTES_PER_TOKEN)
            && self.cut_prompt.is_due()
        {
            tracing::warn!(
                "`{}` counted {tokens} tokens in a prompt of {sent_bytes} bytes. Unless most of that was images, it cut \
                 the prompt: raise its context (for Ollama, OLLAMA_CONTEXT_LENGTH) or offer fewer tools",
                model()
            );
        }
    }
}

/// In the markup of the common templates, or in none. `text` is still escaped.
fn looks_like_call(text: &str) -> bool {
    const TAGS: [&str; 6] =
        ["tool_call", "function=", "function_call", "invoke name=", "|tool_call", "|python_tag|"];
    let mut tags = memchr::memchr2_iter(b'<', b'\\', text.as_bytes())
        .filter_map(|at| text[at..].strip_prefix('<').or(text[at..].strip_prefix(r"\u003c")));
    let is_bare = text.starts_with('{')
        && text.contains(r#"\"name\""#)
        && [r#"\"arguments\""#, r#"\"parameters\""#].iter().any(|key| text.contains(key));
    is_bare
        || text.contains("[TOOL_CALLS]")
        || tags.any(|tag| TAGS.iter().any(|known| tag.starts_with(known)))
}

#[derive(Default)]
struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    fn is_due(&self) -> bool {
        let mut last = lock(&self.0);
        let is_due = last.is_none_or(|last| last.elapsed() > REPEAT_AFTER);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}
