//! Turns input items into messages.
//!
//! Invariant: all that one response put out becomes one message, as it is in Chat Completions, so
//! that memory finds its run in the same way. If it does not, the items stand for themselves.

use serde_json::json;

use super::content::{all_text, lost, message, part};
use super::items::{OUR_LABEL, RESUMED, is_our_id};
use super::{makers, namespaces::Namespaces};
use crate::api::ApiError;
use crate::config::Config;
use crate::json::{Object, Raw, Text, TextBuf, Writer};
use crate::provider::{CallIdForm, Dialect};
use crate::toolbox::assign_names;
use crate::transcript::{
    CallResult, Foreign, Image, Item, Lost, Message, Retold, Verdict, text_of,
};
use crate::upstream::responses::reasoning;
use crate::wording::excerpt;

pub struct Input<'a> {
    config: &'a Config,
    hosted: &'a [String],
    namespaces: &'a Namespaces,
    messages: Vec<Message>,
    answer: Answer,
    /// The servers whose tools the client has been told.
    listed: Vec<String>,
}

/// The items of one response, so far.
#[derive(Default)]
struct Answer {
    items: Vec<Item>,
    resumed: usize,
    lost_reasoning: bool,
    /// All of its text, and its calls and requests for the client.
    seen: Said,
    /// What has come since the last of our calls.
    rest: Said,
    native: Vec<Raw>,
}

#[derive(Default)]
struct Said {
    text: TextBuf,
    calls: Vec<Raw>,
}

impl<'a> Input<'a> {
    pub fn new(
        instructions: Option<Text>,
        config: &'a Config,
        hosted: &'a [String],
        namespaces: &'a Namespaces,
    ) -> Self {
        let messages =
            instructions.iter().map(|text| message("system", text.raw()).into()).collect();
        Self { config, hosted, namespaces, messages, answer: Answer::default(), listed: Vec::new() }
    }

    pub fn finish(mut self) -> Result<(Vec<Message>, Vec<String>), ApiError> {
        self.end_answer();
        match self.messages.is_empty() {
            true => Err(ApiError::invalid(
                "input",
                "`input` must be a text, or a list of one or more items.",
            )),
            false => Ok((self.messages, self.listed)),
        }
    }

    pub fn add(&mut self, raw: &Raw) -> Result<(), ApiError> {
        let invalid = |why: &str| ApiError::invalid("input", format!("In `input`: {why}."));
        let item = raw.object().ok_or_else(|| invalid("an item is not an object"))?;
        match (item.read("type").unwrap_or("message"), item.read("role")) {
            ("message", Some("assistant")) => self.answer.add_message(&item, raw),
            ("message", Some(role @ ("user" | "system" | "developer"))) => {
                let content =
                    item.get("content").ok_or_else(|| invalid("a message has no `content`"))?;
                self.add_message(role, content, raw);
            }
            ("message", _) => {
                return Err(invalid("a message's `role` is user, assistant, system or developer"));
            }
            ("function_call" | "custom_tool_call", _) => {
                self.answer.add_call(&item, self.namespaces.flat_name(&item), raw)
            }
            ("function_call_output" | "custom_tool_call_output", _) => self.add_result(&item, raw),
            ("mcp_list_tools", _) if self.is_ours(&item) => {
                self.listed.extend(item.read("server_label"))
            }
            ("mcp_call", _) if self.is_ours(&item) => self.add_our_call(&item),
            ("mcp_approval_request", _) if self.is_ours(&item) => {
                self.answer.seen.calls.push(Raw::of(&json!({"id": item.get("id")})));
            }
            ("mcp_approval_response", _)
                if self.hosted.is_empty()
                    || item.read("approval_request_id").is_some_and(is_our_id) =>
            {
                let (request, approves) =
                    item.read("approval_request_id").zip(item.read("approve")).ok_or_else(
                        || invalid("an approval needs `approval_request_id` and `approve`"),
                    )?;
                self.add_verdict(Verdict { request, approves, reason: item.read("reason") });
            }
            // Reasoning that we wrote from another dialect's means nothing to a provider.
            ("reasoning", _) if item.read("id").is_some_and(is_our_id) => {}
            ("reasoning", _) if reasoning::is_only_an_id(&item) => {
                self.answer.lost_reasoning = true
            }
            ("reasoning", _) => self.answer.native.push(match makers::find(&item) {
                Some(maker) => reasoning::tagged(raw.clone(), &maker),
                None => raw.clone(),
            }),
            (kind, _) if is_the_models(kind, &item) => self.answer.native.push(raw.clone()),
            (kind, _) => {
                let is_result = kind.ends_with("_output") || kind.ends_with("_response");
                let chat = message(if is_result { "tool" } else { "user" }, &Raw::of(kind));
                self.push(
                    chat,
                    raw,
                    Err(lost(&format!("item of the type `{}`", excerpt(kind, 100)))),
                );
            }
        }
        Ok(())
    }

    fn is_ours(&self, item: &Object) -> bool {
        item.read("id").is_some_and(is_our_id)
            || item.read("server_label").is_some_and(|label: String| {
                (label == OUR_LABEL || self.config.servers.contains_key(&label))
                    && !self.hosted.contains(&label)
            })
    }

    fn add_message(&mut self, role: &str, content: &Raw, raw: &Raw) {
        if role == "user" {
            let parts =
                content.list().map(|parts| parts.iter().map(part).collect::<Result<Vec<_>, _>>());
            let (content, outcome) = match parts {
                Some(Ok(parts)) => (Writer::raw_list(&parts), Ok(())),
                other => (content.clone(), other.transpose().map(drop)),
            };
            let chat = message(role, &content);
            return self.push(chat.clone(), raw, outcome.map(|()| Item::Message(chat)));
        }
        // Many templates know no developer, and refuse a second system message.
        self.end_answer();
        let (mut text, only) = (
            all_text(content, "\n"),
            (self.messages.len() == 1).then(|| self.messages[0].chat.object()).flatten(),
        );
        if let Some(first) = only.filter(|first| first.read("role") == Some("system")) {
            text = Text::new(&format!("{}\n\n{}", text_of(&first), text.decode()));
            self.messages.clear();
        }
        self.messages.push(message("system", text.raw()).into());
    }

    fn add_result(&mut self, item: &Object, raw: &Raw) {
        let output = item.get("output").unwrap_or(Text::EMPTY.raw()).clone();
        let (call_id, text) =
            (item.read::<String>("call_id").unwrap_or_default(), all_text(&output, "\n"));
        let chat = Writer::raw_object(|out| {
            out.field("role", "tool");
            out.field("tool_call_id", &call_id);
            out.field("content", &text);
        });
        let attached = output.objects().filter(|part| part.get("text").is_none());
        let images: Option<Vec<_>> = attached
            .map(|part| Some(Image { url: part.text("image_url")?, label: "image".into() }))
            .collect();
        let plain = match images {
            None => Err(lost("files in a function's output")),
            Some(images) if images.is_empty() => Ok(Item::ClientResult(chat.clone())),
            Some(images) => {
                let text = TextBuf::from_iter([&text, &Text::new("\n[image, attached]")]).finish();
                Ok(Item::Result(CallResult { images, ..CallResult::new(call_id, text) }))
            }
        };
        self.push(chat, raw, plain);
    }

    /// Becomes a call and its result again.
    fn add_our_call(&mut self, item: &Object) {
        let (label, tool): (String, String) =
            (item.read("server_label").unwrap_or_default(), item.read("name").unwrap_or_default());
        let name = match &*label {
            OUR_LABEL if !self.config.servers.contains_key(OUR_LABEL) => tool,
            _ => assign_names(&self.config.settings.tool_name_format, &[(&label, &tool)]).remove(0),
        };
        let place = format!("{}.{}", self.messages.len(), self.answer.items.len());
        let id = CallIdForm::Nine.substitute(&place).unwrap_or(place);
        let arguments = item
            .text("arguments")
            .filter(|text| !text.is_blank())
            .unwrap_or_else(|| Text::new("{}"));
        let answer = &mut self.answer;
        let mut said = std::mem::take(&mut answer.rest);
        said.calls.push(Raw::of(&json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})));
        // Reasoning is refused without the item that followed it, and the rest is in `said`.
        answer.native.retain(|item| {
            !matches!(
                item.object().unwrap_or_default().read("type"),
                None | Some("message" | "reasoning")
            )
        });
        answer.end_rest();

        let error = item
            .object("error")
            .and_then(|error| error.get("content").or(error.get("message")).cloned());
        let output = item
            .get("output")
            .or(error.as_ref())
            .or(item.get("error"))
            .map(|output| all_text(output, "\n"));
        let text = output
            .filter(|text| !text.is_blank())
            .unwrap_or_else(|| Text::new("(The tool returned no output.)"));
        let result =
            CallResult { kept_as: crate::results::id_in(&text), ..CallResult::new(id, text) };
        answer.items.extend([Item::Message(said.into_message()), Item::Result(result)]);

        if item.get("approval_request_id").is_some()
            || item.read("id").is_some_and(|id: &str| id.starts_with(RESUMED))
        {
            answer.resumed = answer.items.len();
        }
    }

    fn add_verdict(&mut self, verdict: Verdict) {
        self.end_answer();
        if self.messages.last().is_none_or(|last| last.verdicts().is_empty()) {
            self.messages.push(Message {
                chat: message("user", &Raw::of(&verdict.request)),
                retold: Some(Box::default()),
            });
        }
        let last = self.messages.last_mut().and_then(|last| last.retold.as_mut());
        last.into_iter().zip([verdict]).for_each(|(retold, verdict)| retold.verdicts.push(verdict));
    }

    fn push(&mut self, chat: Raw, native: &Raw, plain: Result<Item, Lost>) {
        self.end_answer();
        let items = vec![foreign(vec![native.clone()], plain.map(Some))];
        self.messages
            .push(Message { chat, retold: Some(Retold { items, ..Retold::default() }.into()) });
    }

    fn end_answer(&mut self) {
        // Most answers have none of our items, and then the two are the same.
        let is_plain = self.answer.items.is_empty()
            && self.answer.seen.calls.len() == self.answer.rest.calls.len();
        let rest = self.answer.end_rest().filter(|_| is_plain);
        let Answer { items, resumed, seen, .. } = std::mem::take(&mut self.answer);
        if !items.is_empty() || !seen.is_empty() {
            let chat = rest.unwrap_or_else(|| seen.into_message());
            self.messages.push(Message {
                chat,
                retold: Some(Retold { items, resumed, verdicts: Vec::new() }.into()),
            });
        }
    }
}

impl Answer {
    fn add_message(&mut self, item: &Object, raw: &Raw) {
        let text = item.get("content").map(|content| all_text(content, "")).unwrap_or_default();
        for said in [&mut self.seen, &mut self.rest] {
            if !said.text.is_empty() {
                said.text.push(&Text::new("\n\n"));
            }
            said.text.push(&text);
        }
        self.keep(item, raw);
    }

    fn add_call(&mut self, item: &Object, flat_name: Option<Raw>, raw: &Raw) {
        let is_custom = item.read("type") == Some("custom_tool_call");
        let (kind, input) = if is_custom { ("custom", "input") } else { ("function", "arguments") };
        let call = Writer::raw_object(|out| {
            out.optional("id", item.get("call_id"));
            out.field("type", kind);
            out.key(kind).object(|out| {
                out.optional("name", flat_name.as_ref().or(item.get("name")));
                out.optional(input, item.get(input));
            });
        });
        self.seen.calls.push(call.clone());
        self.rest.calls.push(call);
        self.keep(item, raw);
    }

    /// A provider would look for an id of ours in its own store.
    fn keep(&mut self, item: &Object, raw: &Raw) {
        if !self.lost_reasoning && !item.read("id").is_some_and(is_our_id) {
            return self.native.push(raw.clone());
        }
        let mut item = item.clone();
        item.take("id");
        self.native.push(item.into_raw());
    }

    fn end_rest(&mut self) -> Option<Raw> {
        let (said, native) = (std::mem::take(&mut self.rest), std::mem::take(&mut self.native));
        let plain = (!said.is_empty()).then(|| said.into_message());
        self.items.extend(
            (!native.is_empty()).then(|| foreign(native, Ok(plain.clone().map(Item::Message)))),
        );
        plain
    }
}

impl Said {
    fn is_empty(&self) -> bool {
        self.text.is_empty() && self.calls.is_empty()
    }

    fn into_message(self) -> Raw {
        Writer::raw_object(|out| {
            out.field("role", "assistant");
            let has_only_calls = self.text.is_empty() && !self.calls.is_empty();
            let text = self.text.finish();
            out.field("content", &if has_only_calls { Raw::NULL } else { text.raw().clone() });
            out.optional(
                "tool_calls",
                (!self.calls.is_empty()).then(|| Writer::raw_list(&self.calls)).as_ref(),
            );
        })
    }
}

/// Whether the client answers a request for approval after the last response.
pub fn ends_with_verdicts(messages: &[Message]) -> bool {
    let is_answer =
        |message: &&Message| message.chat.as_str().starts_with(r#"{"role":"assistant""#);
    messages
        .iter()
        .rev()
        .take_while(|message| !is_answer(message))
        .any(|message| !message.verdicts().is_empty())
}

/// What the provider's model did by itself, which another can do without.
fn is_the_models(kind: &str, item: &Object) -> bool {
    kind.starts_with("reasoning")
        || kind.ends_with("_call")
        || ["mcp_list_tools", "mcp_approval_request"].contains(&kind)
        || item.read("execution") == Some("server")
}

fn foreign(native: Vec<Raw>, plain: Result<Option<Item>, Lost>) -> Item {
    Item::Foreign(Foreign { api: Dialect::Responses, native, plain }.into())
}
