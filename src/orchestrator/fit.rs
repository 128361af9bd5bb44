//! Makes the prompt fit the model's context. What is taken out can be read again.

use std::sync::Arc;

use super::offer::Offer;
use super::run::Run;
use crate::config::Limits;
use crate::json::Text;
use crate::net::Via;
use crate::results::{READ_TOOL, Results};
use crate::toolbox::DEFERRED_BYTES;
use crate::transcript::{CallResult, Item};
use crate::upstream::{Context, Exchange, Fault, Route, UpstreamError, estimate_tokens};

/// A result this short would hardly be shorter as a stub.
const SHORTEST_BYTES: usize = 400;
const MOST_INSTRUCTION_BYTES: usize = 16_000;

/// How many bytes each part of the prompt may take.
#[derive(Clone, Copy, PartialEq)]
pub struct Budget {
    /// In tokens.
    pub context: Option<usize>,
    pub index: usize,
    pub instructions: usize,
    pub result: usize,
}

/// What is known of the room that a run's model has.
#[derive(Default)]
pub struct Fit {
    pub context: Option<Context>,
    /// In our own estimate, how large the last round was.
    pub sent_tokens: usize,
    /// How far the model's own count has been above that, in per cent.
    correction: usize,
    pub refusals: u32,
}

/// Where a run's large results are kept.
#[derive(Clone, Copy)]
pub struct Keeper<'a> {
    pub results: &'a Arc<Results>,
    pub caller: &'a str,
}

impl Budget {
    /// At about three bytes a token, the index gets a sixth of a small context and a result a third.
    pub fn new(context: Option<Context>, limits: &Limits) -> Self {
        let context = context.map(|context| context.tokens);
        let within =
            |most: usize, divisor| context.map_or(most, |tokens| most.min(tokens / divisor));
        Self {
            context,
            index: within(DEFERRED_BYTES, 2),
            instructions: within(MOST_INSTRUCTION_BYTES, 4),
            result: within(usize::MAX, 1).max(SHORTEST_BYTES).min(limits.max_result_bytes.get()),
        }
    }
}

impl Fit {
    /// By how many tokens the round crowds the answer out of the context.
    fn excess(&mut self, exchange: &Exchange, answer_tokens: Option<usize>) -> Option<usize> {
        self.sent_tokens = 0;
        let tokens = self.context?.tokens;
        let room = tokens - answer_tokens.unwrap_or(0).clamp(tokens / 8, tokens / 4);
        // No text has more tokens than bytes, and that spares reading most requests.
        if exchange.sent_bytes() >= room {
            self.sent_tokens = self.corrected(exchange.sent_tokens());
        }
        self.sent_tokens.checked_sub(room).filter(|excess| *excess > 0)
    }

    /// If the last round must not be sent as it is.
    fn overflow(&self) -> Option<Fault> {
        let context = self
            .context
            .filter(|context| context.is_binding && self.sent_tokens >= context.tokens)?;
        Some(Fault::TooLong { prompt: self.sent_tokens, context: context.tokens })
    }

    pub fn note_count(&mut self, counted: impl FnOnce() -> Option<usize>) {
        if self.sent_tokens > 0
            && let Some(counted) = counted().filter(|counted| *counted > self.sent_tokens)
        {
            self.correction =
                (counted.saturating_mul(100 + self.correction) / self.sent_tokens).min(400) - 100;
        }
    }

    fn corrected(&self, tokens: usize) -> usize {
        tokens * (100 + self.correction) / 100
    }
}

impl Keeper<'_> {
    /// Cuts the result to its start, if it is over `bytes`.
    pub fn cut(self, result: &mut CallResult, bytes: usize) {
        let whole = result.whole.as_ref().unwrap_or(&result.text);
        if let Some((id, start)) = self.results.cut(self.caller, whole, bytes) {
            result.whole = Some(whole.clone());
            // After a restart, what is cut here may itself be only the start of what is kept.
            (result.kept_as, result.text) = (result.kept_as.take().or(Some(id)), start);
        }
    }

    fn stub(self, result: &mut CallResult) {
        let id = result.kept_as.get_or_insert_with(|| self.results.keep(self.caller, &result.text));
        result.text = Text::new(&format!(
            "[Left out to save room. To see this result, call {READ_TOOL} with id \"{id}\".]"
        ));
        (result.whole, result.images) = (None, Vec::new());
    }
}

impl Run {
    /// The next round, or `None` if it was too long and the run has been made shorter.
    pub fn prepare<'a>(
        &mut self,
        offer: &Offer,
        route: &'a Route,
        maker: &str,
        via: &'a Via,
        keeper: Keeper,
    ) -> Result<Option<Box<Exchange<'a>>>, UpstreamError> {
        let exchange = Exchange::new(route, &self.begin_round(&offer.tools, route, maker), via)?;
        let excess = self.fit.excess(&exchange, self.prompt.max_tokens());
        if excess.is_some_and(|excess| self.shrink(excess, keeper)) {
            return Ok(None);
        }
        match self.fit.overflow() {
            Some(fault) => Err(route.upstream.blame(fault)),
            None => Ok(Some(Box::new(exchange))),
        }
    }

    /// Frees about `excess` tokens: from older results, then by cutting the newest, and last by
    /// forgetting what earlier turns hid. False if there is nothing left to take.
    pub fn shrink(&mut self, excess: usize, keeper: Keeper) -> bool {
        let mut items: Vec<_> =
            self.history.items.iter_mut().chain(&mut self.kept.record.items).collect();
        let is_newest = |item: &&&mut Item| matches!(item, Item::Result(_) | Item::ClientResult(_));
        let older = items.len() - items.iter().rev().take_while(is_newest).count();
        let (older, newest) = items.split_at_mut(older);

        let mut freed = 0;
        for result in shrinkable(older) {
            freed += tokens(result);
            keeper.stub(result);
            freed = freed.saturating_sub(tokens(result));
            if freed >= excess {
                break;
            }
        }
        if freed > 0 {
            return true;
        }
        let mut newest: Vec<_> = shrinkable(newest).collect();
        let all: usize = newest.iter().map(|result| tokens(result)).sum();
        let bytes: usize = newest.iter().map(|result| result.text.escaped().len()).sum();
        let share =
            (bytes * all.saturating_sub(excess) / all.max(1) * 9 / 10).checked_div(newest.len());
        // A stub sends the model to the reader, whose answer must not be a stub again.
        let is_lone_text = matches!(&newest[..], [only] if only.images.is_empty());
        let share =
            share.map(|share| if is_lone_text { share.max(2 * SHORTEST_BYTES) } else { share });
        for result in &mut newest {
            match share.filter(|share| *share > SHORTEST_BYTES) {
                Some(share) => keeper.cut(result, share),
                None => keeper.stub(result),
            }
        }
        let has_shrunk = newest.iter().map(|result| tokens(result)).sum::<usize>() < all;
        has_shrunk || self.history.forget_older_turns()
    }

    pub fn has_cut_results(&self) -> bool {
        let mut items = self.history.items.iter().chain(&self.kept.record.items);
        items.any(|item| matches!(item, Item::Result(result) if result.kept_as.is_some()))
    }
}

fn shrinkable<'a>(items: &'a mut [&mut Item]) -> impl Iterator<Item = &'a mut CallResult> {
    let results = items
        .iter_mut()
        .filter_map(|item| if let Item::Result(result) = item { Some(result) } else { None });
    results
        .filter(|result| result.text.escaped().len() > SHORTEST_BYTES || !result.images.is_empty())
}

fn tokens(result: &CallResult) -> usize {
    let texts = [&result.text].into_iter().chain(result.images.iter().map(|image| &image.url));
    texts.map(|text| estimate_tokens(text.raw().as_str().as_bytes())).sum()
}
