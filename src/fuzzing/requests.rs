//! The input is the body of a client's request.

use std::sync::Arc;

use bytes::Bytes;
use bytestring::ByteString;
use serde_json::{Map, Value};

use super::{PROVIDERS, assert_json, config::BLANK, dice};
use crate::api::chat::ChatRequest;
use crate::api::responses::{Input, Request};
use crate::json::{Object, Raw, Text, TextBuf, Writer, utf8};
use crate::provider::Dialect;
use crate::transcript::{Item, Message, Prompt, ToolDefinition, ToolList};
use crate::upstream::{Round, dialect::codec};

pub fn requests(input: &[u8]) {
    let body = utf8(Bytes::copy_from_slice(input));
    check_object(&body);
    let chat = ChatRequest::parse(&body).ok().map(|chat| (chat.prompt, chat.messages));
    for (prompt, messages) in chat.into_iter().chain(read_as_responses(&body)) {
        let mut items = Vec::new();
        for message in &messages {
            assert_json(message.chat.as_str());
            message.add_to(&mut items, Item::Message);
        }
        encode_for_every_dialect(&prompt, &items, None, input);
    }
}

/// Our shallow reading agrees with serde's full one.
fn check_object(body: &ByteString) {
    let ours = Object::parse(body);
    ours.iter().flat_map(Object::iter).filter_map(|(_, value)| value.text()).for_each(check_text);
    if let Ok(theirs) = serde_json::from_str::<Map<String, Value>>(body) {
        let written = ours.expect("serde reads it").into_raw().on_one_line();
        assert_eq!(written.parse::<Map<_, _>>().ok(), Some(theirs));
    }
}

fn check_text(text: Text) {
    let (plain, repaired) = (text.decode(), text.clone().repaired());
    assert_eq!(repaired.raw().parse::<String>().ok().as_ref(), Some(&plain));
    assert_eq!(text.decoded_len(), plain.len());
    assert_eq!(repaired.start(5), plain.chars().take(5).collect::<String>());
    assert!(!text.is_blank() || plain.trim().is_empty());
    let pieces: Vec<_> = text.pieces(7).collect();
    assert_eq!(pieces.iter().collect::<TextBuf>().finish().decode(), plain);
}

fn read_as_responses(body: &ByteString) -> Option<(Prompt, Vec<Message>)> {
    let request = Request::parse(body).ok()?;
    assert_json([b"{", &request.echo[..], b"}"].concat());
    let mut input =
        Input::new(request.instructions, &BLANK, &request.servers.hosted, &request.namespaces);
    request.items.iter().try_for_each(|item| input.add(item)).ok()?;
    Some((request.prompt, input.finish().ok()?.0))
}

/// What is not refused must be JSON. `maker` is the dialect that the model's turns came in.
pub fn encode_for_every_dialect(
    prompt: &Prompt,
    items: &[Item],
    maker: Option<Dialect>,
    input: &[u8],
) {
    let mut dice = dice(input);
    let (name, parameters) = ("mcp__s__t".into(), Raw::EMPTY_OBJECT);
    let tool = Arc::new(ToolDefinition { name, description: None, parameters });
    let (ours, none) = (ToolList::new(vec![tool]), ToolList::new(Vec::new()));
    for dialect in [Dialect::Chat, Dialect::Responses, Dialect::Anthropic] {
        let quirks = &PROVIDERS[dice.usize(..PROVIDERS.len())];
        let (our_tools, withheld) =
            [(&ours, &none), (&none, &ours), (&none, &none)][dice.usize(..3)];
        let round = Round {
            prompt,
            items: [items, &[]],
            model: "m",
            maker: if maker == Some(dialect) { "maker" } else { "another" },
            quirks,
            schema_rules: &quirks.schema,
            our_tools,
            withheld,
            defers_format: dice.bool(),
        };
        let mut outcome = Ok(());
        let request =
            Writer::build(|out| out.object(|out| outcome = (codec(dialect).encode)(&round, out)));
        if outcome.is_ok() {
            assert_json(request.into_bytes());
        }
    }
}
