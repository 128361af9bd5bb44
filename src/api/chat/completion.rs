//! What a plain reply and a streamed one have in common.

use bytes::Bytes;

use crate::json::Writer;
use crate::orchestrator::Outcome;
use crate::store::Stamp;

/// The members that every chunk of one completion repeats.
pub struct Completion(Bytes);

impl Completion {
    pub fn new(run: Stamp, model: &str, is_streamed: bool) -> Self {
        let members = Writer::build(|out| {
            out.field("id", &format!("chatcmpl-{run}"));
            out.field("created", &run.time().as_second().cast_unsigned());
            out.field("model", model);
            out.field(
                "object",
                if is_streamed { "chat.completion.chunk" } else { "chat.completion" },
            );
        });
        Self(members.into_compact_bytes())
    }

    pub fn write(&self, out: &mut Writer) {
        out.splice(&self.0);
    }
}

pub fn write_choice(out: &mut Writer, members: impl FnOnce(&mut Writer)) {
    out.key("choices").list(|out| {
        out.object(|out| {
            out.field("index", &0usize);
            members(out);
        });
    });
}

/// The top-level members that are known only at the end.
pub fn write_ending(outcome: &Outcome, out: &mut Writer) {
    outcome.reply_extras.iter().for_each(|(key, value)| out.field(key, &value.on_one_line()));
    out.optional("toolmux", outcome.report.as_ref());
}
