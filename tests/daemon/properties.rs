//! What holds for any input, tried on inputs from fixed seeds.

mod edits;
mod kinds;
mod ways;
pub mod wire;

use fastrand::Rng;

use crate::support::*;
use ways::Way;
use wire::{Call, Speech};

/// What framing, quoting and decoding are apt to trip over.
const AWKWARD: [&str; 16] = [
    "word",
    " ",
    "é",
    "😀",
    "日本",
    "\n",
    "\r\n",
    "\"",
    "'''",
    "\\",
    "\\u00",
    "\u{1}",
    "\u{2028}",
    "data: [DONE]\n\n",
    "# }",
    "\u{feff}",
];

fn any_text(dice: &mut Rng) -> String {
    (0..dice.usize(1..5)).map(|_| dice.choice(AWKWARD).unwrap()).collect()
}

/// With so many calls of this tool.
fn any_speech(dice: &mut Rng, tool: &str, calls: usize) -> Speech {
    let call = |_| Call {
        id: format!("call_{}", dice.u32(..)),
        name: tool.into(),
        arguments: json!({"zebra": any_text(dice)}),
    };
    Speech {
        calls: (0..calls).map(call).collect(),
        thought: if dice.bool() { any_text(dice) } else { String::new() },
        text: (0..dice.usize(..4)).map(|_| any_text(dice)).collect(),
    }
}

#[test]
fn a_stream_cut_at_any_byte_gives_the_same_completion() {
    /// Each byte begins a piece at one of the offsets below this.
    const STRIDE: usize = 13;
    let (daemon, mut dice) = (ways::daemon("", ""), Rng::with_seed(1));
    for (way, line_end) in Way::streamed().zip(["\n", "\r\n", "\r", "\n", "\r\n", "\r"]) {
        let speech = Speech {
            thought: AWKWARD.concat(),
            text: AWKWARD.map(String::from).into(),
            ..any_speech(&mut dice, "f", 2)
        };
        let stream = speech.stream(way.dialect).replace('\n', line_end).into_bytes();
        let whole = way.ask(&daemon, [Step::Stream(vec![stream.clone()])]);
        assert_eq!((&whole.text, &whole.thought), (&speech.thought, &speech.thought), "{way:?}");
        assert_eq!(whole.calls[1].1, speech.calls[1].arguments.to_string());

        for (offset, size) in (0..STRIDE).map(|offset| (offset, STRIDE)).chain([(0, 1)]) {
            let pieces = [&stream[..offset]].into_iter().chain(stream[offset..].chunks(size));
            let cut = way.ask(&daemon, [Step::Stream(pieces.map(Vec::from).collect())]);
            assert_eq!(cut, whole, "{way:?}, every {size} bytes from {offset}");
        }
    }
}

#[test]
fn streamed_and_plain_answers_agree_and_so_do_the_requests_behind_them() {
    let daemon = ways::daemon("", "");
    for seed in 0..12 {
        let mut dice = Rng::with_seed(seed);
        let (ours, theirs) = (dice.usize(..3), dice.usize(..3));
        let mut rounds: Vec<_> =
            (1..=ours).map(|calls| any_speech(&mut dice, "mcp__s__echo", calls)).collect();
        rounds.push(any_speech(&mut dice, "f", theirs));
        for way in Way::streamed() {
            let [streamed, plain] = [way, way.plain()].map(|way| {
                let (answer, sent) = (way.hear(&daemon, &rounds), daemon.model.last());
                (answer, sent["messages"].clone(), sent["input"].clone())
            });

            assert_eq!(streamed, plain, "{way:?}, seed {seed}");
            assert_eq!((plain.0.calls.len(), &plain.0.tokens), (theirs, &json!(10 * rounds.len())));
            assert!(plain.0.text.ends_with(&rounds[ours].text.concat()));
        }
    }
}
