//! Writes the events of a stream. For a plain reply it writes nothing.

use crate::json::{Object, Raw, Writer};

pub struct EventLog {
    pub out: Writer,
    pub is_on: bool,
    sequence: usize,
}

/// An item, as events name it.
#[derive(Clone)]
pub struct Place {
    pub index: usize,
    pub id: String,
}

impl EventLog {
    pub fn new(is_on: bool) -> Self {
        Self { out: Writer::default(), is_on, sequence: 0 }
    }

    /// Its type is the parts of `kind`, joined.
    pub fn write(&mut self, kind: &[&str], members: impl FnOnce(&mut Writer)) {
        if !self.is_on {
            return;
        }
        let kind = kind.concat();
        ["event: ", &kind, "\ndata: "].into_iter().for_each(|text| self.out.framing(text));
        self.out.object(|out| {
            out.field("type", &*kind);
            out.field("sequence_number", &self.sequence);
            members(out);
        });
        self.out.framing("\n\n");
        self.sequence += 1;
    }

    pub fn about(
        &mut self,
        place: &Place,
        subject: &str,
        verb: &str,
        members: impl FnOnce(&mut Writer),
    ) {
        self.write(&["response.", subject, ".", verb], |out| {
            out.field("item_id", &*place.id);
            out.field("output_index", &place.index);
            members(out);
        });
    }

    pub fn item(&mut self, verb: &str, index: usize, item: &Raw) {
        self.write(&["response.output_item.", verb], |out| {
            out.field("output_index", &index);
            out.field("item", item);
        });
    }

    /// An upstream's own event, under our numbers.
    pub fn pass(&mut self, place: &Place, event: &Object) {
        let is_name = |kind: &&str| kind.bytes().all(|byte| byte.is_ascii_graphic());
        let kind = event
            .read::<&str>("type")
            .filter(is_name)
            .and_then(|kind| kind.strip_prefix("response.")?.rsplit_once('.'));
        let Some((subject, verb)) = kind else { return };
        self.about(place, subject, verb, |out| {
            let rest = event.iter().filter(|(key, _)| {
                !["type", "sequence_number", "item_id", "output_index"].contains(key)
            });
            rest.for_each(|(key, value)| out.field(key, &value.on_one_line()));
        });
    }
}
