//! What is kept of a run. Memory, mixed rounds, retries and approval in the chat all read this.
//!
//! Invariant: this is a stored format, so a change here needs a migration.

use serde::Deserialize;

use super::Step;
use super::report::{CallReport, Report};
use crate::json::{Encode, Object, Raw, Text, Writer, encode_struct};
use crate::store::Stamp;
use crate::transcript::{Call, CallResult, Item};

const USUAL_BYTES: usize = 4096;

#[derive(Default, Deserialize)]
pub struct Record {
    /// The rounds, with the results that have been given to the model.
    pub items: Vec<Item>,
    /// Our calls of the last round, until all are answered.
    pub open: Vec<OpenCall>,
    /// False if the run went on after this was written, so that a waiting call may have started.
    pub is_current: bool,
    /// The upstreams that may see it: the one that was asked, and its fallbacks.
    pub readers: Vec<String>,
    /// The text that the client is shown.
    pub said: Text,
    pub usage: Vec<Raw>,
    pub report: Report,
    /// Known once the model has had its last word, which can be before our last call has run.
    pub ending: Option<Ending>,
    pub question: Option<Question>,
}

#[derive(Deserialize)]
pub struct OpenCall {
    pub call: Call,
    pub stage: Stage,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Waiting,
    Started,
    Answered(CallResult, Option<Box<CallReport>>),
}

#[derive(Clone, Default, Deserialize)]
pub struct Ending {
    pub finish_reason: String,
    /// Calls of the client's own tools.
    pub calls: Vec<Call>,
    /// Their ids in the transcript, which the client may have been given others for.
    pub call_ids: Vec<String>,
    pub message_extras: Object,
    pub reply_extras: Object,
}

/// A question about open calls that was put in the chat.
#[derive(Deserialize)]
pub struct Question {
    pub expires: Stamp,
    /// Each call's id, with its tool and arguments as they were when it was shown.
    pub shown: Vec<(String, String)>,
    pub is_answered: bool,
    /// If it was put as items rather than in words, the id of each.
    #[serde(default)]
    pub requests: Vec<String>,
}

encode_struct!(Record { items, open, is_current, readers, said, usage, report, ending, question });
encode_struct!(OpenCall { call, stage });
encode_struct!(Ending { finish_reason, calls, call_ids, message_extras, reply_extras });
encode_struct!(Question { expires, shown, is_answered, requests });

impl Encode for Stage {
    fn encode(&self, out: &mut Writer) {
        match self {
            Self::Waiting => out.value("waiting"),
            Self::Started => out.value("started"),
            Self::Answered(result, report) => {
                out.object(|out| out.field("answered", &(result, report.as_deref())))
            }
        }
    }
}

impl Record {
    pub fn written(&self) -> Raw {
        let mut out = Writer::with_capacity(USUAL_BYTES);
        out.value(self);
        out.into_compact_raw()
    }

    pub fn waiting(&self) -> impl Iterator<Item = (usize, &Call)> {
        let open = self.open.iter().enumerate();
        open.filter(|(_, open)| matches!(open.stage, Stage::Waiting))
            .map(|(at, open)| (at, &open.call))
    }

    /// The id of the item in which the client was asked about a call.
    pub fn request_for(&self, call_id: &str) -> Option<String> {
        let question = self.question.as_ref()?;
        question.requests.get(question.shown.iter().position(|(id, _)| id == call_id)?).cloned()
    }

    /// The owner was away, so the client may answer again. A script that has begun cannot go on.
    pub fn reopen_question(&mut self) {
        let has_begun = self.open.iter().any(|open| matches!(open.stage, Stage::Started));
        self.question.iter_mut().for_each(|question| question.is_answered = has_begun);
    }

    /// The calls that have ended.
    pub fn recap(&self) -> Vec<Step> {
        let mut results: std::collections::HashMap<_, _> = self
            .items
            .iter()
            .filter_map(|item| match item {
                Item::Result(result) => Some((&*result.call_id, &result.text)),
                _ => None,
            })
            .collect();
        let mut reports: Vec<_> = self.report.calls.iter().collect();
        for OpenCall { stage, .. } in &self.open {
            if let Stage::Answered(result, Some(report)) = stage {
                results.insert(&result.call_id, &result.text);
                reports.push(report);
            }
        }
        reports.into_iter().filter_map(|report| report.recap(&results)).collect()
    }

    /// Answers for the calls that were under way when their run was left. They are never sent again.
    pub fn give_up_started(&mut self) {
        for OpenCall { call, stage } in &mut self.open {
            if matches!(stage, Stage::Started)
                || matches!(stage, Stage::Waiting) && !self.is_current
            {
                let what = "The call was interrupted, and its outcome is unknown: it may have taken effect. Check before you repeat it.";
                let result = CallResult::error(call, what);
                let report = CallReport::interrupted(call, &result.text);
                *stage = Stage::Answered(result, Some(report.into()));
            }
        }
    }

    /// Gives the model the round's results. `unanswered` is what it reads for a call that never ran.
    pub fn close_calls(&mut self, unanswered: &str) {
        for OpenCall { call, stage } in std::mem::take(&mut self.open) {
            let result = match stage {
                Stage::Answered(result, report) => {
                    self.report.calls.extend(report.map(|report| *report));
                    result
                }
                Stage::Waiting | Stage::Started => CallResult::error(&call, unanswered),
            };
            self.items.push(Item::Result(result));
        }
    }

    /// The ids of the last round's calls, ours and the client's, in the model's order.
    pub fn last_call_ids(&self) -> &[String] {
        self.turn_call_ids().next_back().unwrap_or_default()
    }

    pub fn turn_call_ids(&self) -> impl DoubleEndedIterator<Item = &[String]> {
        self.items.iter().filter_map(|item| {
            if let Item::Turn(turn) = item { Some(turn.call_ids.as_slice()) } else { None }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn every_part_of_a_record_is_written_as_it_is_read() {
        let call = |arguments| json!({"id": "a", "name": "n\"", "input": "{}", "arguments": arguments, "is_custom": true, "extras": {"x": [1]}});
        let (good, bad) = (call(json!({"Ok": {"p": 1}})), call(json!({"Err": "why"})));
        let result = json!({"call_id": "a", "text": "é\n", "images": [{"url": "data:", "label": "l"}], "is_error": true, "kept_as": "r1"});
        let report = json!({"id": "a", "name": "n", "server": null, "tool": "t", "arguments": {}, "status": "denied", "elapsed_ms": 3, "result_bytes": 4, "result_preview": "p"});
        let record = json!({
            "items": [
                {"message": {"role": "user"}},
                {"turn": {"maker": "m", "native": [{"n": 1}], "plain": {}, "call_ids": ["a"]}},
                {"result": result},
                {"client_result": {"role": "tool"}},
            ],
            "open": [
                {"call": good, "stage": "waiting"},
                {"call": bad, "stage": "started"},
                {"call": good, "stage": {"answered": [result, report]}},
                {"call": good, "stage": {"answered": [result, null]}},
            ],
            "is_current": true, "readers": ["up"], "said": "so", "usage": [{"total_tokens": 2}],
            "report": {"rounds": 2, "calls": [report], "stopped_by": "max_rounds"},
            "ending": {"finish_reason": "stop", "calls": [good], "call_ids": ["b"], "message_extras": {"m": 1}, "reply_extras": {}},
            "question": {"expires": 5, "shown": [["a", "it"]], "is_answered": false, "requests": ["q"]},
        });

        let read: Record = Raw::of(&record).parse().unwrap();

        assert_eq!(read.written().parse::<Value>().unwrap(), record);
    }
}
