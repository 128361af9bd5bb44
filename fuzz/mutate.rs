//! Changes a line of JSON as a tree, because few changes of its bytes get past the parser.

use fastrand::Rng;
use serde_json::{Value, json};

/// Defines the fuzzer's entry points for one function of `toolmux::fuzzing`.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(|input: &[u8]| toolmux::fuzzing::$name(input));
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
            $crate::mutate(data, size, most, seed)
        });
    };
}

pub fn mutate(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let mut dice = Rng::with_seed(seed.into());
    let changed = (dice.u8(..4) > 0).then(|| change_a_line(&data[..size], &mut dice)).flatten();
    match changed.filter(|changed| changed.len() <= most) {
        Some(changed) => {
            data[..changed.len()].copy_from_slice(changed.as_bytes());
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, most),
    }
}

fn change_a_line(input: &[u8], dice: &mut Rng) -> Option<String> {
    let text = str::from_utf8(input).ok()?;
    let lines: Vec<_> = text.lines().filter_map(|line| Some(&line[line.find('{')?..])).collect();
    let line = *dice.choice(&lines)?;
    let mut tree: Value = serde_json::from_str(line).ok()?;
    let mut donors = serde_json::from_str(dice.choice(&lines)?).ok()?;
    let donor = any_node(&mut donors, dice).take();
    match (any_node(&mut tree, dice), dice.u8(..4)) {
        (Value::Object(members), 0) => members.retain(|_, _| dice.u8(..4) > 0),
        (Value::Object(members), 1 | 2) => members.extend(donor.as_object()?.clone()),
        (Value::Array(items), 0) => dice.shuffle(items),
        (Value::Array(items), 1) => items.push(dice.choice(&*items)?.clone()),
        (Value::String(text), 0 | 1) => {
            let (size, mut bytes) = (text.len(), text.clone().into_bytes());
            bytes.resize(size + 32, 0);
            let size = libfuzzer_sys::fuzzer_mutate(&mut bytes, size, size + 32);
            *text = String::from_utf8_lossy(&bytes[..size]).into();
        }
        (node, 2) => *node = donor,
        (node, _) => {
            let odd = json!([null, true, 0, -1, 1.5, u64::MAX, "", " ", "é😀\n\"", [], [null], {}]);
            *node = dice.choice(odd.as_array()?)?.clone();
        }
    }
    Some(text.replacen(line, &tree.to_string(), 1))
}

fn any_node<'a>(node: &'a mut Value, dice: &mut Rng) -> &'a mut Value {
    let size = node.as_object().map(|all| all.len()).or(node.as_array().map(Vec::len));
    let Some(size) = size.filter(|&size| size > 0 && dice.u8(..5) > 0) else { return node };
    let inner = match node {
        Value::Object(members) => members.values_mut().nth(dice.usize(..size)),
        list => list.get_mut(dice.usize(..size)),
    };
    any_node(inner.expect("it has that many"), dice)
}
