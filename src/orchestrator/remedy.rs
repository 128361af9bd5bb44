//! What to try when a round fails before it has said anything. No tool runs again for that.

use super::fit::Keeper;
use super::offer::Offer;
use super::run::Run;
use crate::upstream::{Context, Fault, Route};

/// How many tools one request may leave out because the upstream named them in a refusal.
const MOST_LEFT_OUT: usize = 3;
const MOST_TOO_LONG: u32 = 6;
const SHORTEST_INDEX_TOKENS: usize = 500;

/// What a run has given up so that the upstream takes its rounds.
#[derive(Default)]
pub struct Concessions {
    pub plain_schemas: bool,
    pub left_out: Vec<String>,
}

impl Run {
    /// Takes out something of ours that the upstream may have refused, and says what.
    pub fn concede(&mut self, fault: &Fault, offer: &Offer) -> Option<&'static str> {
        if !offer.tools.is_empty() && fault.may_be_about_schemas() {
            if !std::mem::replace(&mut self.concessions.plain_schemas, true) {
                return Some("with plainer schemas");
            }
            if let Some(name) = blamed_tool(fault, offer)
                .filter(|_| self.concessions.left_out.len() < MOST_LEFT_OUT)
            {
                tracing::warn!(tool = name, "left out a tool that the upstream refuses");
                self.concessions.left_out.push(name.into());
                return Some("without a tool");
            }
        }
        // No provider says beforehand whether a model takes images; a refusal does.
        if fault.may_be_about_images() && self.drop_images() {
            return Some("without images");
        }
        (fault.is_about_request() && self.history.forget_older_turns())
            .then_some("without older results")
    }

    /// After a round of about `sent_tokens` was refused as too long. False if it cannot be shorter.
    pub fn make_room(
        &mut self,
        fault: &Fault,
        sent_tokens: usize,
        route: &Route,
        offer: &Offer,
        keeper: Keeper,
    ) -> bool {
        self.fit.refusals += 1;
        let stated = fault.context_tokens().and_then(|tokens| route.note_context(Some(tokens)));
        // Where it names no limit, or one that we thought we had kept to, all we know is "less".
        let tokens = stated.filter(|stated| *stated < sent_tokens).unwrap_or(sent_tokens * 2 / 3);
        self.fit.context = Some(Context { tokens, is_binding: false });
        let will_defer = !offer.is_deferred
            && offer.shelf.tokens() > SHORTEST_INDEX_TOKENS
            && offer.shelf.defers(Some(tokens));
        self.fit.refusals <= MOST_TOO_LONG
            && (will_defer || self.shrink(sent_tokens - tokens, keeper))
    }

    /// The round was taken, so a plainer schema that it needed is worth remembering.
    pub fn note_success(&self, route: &Route) {
        if self.concessions.plain_schemas && self.concessions.left_out.is_empty() {
            route.keep_schemas_plain();
        }
    }
}

/// By name, or as `tools[3]` or `tools.3`. Ours come first in that list.
fn blamed_tool<'a>(fault: &Fault, offer: &'a Offer) -> Option<&'a str> {
    let Fault::Refused(refusal) = fault else { return None };
    let (tools, message) = (&offer.tools.tools, &refusal.message);
    let by_name =
        tools.iter().filter(|tool| message.contains(&tool.name)).max_by_key(|tool| tool.name.len());
    let by_place =
        || tools.get(refusal.number_after(&["function_declarations[", "tools[", "tools."])?);
    by_name.or_else(by_place).map(|tool| &*tool.name)
}

/// For a refusal of tools as such, which nothing that we could leave out would mend.
pub fn advise(fault: &mut Fault, offer: &Offer) {
    if let (true, Fault::Refused(refusal)) =
        (!offer.tools.is_empty() && fault.is_about_tools(), fault)
    {
        refusal.message += " (toolmux offered its MCP tools. To offer this model none, list it in the upstream's `models_without_tools`, or send `x-toolmux-servers: none`.)";
    }
}
