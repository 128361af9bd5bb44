//! Finds the tool that a model means, however it spells the name.

use std::{collections::HashMap, sync::Arc};

use super::Entry;
use crate::script;
use crate::wording::{excerpt, near};

/// Comparing spellings with more names than this would hold up other requests.
const MOST_COMPARED: usize = 600;

pub struct Spellings {
    tools: Vec<Arc<Entry>>,
    /// For each spelling, the places of the tools that have the best claim to it.
    claims: HashMap<String, (Claim, Vec<usize>)>,
}

/// Strongest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Claim {
    Offered,
    WithServer,
    Bare,
    Respelled,
}

/// Why a name stands for no one tool. Models read these.
#[derive(Debug, thiserror::Error)]
pub enum Unresolved {
    #[error("There is no tool named `{name}`.{}", suggest(near))]
    Unknown { name: String, near: Vec<String> },
    #[error("Several tools are named `{name}`. Choose one of: {}.", choices.join(", "))]
    Ambiguous { name: String, choices: Vec<String> },
}

fn suggest(near: &[String]) -> String {
    if near.is_empty() { String::new() } else { format!(" Did you mean: {}?", near.join(", ")) }
}

impl Spellings {
    pub fn new(tools: &[Arc<Entry>]) -> Self {
        let mut claims = HashMap::new();
        for (at, entry) in tools.iter().enumerate() {
            for (claim, name) in spellings(entry) {
                let (best, claimants) = claims.entry(name).or_insert((claim, Vec::new()));
                if claim < *best {
                    (*best, *claimants) = (claim, vec![at]);
                } else if claim == *best && claimants.last() != Some(&at) {
                    claimants.push(at);
                }
            }
        }
        Self { tools: tools.into(), claims }
    }

    pub fn offered_as(&self, name: &str) -> Option<&Arc<Entry>> {
        let (claim, claimants) = self.claims.get(name)?;
        (*claim == Claim::Offered).then(|| &self.tools[claimants[0]])
    }

    pub fn resolve(&self, name: &str) -> Result<&Arc<Entry>, Unresolved> {
        let shown = || excerpt(name, 200).to_owned();
        match self.claimants(name) {
            [only] => Ok(&self.tools[*only]),
            [] => Err(Unresolved::Unknown { name: shown(), near: self.near(name) }),
            several => {
                Err(Unresolved::Ambiguous { name: shown(), choices: self.names_at(several) })
            }
        }
    }

    /// The tools that have the end of `name` as their own, or else those that are spelled much like it.
    fn near(&self, name: &str) -> Vec<String> {
        let bare = name.rsplit(['.', '/']).next().and_then(|end| end.rsplit("__").next());
        match self.claimants(bare.unwrap_or(name)) {
            [] if self.tools.len() <= MOST_COMPARED => {
                let names = self.tools.iter().map(|entry| entry.definition.name.as_str());
                near(name, names).into_iter().map(String::from).collect()
            }
            namesakes => self.names_at(namesakes),
        }
    }

    fn claimants(&self, name: &str) -> &[usize] {
        self.claims.get(name).map_or(&[], |(_, claimants)| claimants)
    }

    fn names_at(&self, places: &[usize]) -> Vec<String> {
        places.iter().take(10).map(|&at| self.tools[at].definition.name.clone()).collect()
    }
}

fn spellings(entry: &Entry) -> [(Claim, String); 8] {
    let (server, tool, offered) = (&entry.server.name, &entry.tool.name, &entry.definition.name);
    let (plain_server, plain_tool) = (script::identifier(server), script::identifier(tool));
    [
        (Claim::Offered, offered.clone()),
        (Claim::WithServer, format!("{server}.{tool}")),
        (Claim::Bare, tool.clone()),
        (Claim::Respelled, format!("{server}.{offered}")),
        (Claim::Respelled, format!("{server}__{tool}")),
        (Claim::Respelled, format!("{server}.{plain_tool}")),
        (Claim::Respelled, format!("{plain_server}.{tool}")),
        (Claim::Respelled, format!("{plain_server}.{plain_tool}")),
    ]
}
