//! The input is an upstream's event stream.

use std::collections::{HashSet, VecDeque};

use bytes::Bytes;

use super::{assert_json, dice, requests::encode_for_every_dialect};
use crate::json::{Object, Raw, TextBuf, utf8};
use crate::net::EventReader;
use crate::provider::Dialect;
use crate::transcript::{CallIds, CallResult, Delta, Item, Prompt, Spoken, ToolChoice};
use crate::upstream::dialect::{Decoder, Reply, codec};
use crate::upstream::{Fault, mould::Mould};

/// Each dialect, and whether the client speaks it too.
const READERS: [(Dialect, bool); 4] = [
    (Dialect::Chat, false),
    (Dialect::Anthropic, false),
    (Dialect::Responses, false),
    (Dialect::Responses, true),
];

pub fn replies(input: &[u8]) {
    let whole = events([input]);
    assert_eq!(events(input.chunks(dice(input).usize(1..80))), whole);
    for (dialect, is_native) in READERS {
        let read = |with_mould| {
            let (mut decoder, mut deltas) = ((codec(dialect).decoder)(is_native), VecDeque::new());
            let outcome = read_stream(&whole, with_mould, &mut *decoder, &mut deltas);
            outcome.map(|()| finish(decoder, &deltas)).map_err(|fault| fault.to_string())
        };
        let (moulded, plain) = (read(true), read(false));
        assert_eq!(moulded.as_ref().map(|read| &read.0), plain.as_ref().map(|read| &read.0));
        plain.into_iter().for_each(|(_, items)| send_back(&items, dialect, input));

        let (mut decoder, mut deltas) = ((codec(dialect).decoder)(is_native), VecDeque::new());
        if let Some(Ok(reply)) = whole.first().map(|data| Object::parse(&utf8(data.clone())))
            && decoder.read_whole(reply, &mut deltas).is_ok()
        {
            send_back(&finish(decoder, &deltas).1, dialect, input);
        }
    }
}

fn events<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Bytes> {
    let (mut reader, mut events) = (EventReader::default(), Vec::new());
    for piece in pieces {
        reader.feed(Bytes::copy_from_slice(piece));
        events.extend(std::iter::from_fn(|| reader.next_event()));
    }
    reader.feed_end();
    events.extend(reader.next_event());
    assert_eq!(reader.pending_bytes(), 0);
    events
}

fn read_stream(
    events: &[Bytes],
    with_mould: bool,
    decoder: &mut dyn Decoder,
    deltas: &mut VecDeque<Delta>,
) -> Result<(), Fault> {
    let mut mould: Option<Mould> = None;
    for data in events {
        if let Some(text) = mould.as_ref().and_then(|mould| mould.text_of(data)) {
            decoder.read_only_text(text, deltas);
        } else if let Ok(event) = Object::parse(&utf8(data.clone())) {
            if decoder.read_event(event, deltas)? == Reply::Over {
                break;
            }
            let text = decoder.take_only_text().filter(|_| with_mould);
            mould = text.and_then(|text| Mould::around(&text, data));
        }
    }
    Ok(())
}

/// All that came of the reply, for comparing, and what the transcript gains by it.
fn finish(decoder: Box<dyn Decoder>, deltas: &VecDeque<Delta>) -> (String, Vec<Item>) {
    // Missing call ids are made up.
    fastrand::seed(0);
    let turn = decoder.finish(&mut CallIds::default());
    let said = deltas.iter().filter_map(|delta| match delta {
        Delta::Text { text, .. } => Some(text),
        _ => None,
    });
    // Interleaved blocks are said in another order than they are kept.
    assert_eq!(said.collect::<TextBuf>().escaped().len(), turn.text.escaped().len());
    let ids: HashSet<_> = turn.calls.iter().map(|call| &call.id).collect();
    assert!(ids.len() == turn.calls.len() && ids.iter().all(|id| !id.is_empty()));
    assert!(turn.calls.iter().flat_map(|call| &call.arguments).all(Raw::is_object));
    turn.native.iter().chain(&turn.usage).for_each(|raw| assert_json(raw.as_str()));

    let all = format!("{:?}", (deltas, &turn.native, &turn.usage, &turn.finish_reason));
    let results = turn.calls.iter().map(|call| Item::Result(CallResult::error(call, "no")));
    let spoken = Spoken::new("maker".into(), turn.native, &turn.text, &turn.calls);
    (all, [Item::Turn(spoken)].into_iter().chain(results).collect())
}

fn send_back(items: &[Item], maker: Dialect, input: &[u8]) {
    let prompt = Prompt {
        options: Object::default(),
        tools: Vec::new(),
        tool_choice: ToolChoice::Unset,
        stream: false,
        wants_json: false,
        foreign: None,
    };
    encode_for_every_dialect(&prompt, items, Some(maker), input);
}
