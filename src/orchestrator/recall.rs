//! Puts back what a conversation's earlier runs hid from the client.
//!
//! Invariant: a miss is harmless. The client's own message then stands as it came.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::consent::Answers;
use super::kept::Kept;
use super::record::{Ending, Record};
use super::report::CallReport;
use super::{Step, Task, question};
use crate::json::Raw;
use crate::memory::{Memory, Place, Role, Scope, Visible};
use crate::store::Stamp;
use crate::transcript::{Call, CallIds, Item, Message};

const NOT_APPROVED: &str = "The call did not run, because the user did not approve it in time.";

/// The earlier runs, by the position of the message that each one wrote.
#[derive(Default)]
pub struct Recalled {
    pub visible: Vec<Visible>,
    /// The run behind the assistant's last message.
    pub parent: Option<Stamp>,
    records: BTreeMap<usize, (Stamp, Raw, Record)>,
}

/// The conversation as the model is to get it.
#[derive(Default)]
pub struct History {
    pub items: Vec<Item>,
    /// How many items, and which of the client's messages, come before the user's last question.
    older: Option<(usize, Vec<Message>)>,
}

impl Recalled {
    pub async fn find(memory: &Memory, task: &Task) -> Self {
        let Some(scope) = task.scope else { return Self::default() };
        let visible = memory.read(&task.messages);
        let mut found = memory.recognise(scope, &visible).await;
        let parent =
            found.first().filter(|run| Some(run.at) == last_answer(&visible)).map(|run| run.id);

        found.retain(|run| run.has_record);
        if found.is_empty() {
            return Self { visible, parent, ..Self::default() };
        }
        let bodies = memory.bodies(&found.iter().map(|run| run.id).collect::<Vec<_>>()).await;
        let (reader, mut ids) = (task.routes[0].reader(), HashSet::new());
        let records = found.into_iter().zip(bodies).filter_map(|(run, body)| {
            let record: Record = body.as_ref()?.parse().ok()?;
            let may_read = task.shares_memory || record.readers.contains(&reader);
            // Two runs that never saw each other may have used one id, which upstreams refuse.
            let is_usable = may_read
                && !record.items.is_empty()
                && record.turn_call_ids().flatten().all(|id| ids.insert(id.clone()));
            is_usable.then_some((run.at, (run.id, body?, record)))
        });
        Self { records: records.collect(), visible, parent }
    }

    /// Claims the question that the last message answers, if there is one. Only one request can.
    pub async fn claim_question(
        &mut self,
        memory: &Arc<Memory>,
        messages: &[Message],
    ) -> Option<Box<(Kept, Answers)>> {
        let at = last_answer(&self.visible)?;
        let is_last = self.visible.iter().skip(at + 2).all(|message| message.role == Role::System);
        let answer = self
            .answer_after(at, messages)
            .filter(|answer| is_last || matches!(answer, Answers::Items(_)))?;
        let (id, old, record) = self.records.get_mut(&at)?;
        let question = record
            .question
            .as_mut()
            .filter(|question| !question.is_answered && Stamp::now() < question.expires)?;
        (question.is_answered, record.is_current) = (true, false);
        if !memory.amend(*id, Some(old), record.written()) {
            return None;
        }
        let claimed = Box::new((Kept::reopened(std::mem::take(record), memory, *id), answer));
        // Or a crash could bring the question back after the call has run.
        memory.sync().await;
        Some(claimed)
    }

    /// What came of the question, if an earlier attempt at this request has answered it.
    pub fn answered(&self, messages: &[Message]) -> Option<(Vec<Step>, Vec<CallReport>)> {
        let at =
            last_answer(&self.visible).filter(|at| self.answer_after(*at, messages).is_some())?;
        let (.., record) = self.records.get(&at)?;
        record.question.as_ref().filter(|question| question.is_answered)?;
        let mut steps = record.recap();
        steps.retain_mut(|step| {
            let Step::Called { call, .. } = step else { return false };
            (call.approval, call.is_resumed) = (record.request_for(&call.id), true);
            record.last_call_ids().contains(&call.id)
        });
        Some((steps, record.report.calls.clone()))
    }

    /// Whether the client answers a request for approval that we have no record of.
    pub fn has_stray_verdict(&self, messages: &[Message]) -> bool {
        let last = last_answer(&self.visible);
        let question = last.and_then(|at| self.records.get(&at)?.2.question.as_ref());
        let next = last.map_or(0, |at| at + 1);
        messages.iter().enumerate().skip(next).any(|(at, message)| {
            let is_known =
                |id| at == next && question.is_some_and(|question| question.requests.contains(id));
            !message.verdicts().iter().all(|verdict| is_known(&verdict.request))
        })
    }

    /// Where the answer stands in its conversation.
    pub fn place(
        &self,
        memory: &Memory,
        scope: Scope,
        record: &mut Record,
        ids: &mut CallIds,
    ) -> Place {
        let said = record.said.decode();
        let requests = record.question.iter().flat_map(|question| &question.requests);
        let calls = record.ending.as_mut().map_or(&mut [][..], |ending| &mut ending.calls);
        let place = |calls: &[Call]| {
            Place::new(
                scope,
                &self.visible,
                &Visible::answer(
                    &said,
                    calls.iter().map(|call| &*call.id).chain(requests.clone().map(|id| &**id)),
                ),
                self.parent,
            )
        };
        // With ids such as `call_0`, two chats can reach the very same reply. Then the client's
        // results could not be joined to ours, and the model would make our calls again.
        if !calls.is_empty()
            && !record.report.calls.is_empty()
            && !record.is_current
            && memory.has_answered_so(&place(calls))
        {
            calls.iter_mut().for_each(|call| call.id = ids.claim(""));
        }
        place(calls)
    }

    /// Takes back the record of [`Self::claim_question`].
    pub fn restore(&mut self, answered: Record) {
        if let Some(mut last) = self.records.last_entry() {
            last.get_mut().2 = answered;
        }
    }

    pub fn assemble(&mut self, mut messages: Vec<Message>) -> (History, CallIds) {
        let (mut history, mut ids, mut at) = (History::default(), CallIds::default(), 0);
        history.items.reserve_exact(messages.len());
        let mut last_question = (0, 0);
        let oldest_recalled = self.records.keys().next().copied();
        while at < messages.len() {
            let is_answered = self.answer_after(at, &messages).is_some();
            let Some((.., mut record)) = self.records.remove(&at) else {
                if self.visible.get(at).is_some_and(|message| message.role == Role::User)
                    && messages[at].verdicts().is_empty()
                {
                    last_question = (history.items.len(), at);
                }
                messages[at].add_to(&mut history.items, Item::Message);
                at += 1;
                continue;
            };
            ids.known.extend(record.turn_call_ids().flatten().cloned());
            messages
                .get_mut(at + 2)
                .filter(|_| is_answered)
                .into_iter()
                .for_each(Message::drop_resumed);
            record.give_up_started();
            record.close_calls(NOT_APPROVED);
            // The model sees neither our question nor its answer, only what came of them.
            at += 1 + usize::from(
                is_answered
                    && record.question.as_ref().is_some_and(|question| question.is_answered),
            );
            let results =
                self.visible[at..].iter().take_while(|message| message.role == Role::Tool).count();
            join(record, &messages[at..at + results], &mut history.items);
            at += results;
        }
        let (items, older) = last_question;
        history.older = oldest_recalled
            .filter(|&oldest| oldest < older)
            .map(|_| (items, messages[..older].to_vec()));
        ids.messages = messages;
        (history, ids)
    }

    fn answer_after(&self, at: usize, messages: &[Message]) -> Option<Answers> {
        let (question, next) = (self.records.get(&at)?.2.question.as_ref()?, messages.get(at + 1)?);
        match next.verdicts() {
            [] if question.requests.is_empty() && self.visible[at + 1].role == Role::User => {
                question::answer_in(&next.chat).map(Answers::Words)
            }
            [] => None,
            verdicts => Some(Answers::Items(verdicts.to_vec())),
        }
    }
}

impl History {
    /// Goes back to what the client sent for the earlier turns, and says whether that differs.
    pub fn forget_older_turns(&mut self) -> bool {
        let Some((count, messages)) = self.older.take() else { return false };
        let newer = self.items.split_off(count);
        self.items.clear();
        messages.iter().for_each(|message| message.add_to(&mut self.items, Item::Message));
        self.items.extend(newer);
        true
    }
}

fn last_answer(messages: &[Visible]) -> Option<usize> {
    messages.iter().rposition(|message| message.role == Role::Assistant)
}

/// Adds a run's items, with our results and the client's in the order of the calls.
fn join(mut record: Record, client_results: &[Message], items: &mut Vec<Item>) {
    let order = record.last_call_ids().to_vec();
    let after_turn = record
        .items
        .iter()
        .rposition(|item| matches!(item, Item::Turn(_)))
        .map_or(0, |turn| turn + 1);
    let ours = record.items.split_off(after_turn).into_iter().map(|item| match &item {
        Item::Result(result) => (result.call_id.clone(), vec![item]),
        _ => (String::new(), vec![item]),
    });
    let ending = record.ending.unwrap_or_default();
    let mut results: Vec<_> =
        ours.chain(client_results.iter().map(|message| client_result(message, &ending))).collect();
    results
        .sort_by_key(|(id, _)| order.iter().position(|called| called == id).unwrap_or(usize::MAX));
    items.extend(record.items);
    items.extend(results.into_iter().flat_map(|(_, item)| item));
}

fn client_result(sent: &Message, ending: &Ending) -> (String, Vec<Item>) {
    let mut message = sent.chat.object().unwrap_or_default();
    let given: String = message.read("tool_call_id").unwrap_or_default();
    match ending
        .calls
        .iter()
        .zip(&ending.call_ids)
        .find(|(call, id)| call.id == given && **id != given)
    {
        Some((_, id)) => {
            message.set("tool_call_id", Raw::of(id));
            (id.clone(), vec![Item::ClientResult(message.into_raw())])
        }
        None => {
            let mut items = Vec::new();
            sent.add_to(&mut items, Item::ClientResult);
            (given, items)
        }
    }
}
