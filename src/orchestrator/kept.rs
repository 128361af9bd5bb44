//! A record that is saved however its run ends.

use std::sync::Arc;

use super::record::Record;
use crate::memory::{Memory, Place, Ticket};
use crate::store::Stamp;

pub struct Kept {
    pub record: Record,
    shelf: Shelf,
}

enum Shelf {
    /// The run of this request.
    Own(Ticket),
    /// An earlier run, whose question this request answers.
    Reopened(Arc<Memory>, Stamp),
    /// There is nothing more to save.
    Closed,
}

impl Kept {
    pub fn own(record: Record, ticket: Option<Ticket>) -> Self {
        Self { record, shelf: ticket.map_or(Shelf::Closed, Shelf::Own) }
    }

    pub fn reopened(record: Record, memory: &Arc<Memory>, id: Stamp) -> Self {
        Self { record, shelf: Shelf::Reopened(memory.clone(), id) }
    }

    /// For a crash during the calls that are about to start.
    pub fn before_calls(&mut self) {
        self.save(false);
    }

    /// The upstream has failed in a way that clients retry, not all of them saying so.
    pub fn note_failure(&mut self) {
        if let Shelf::Own(ticket) = &mut self.shelf {
            ticket.note_failure();
        }
    }

    /// Saves a reopened run as it now stands, and hands over its record.
    pub fn close(mut self) -> Record {
        self.save(true);
        self.shelf = Shelf::Closed;
        std::mem::take(&mut self.record)
    }

    /// `place` is where the answer stands in its conversation.
    pub fn finish(&mut self, place: Option<Place>) {
        if let Shelf::Own(mut ticket) = std::mem::replace(&mut self.shelf, Shelf::Closed) {
            self.record.is_current = true;
            let is_replayed = ticket.is_idempotent() || self.record.report.ran_a_tool();
            let body =
                (is_replayed || !self.record.items.is_empty()).then(|| self.record.written());
            ticket.finish(place, body, is_replayed);
        }
    }

    fn save(&mut self, is_current: bool) {
        self.record.is_current = is_current;
        match &mut self.shelf {
            Shelf::Own(_) if self.record.items.is_empty() => {}
            Shelf::Own(ticket) if is_current => ticket.checkpoint(self.record.written()),
            Shelf::Own(ticket) => ticket.insure(|| self.record.written()),
            Shelf::Reopened(memory, id) => drop(memory.amend(*id, None, self.record.written())),
            Shelf::Closed => {}
        }
    }
}

impl Drop for Kept {
    /// The client has hung up, or the run has failed.
    fn drop(&mut self) {
        self.save(true);
    }
}
