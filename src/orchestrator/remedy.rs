//! What to try when a round fails before it has said anything. No tool runs again for that.

use super::fit::Keeper;
use super::offer::Offer;
use super::run::Run;
use super::{Cause, RunError};
use crate::upstream::{Context, Fault, Route, UpstreamError};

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

/// A round that brought no answer.
pub struct Failed {
    pub error: UpstreamError,
    pub has_output: bool,
    /// If it was refused as too long.
    pub sent_tokens: Option<usize>,
    /// Whether we knew which provider we were writing for.
    pub was_recognised: bool,
}

impl Run {
    /// Changes what it takes for another try to be worth making, or ends the run.
    pub fn recover(
        &mut self,
        failed: Failed,
        routes: &[Route],
        offer: &Offer,
        keeper: Keeper,
    ) -> Result<(), RunError> {
        let Failed { mut error, has_output, sent_tokens, was_recognised } = failed;
        let (route, fault) = (&routes[self.model], &error.fault);
        let how = if has_output {
            None
        } else if sent_tokens.is_some_and(|sent| self.make_room(fault, sent, route, offer, keeper))
        {
            Some("shorter")
        } else if !was_recognised && route.is_recognised() {
            Some("now that it is known")
        } else {
            self.concede(fault, offer)
        };
        if let Some(how) = how {
            tracing::info!(upstream = error.upstream, "asking for a round again, {how}");
            return Ok(());
        }
        if !fault.is_about_request() {
            if let Some(next) = routes.get(self.model + 1).filter(|_| !has_output) {
                let (failed, next) = (error.upstream, &next.upstream.name);
                tracing::warn!(failed, next, "falling back to the profile's next model");
                self.model += 1;
                return Ok(());
            }
            self.kept.note_failure();
        }
        advise(&mut error.fault, offer);
        Err(Cause::Upstream(error).after(&self.kept.record))
    }

    /// Takes out something of ours that the upstream may have refused, and says what.
    fn concede(&mut self, fault: &Fault, offer: &Offer) -> Option<&'static str> {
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
        // Anthropic ties thinking to all that came before it, which we may have cut since.
        if fault.is_about_request() && fault.mentions(&["thinking"]) && self.drop_native_turns() {
            return Some("without earlier reasoning");
        }
        // No provider says beforehand whether a model takes images; a refusal does.
        if fault.may_be_about_images() && self.drop_images() {
            return Some("without images");
        }
        (fault.is_about_request() && self.history.forget_older_turns())
            .then_some("without older results")
    }

    /// After a round of about `sent_tokens` was refused as too long. False if it cannot be shorter.
    fn make_room(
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
fn advise(fault: &mut Fault, offer: &Offer) {
    if let (true, Fault::Refused(refusal)) =
        (!offer.tools.is_empty() && fault.is_about_tools(), fault)
    {
        refusal.message += " (toolmux offered its MCP tools. To offer this model none, list it in the upstream's `models_without_tools`, or send `x-toolmux-servers: none`.)";
    }
}
