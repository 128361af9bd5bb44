//! Gives tools names that every provider takes.
//!
//! Invariant: names are legal and distinct, and depend on the set of tools but not on its order.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use crate::config::NameFormat;

const LONGEST: usize = 64;
const HASH_BYTES: usize = 4;

/// A name for each `(server, tool)`.
pub fn assign(format: &NameFormat, tools: &[(&str, &str)]) -> Vec<String> {
    let mut names: Vec<_> = tools.iter().map(|(server, tool)| format.apply(server, tool)).collect();
    // With `{tool}` alone, the server is what tells two `query` tools apart.
    let has_server = format.apply("a", "") != format.apply("b", "");
    for at in clashes(&names).into_iter().filter(|_| !has_server) {
        names[at] = format!("{}__{}", tools[at].0, names[at]);
    }
    let exact = names;
    let mut names: Vec<_> = exact.iter().map(|name| legal(name)).collect();
    let was_shared = clashes(&exact);
    let clashing = clashes(&names)
        .into_iter()
        .filter(|at| names[*at] != exact[*at] || was_shared.binary_search(at).is_ok());
    let mut hashed: Vec<_> =
        clashing.chain((0..names.len()).filter(|&at| names[at].len() > LONGEST)).collect();
    // A server can name a tool after another's hashed name, so hash until nothing clashes.
    for salt in 0.. {
        for &at in &hashed {
            names[at] = with_hash(&legal(&exact[at]), tools[at], salt);
        }
        hashed = clashes(&names);
        if hashed.is_empty() {
            break;
        }
    }
    names
}

/// The positions of the names that are not unique, in order.
fn clashes(names: &[String]) -> Vec<usize> {
    let mut counts = HashMap::<&str, usize>::new();
    names.iter().for_each(|name| *counts.entry(name).or_default() += 1);
    (0..names.len()).filter(|&at| counts[names[at].as_str()] > 1).collect()
}

pub fn legal(name: &str) -> String {
    let name =
        name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
    // Gemini refuses a leading digit or dash.
    if name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        name
    } else {
        format!("_{name}")
    }
}

/// Cuts from the middle: the start names the server, and the end the tool.
fn with_hash(name: &str, (server, tool): (&str, &str), salt: u32) -> String {
    let hash = hex::encode(&Sha256::digest(format!("{salt}\0{server}\0{tool}"))[..HASH_BYTES]);
    let room = LONGEST - hash.len() - 1;
    let (start, end) = name.split_at(name.len().min(room / 3));
    format!("{start}{}_{hash}", &end[end.len().saturating_sub(room - start.len())..])
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashSet};

    use super::*;

    #[test]
    fn any_set_of_tools_gets_legal_distinct_names_whatever_its_order() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces =
            ["a", "b", "_", "__", ".", " ", "é", "1", "-", &"long".repeat(9)].map(String::from);
        for format in ["mcp__{server}__{tool}", "mcp_{server}_{tool}", "{tool}"].repeat(100) {
            let mut word = || {
                (0..random.usize(1..4))
                    .map(|_| pieces[random.usize(..pieces.len())].as_str())
                    .collect()
            };
            let tools: BTreeSet<(String, String)> = (0..40).map(|_| (word(), word())).collect();
            let mut tools: Vec<_> =
                tools.iter().map(|(server, tool)| (server.as_str(), tool.as_str())).collect();
            let format = NameFormat::try_from(format.to_owned()).unwrap();

            let names = assign(&format, &tools);
            tools.reverse();

            assert!(
                names.iter().all(|name| name.len() <= LONGEST && *name == legal(name)),
                "{names:?}"
            );
            assert_eq!(names.iter().collect::<HashSet<_>>().len(), names.len());
            assert!(assign(&format, &tools).iter().eq(names.iter().rev()));
        }
    }
}
