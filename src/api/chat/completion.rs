//! What a plain reply and a streamed one have in common.

use std::time::SystemTime;

use bytes::Bytes;

use crate::json::{Raw, Writer};
use crate::orchestrator::{Outcome, Report};

/// The members that every chunk of one completion repeats.
pub struct Completion(Bytes);

impl Completion {
    pub fn new(model: &str) -> Self {
        let id: String = "chatcmpl-"
            .chars()
            .chain(std::iter::repeat_with(fastrand::alphanumeric).take(24))
            .collect();
        let created = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let members = Writer::build(|out| {
            out.field("id", &id);
            out.field("created", &created);
            out.field("model", model);
        });
        Self(members.into_bytes())
    }

    pub fn write(&self, object: &str, out: &mut Writer) {
        out.splice(&self.0);
        out.field("object", object);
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
    out.optional("toolmux", outcome.report.as_ref().map(Raw::of::<Report>).as_ref());
}
