//! The form in which steps are stored: JSON lists, which take a third of the room of objects.
//!
//! A request is one line, `[ELAPSED, [[START, ELAPSED, STATUS, DETAIL], …]]`, with times in
//! microseconds. This is part of the store's format.

use serde::{Deserialize, Serialize};

use super::timeline::{Call, Detail, Round, Step, resume};
use crate::store::{Micros, Tokens, Verdict};

/// Enough for most requests, so that the line is not moved as it grows.
const USUAL_BYTES: usize = 1024;

type Line<S> = (i64, Vec<(i64, i64, Verdict, Packed<S>)>);

/// The members of [`Round`] and [`Call`], in their order.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Packed<S> {
    Round(S, S, Option<i64>, Option<S>, Option<[i64; 3]>, usize, usize),
    Call(S, Option<S>, Option<S>, Option<S>, Option<S>, usize),
    Wait,
    Resume,
}

pub fn pack(elapsed: Micros, steps: &[Step]) -> String {
    let steps = steps
        .iter()
        .map(|step| (step.start_ms.0, step.elapsed_ms.0, step.status, Packed::of(&step.detail)));
    let (line, mut json): (Line<&str>, _) =
        ((elapsed.0, steps.collect()), Vec::with_capacity(USUAL_BYTES));
    serde_json::to_writer(&mut json, &line).expect("lists of strings and numbers are JSON");
    String::from_utf8(json).expect("JSON is UTF-8")
}

pub fn unpack(lines: &str) -> Vec<Step> {
    let (mut all, mut lasted) = (Vec::new(), None);
    for (elapsed, steps) in
        lines.lines().filter_map(|line| serde_json::from_str::<Line<String>>(line).ok())
    {
        let steps = steps.into_iter().map(|(start, elapsed, status, packed)| Step {
            detail: packed.into(),
            start_ms: Micros(start),
            elapsed_ms: Micros(elapsed),
            status,
        });
        match lasted {
            None => all.extend(steps),
            Some(lasted) => resume(&mut all, Micros(lasted), steps.collect()),
        }
        *lasted.get_or_insert(0) += elapsed;
    }
    all
}

impl<'a> Packed<&'a str> {
    fn of(detail: &'a Detail) -> Self {
        match detail {
            Detail::Round(round) => Self::Round(
                &round.upstream,
                &round.model,
                round.first_output_ms.map(|time| time.0),
                round.finish_reason.as_deref(),
                round.tokens.map(|Tokens { input, output, cached }| [input, output, cached]),
                round.sent_bytes,
                round.tool_bytes,
            ),
            Detail::Call(call) => Self::Call(
                &call.name,
                call.server.as_deref(),
                call.tool.as_deref(),
                call.arguments.as_deref(),
                call.result.as_deref(),
                call.result_bytes,
            ),
            Detail::Wait => Self::Wait,
            Detail::Resume => Self::Resume,
        }
    }
}

impl From<Packed<String>> for Detail {
    fn from(packed: Packed<String>) -> Self {
        match packed {
            Packed::Round(
                upstream,
                model,
                first_output,
                finish_reason,
                tokens,
                sent_bytes,
                tool_bytes,
            ) => {
                let first_output_ms = first_output.map(Micros);
                let tokens = tokens.map(|[input, output, cached]| Tokens { input, output, cached });
                Self::Round(Round {
                    upstream,
                    model,
                    first_output_ms,
                    finish_reason,
                    tokens,
                    sent_bytes,
                    tool_bytes,
                })
            }
            Packed::Call(name, server, tool, arguments, result, result_bytes) => {
                Self::Call(Call { name, server, tool, arguments, result, result_bytes })
            }
            Packed::Wait => Self::Wait,
            Packed::Resume => Self::Resume,
        }
    }
}
