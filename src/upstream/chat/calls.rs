//! Puts tool calls together from their fragments.
//!
//! Providers disagree on everything here: `index` may be absent or always 0, and `id` and `name`
//! may come once, on every fragment, in pieces, empty, or twice for different calls.

use crate::json::{Object, Raw, Text, TextBuf};
use crate::transcript::CallDraft;
use crate::upstream::{Fault, dialect::MOST_CALLS};

const NAME_START: usize = "mcp__".len();

#[derive(Default)]
pub struct Calls {
    open: Vec<Open>,
    pub named: Vec<String>,
}

#[derive(Default)]
struct Open {
    index: Option<u64>,
    draft: CallDraft,
}

struct Fragment {
    index: Option<u64>,
    id: String,
    name: String,
    input: Option<Raw>,
    is_custom: bool,
    extras: Object,
}

impl Calls {
    /// `is_whole` says that this is a complete call, as in a reply that is not streamed.
    pub fn read(&mut self, fragment: Object, is_whole: bool) -> Result<(), Fault> {
        let fragment = Fragment::read(fragment);
        let at = match self.continued_by(&fragment).filter(|_| !is_whole) {
            Some(at) => at,
            None if fragment.id.is_empty()
                && fragment.name.is_empty()
                && fragment.input.is_none() =>
            {
                return Ok(());
            }
            None if self.open.len() == MOST_CALLS => {
                return Err(Fault::Unusable(format!("it holds more than {MOST_CALLS} tool calls")));
            }
            None => {
                self.open.push(Open { index: fragment.index, ..Open::default() });
                self.open.len() - 1
            }
        };
        let adds_to_name = !fragment.name.is_empty() && fragment.name != self.open[at].draft.name;
        self.open[at].extend(fragment);
        self.named.extend(adds_to_name.then(|| self.open[at].draft.name.clone()));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn are_whole(&self) -> bool {
        self.open.iter().all(Open::has_whole_input)
    }

    pub fn into_drafts(self) -> impl Iterator<Item = CallDraft> {
        self.open.into_iter().map(|open| open.draft)
    }

    fn continued_by(&self, fragment: &Fragment) -> Option<usize> {
        let last = |test: &dyn Fn(&Open) -> bool| self.open.iter().rposition(test);
        let same_id = |open: &Open| open.draft.id == fragment.id;
        let same_index = |open: &Open| fragment.index.is_none() || open.index == fragment.index;
        let at = if fragment.id.is_empty() {
            // A nameless fragment cannot begin a call, whatever its index.
            last(&same_index)
                .or_else(|| last(&|_| fragment.name.is_empty() && fragment.input.is_some()))
        } else {
            last(&|open| same_id(open) && same_index(open))
                .or_else(|| last(&|open| same_id(open) && fragment.name.is_empty()))
                .or_else(|| {
                    last(&same_index)
                        .filter(|&at| self.open[at].draft.id.is_empty() || fragment.name.is_empty())
                })
        };
        at.filter(|&at| !self.open[at].is_followed_by(fragment))
    }
}

impl Open {
    /// Whether the fragment begins another call, though its id or index is this one's.
    fn is_followed_by(&self, fragment: &Fragment) -> bool {
        if fragment.name.is_empty() || self.draft.name.is_empty() {
            return false;
        }
        let opens_object = fragment.input.as_ref().is_some_and(|input| {
            input.is_object()
                || input.text().is_some_and(|text| text.escaped().trim_start().starts_with('{'))
        });
        let other_name = fragment.name != self.draft.name;
        let has_no_labels =
            self.draft.id.is_empty() && fragment.id.is_empty() && fragment.index.is_none();
        // Names start alike, and their later pieces do not.
        let starts_alike =
            self.draft.name.get(..NAME_START).is_some_and(|start| fragment.name.starts_with(start));
        if other_name && (has_no_labels || starts_alike) && !self.draft.name.ends_with('_') {
            return true;
        }
        let is_restated = !fragment.id.is_empty() && !other_name && self.is_replaced_by(fragment);
        (opens_object || other_name) && self.has_whole_input() && !is_restated
    }

    /// Some streams send `{}` until they know better, and some repeat the whole call at the end.
    fn is_replaced_by(&self, fragment: &Fragment) -> bool {
        let Some(input) = fragment.input.as_ref().map(CallDraft::input_text) else { return false };
        let so_far = self.draft.input.escaped();
        let value = |text: Text| serde_json::from_str::<serde_json::Value>(&text.decode()).ok();
        input.escaped().starts_with('{')
            && (so_far == "{}"
                || self.has_whole_input()
                    && value(self.draft.input.clone().finish()) == value(input))
    }

    fn has_whole_input(&self) -> bool {
        let input = &self.draft.input;
        input.escaped().trim_end_matches([' ', '\\', 'n']).ends_with('}')
            && Raw::checked(&input.clone().finish().decode().into()).is_ok()
    }

    fn extend(&mut self, fragment: Fragment) {
        if self.is_replaced_by(&fragment) {
            self.draft.input = TextBuf::Empty;
        }
        let draft = &mut self.draft;
        if draft.id.is_empty() {
            draft.id = fragment.id;
        }
        if draft.name != fragment.name {
            draft.name.push_str(&fragment.name);
        }
        if let Some(input) = &fragment.input {
            draft.input.push(&CallDraft::input_text(input));
        }
        draft.is_custom |= fragment.is_custom;
        for (key, value) in fragment.extras.iter().filter(|(_, value)| !value.is_null()) {
            draft.extras.set(key, value.on_one_line());
        }
    }
}

impl Fragment {
    fn read(mut call: Object) -> Self {
        let (function, custom) = (call.take("function"), call.take("custom"));
        let is_custom = function.is_none() && custom.is_some();
        let mut body = function.or(custom).and_then(|body| body.object()).unwrap_or_default();
        call.take("type");
        Self {
            index: call
                .take("index")
                .and_then(|index| index.as_str().trim_matches('"').parse().ok()),
            id: call.take("id").and_then(|id| id.parse().ok()).unwrap_or_default(),
            name: body.read("name").unwrap_or_default(),
            input: body
                .take(if is_custom { "input" } else { "arguments" })
                .filter(|input| input.as_str() != "\"\""),
            is_custom,
            extras: call,
        }
    }
}
