//! One reply of a model, as each of the three dialects spells it.

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Chat,
    Responses,
    Anthropic,
}

#[derive(Clone, Debug, Default)]
pub struct Speech {
    pub thought: String,
    /// In the pieces that a stream has.
    pub text: Vec<String>,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

impl Dialect {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Anthropic];

    /// Its `api`, and the name of its upstream.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn model(self) -> String {
        format!("{}/m", self.name())
    }

    /// An upstream for each dialect, as lines for `config.toml`.
    pub fn upstreams(url: &str, more: &str) -> String {
        let line =
            |api| format!("upstreams.{api} = {{ base_url = {url:?}, api = {api:?}{more} }}\n");
        Self::ALL.map(Self::name).map(line).concat()
    }

    /// The texts of the tool results in a request.
    pub fn results(self, request: &Value) -> Vec<String> {
        let list = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let messages = list(&request["messages"]);
        let (items, mark, key) = match self {
            Self::Chat => (messages, "tool_call_id", "content"),
            Self::Responses => (list(&request["input"]), "output", "output"),
            Self::Anthropic => {
                let blocks = messages.iter().flat_map(|message| list(&message["content"]));
                (blocks.collect(), "tool_use_id", "content")
            }
        };
        let text = |value: &Value| value.as_str().or(value[0]["text"].as_str()).unwrap().to_owned();
        items.iter().filter(|item| item.get(mark).is_some()).map(|item| text(&item[key])).collect()
    }
}

impl Speech {
    pub fn saying(text: &str) -> Self {
        Self { text: text.split_inclusive(' ').map(str::to_owned).collect(), ..Self::default() }
    }

    pub fn step(&self, dialect: Dialect, is_streamed: bool) -> Step {
        match is_streamed {
            true => Step::Stream(vec![self.stream(dialect).into()]),
            false => Step::json(200, self.whole(dialect)),
        }
    }

    pub fn whole(&self, dialect: Dialect) -> Value {
        let usage = json!({"input_tokens": 7, "output_tokens": 3});
        match dialect {
            Dialect::Chat => {
                let message = json!({"reasoning_content": self.thought, "content": self.text.concat(), "tool_calls": self.chat_calls()});
                json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}})
            }
            Dialect::Responses => {
                json!({"status": "completed", "output": self.items(), "usage": usage})
            }
            Dialect::Anthropic => {
                json!({"content": self.blocks(), "stop_reason": "end_turn", "usage": usage})
            }
        }
    }

    pub fn stream(&self, dialect: Dialect) -> String {
        let frame = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let end = if dialect == Dialect::Chat { "data: [DONE]\n\n" } else { "" };
        self.events(dialect).iter().map(frame).collect::<String>() + end
    }

    pub fn events(&self, dialect: Dialect) -> Vec<Value> {
        let (whole, mut events) = (self.whole(dialect), Vec::new());
        match dialect {
            Dialect::Chat => {
                events.push(delta(json!({"role": "assistant", "reasoning_content": self.thought})));
                events.extend(self.text.iter().map(|text| delta(json!({"content": text}))));
                for (index, Call { id, name, arguments }) in self.calls.iter().enumerate() {
                    let [start, rest] = halves(arguments);
                    events.push(delta(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": start}}]})));
                    events.push(delta(
                        json!({"tool_calls": [{"index": index, "function": {"arguments": rest}}]}),
                    ));
                }
                events.push(json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": whole["usage"]}));
            }
            Dialect::Responses => {
                self.items().iter().for_each(|item| self.stream_item(item, &mut events));
                events.push(json!({"type": "response.completed", "response": whole}));
            }
            Dialect::Anthropic => {
                events.push(json!({"type": "message_start", "message": {"usage": {"input_tokens": 7, "output_tokens": 1}}}));
                for (index, block) in self.blocks().into_iter().enumerate() {
                    self.stream_block(index, block, &mut events);
                }
                events.push(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}}));
                events.push(json!({"type": "message_stop"}));
            }
        }
        events
    }

    fn chat_calls(&self) -> Vec<Value> {
        let spell = |made: &Call| call(&made.id, &format!("/{}", made.name), &made.arguments);
        self.calls.iter().map(spell).collect()
    }

    /// The thought and the text, if there are any, and then the calls.
    fn parts(&self, thought: Value, text: Value, call: fn(&Call) -> Value) -> Vec<Value> {
        let thought = (!self.thought.is_empty()).then_some(thought);
        let text = (!self.text.is_empty()).then_some(text);
        thought.into_iter().chain(text).chain(self.calls.iter().map(call)).collect()
    }

    fn items(&self) -> Vec<Value> {
        self.parts(
            json!({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": self.thought}], "encrypted_content": "sealed"}),
            json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [{"type": "output_text", "text": self.text.concat(), "annotations": []}]}),
            |call| json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments.to_string()}),
        )
    }

    fn blocks(&self) -> Vec<Value> {
        self.parts(
            json!({"type": "thinking", "thinking": self.thought, "signature": "sealed"}),
            json!({"type": "text", "text": self.text.concat()}),
            |call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}),
        )
    }

    fn stream_item(&self, item: &Value, events: &mut Vec<Value>) {
        let (kind, key, pieces) = match item["type"].as_str() {
            Some("reasoning") => ("reasoning_summary_text", "summary", vec![self.thought.clone()]),
            Some("message") => ("output_text", "content", self.text.clone()),
            _ => (
                "function_call_arguments",
                "arguments",
                vec![item["arguments"].as_str().unwrap().into()],
            ),
        };
        let mut begun = item.clone();
        begun[key] = if item[key].is_array() { json!([]) } else { json!("") };
        events.push(json!({"type": "response.output_item.added", "item": begun}));
        for piece in pieces {
            events.push(json!({"type": format!("response.{kind}.delta"), "item_id": item["id"], "delta": piece}));
        }
        events.push(json!({"type": "response.output_item.done", "item": item}));
    }

    fn stream_block(&self, index: usize, mut block: Value, events: &mut Vec<Value>) {
        let kind = block["type"].as_str().unwrap().to_owned();
        let mut empty = |key: &str, blank: Value| std::mem::replace(&mut block[key], blank);
        let deltas: Vec<_> = match &*kind {
            "thinking" => ["thinking", "signature"]
                .map(|key| json!({"type": format!("{key}_delta"), key: empty(key, json!(""))}))
                .into(),
            "text" => {
                empty("text", json!(""));
                self.text.iter().map(|text| json!({"type": "text_delta", "text": text})).collect()
            }
            _ => halves(&empty("input", json!({})))
                .map(|half| json!({"type": "input_json_delta", "partial_json": half}))
                .into(),
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        for delta in deltas {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
}

fn halves(arguments: &Value) -> [String; 2] {
    let text = arguments.to_string();
    let (start, rest) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [start.into(), rest.into()]
}
