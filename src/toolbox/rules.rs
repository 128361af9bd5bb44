//! Judges a call by the rules that name its tool.
//!
//! A matching `deny` wins, then an `always`, then the most specific rule, then the default.
//! Invariant: a doubt never lets a call through; it is put to a person.

use std::path::Path;

use serde_json::{Map, Value};

use super::paths::{self, LONGEST_PATH};
use super::protected::Protected;
use crate::config::{Decision, Pattern, Rule, ValuePattern, links};
use crate::json::Raw;

pub struct ToolRules {
    rules: Vec<Rule>,
    default: Decision,
}

/// Whether a rule's conditions hold, ordered so that `min` is "and" and `max` is "or".
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    No,
    Unknown,
    Yes,
}

impl From<bool> for Holds {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

/// A call, and what is needed to read its arguments.
pub struct Case<'a> {
    pub arguments: &'a Map<String, Value>,
    pub schema: &'a Raw,
    pub home: &'a Path,
    pub protected: &'a Protected,
    pub has_grant: bool,
}

impl ToolRules {
    pub fn new(rules: Vec<Rule>, default: Decision) -> Self {
        Self { rules, default }
    }

    pub fn look_at_arguments(&self) -> bool {
        self.rules.iter().any(|rule| !rule.args.is_empty())
    }

    /// The decision for a call that no argument pattern matches.
    pub fn usual(&self, has_grant: bool) -> Decision {
        self.decide(has_grant, |rule| rule.args.is_empty().into())
    }

    /// Whether any call at all could get through.
    pub fn can_allow(&self) -> bool {
        self.decide(false, |rule| (rule.args.is_empty() || rule.decision != Decision::Deny).into())
            != Decision::Deny
    }

    /// Looks at the file system if a pattern is a path.
    pub fn judge(&self, case: &Case) -> Decision {
        self.decide(case.has_grant, |rule| {
            let conditions =
                rule.args.iter().map(|(name, pattern)| case.test(name, pattern, rule.decision));
            conditions.min().unwrap_or(Holds::Yes)
        })
    }

    fn decide(&self, has_grant: bool, holds: impl Fn(&Rule) -> Holds) -> Decision {
        let tested: Vec<_> = self.rules.iter().map(|rule| (rule, holds(rule))).collect();
        let with = |wanted| {
            tested.iter().filter(move |(_, holds)| *holds == wanted).map(|(rule, _)| *rule)
        };
        let denies = |rule: &Rule| rule.decision == Decision::Deny;
        if with(Holds::Yes).any(denies) {
            return Decision::Deny;
        }
        let stands =
            |rule: &&Rule| denies(rule) || !with(Holds::Yes).any(|other| other.outranks(rule));
        let ruled =
            with(Holds::Yes).filter(stands).map(|rule| rule.decision).max().unwrap_or(self.default);
        let decision = if has_grant { Decision::Allow } else { ruled };
        let mut doubts =
            with(Holds::Unknown).filter(stands).filter(|rule| denies(rule) || !has_grant);
        if doubts.any(|rule| rule.decision != decision) { Decision::Ask } else { decision }
    }
}

impl Case<'_> {
    fn test(&self, name: &str, pattern: &ValuePattern, decision: Decision) -> Holds {
        // A path that is off limits as `path` is off limits as `paths`, in a URL or in a command too.
        if decision != Decision::Allow && matches!(pattern, ValuePattern::Path { .. }) {
            let mut is_named = |argument: paths::Argument| {
                let words = argument.words(&|text| self.protected.expand(text));
                let mut texts = argument.readings().into_iter().chain(words);
                texts.any(|text| self.test_value(&text.into(), pattern, decision) == Holds::Yes)
            };
            if paths::any_string(self.arguments, &mut is_named) {
                return Holds::Yes;
            }
        }
        match self.arguments.get(name).filter(|value| !value.is_null()) {
            Some(value) => self.test_value(value, pattern, decision),
            // The server will use a default of its own.
            None if self.declares(name) => Holds::Unknown,
            None => Holds::No,
        }
    }

    fn declares(&self, name: &str) -> bool {
        let properties = self.schema.object().and_then(|schema| schema.object("properties"));
        properties.is_some_and(|properties| properties.get(name).is_some())
    }

    fn test_value(&self, value: &Value, pattern: &ValuePattern, decision: Decision) -> Holds {
        match (value, pattern) {
            (Value::Array(items), _) => {
                combine(items.iter().map(|item| self.test_value(item, pattern, decision)), decision)
            }
            (Value::String(text), ValuePattern::Path { folder, below }) => {
                self.test_path(text, folder, below, decision).unwrap_or(Holds::Unknown)
            }
            (Value::String(text), ValuePattern::Text(pattern)) => {
                self.test_text(text, pattern, decision)
            }
            (Value::Number(_) | Value::Bool(_), ValuePattern::Text(pattern)) => {
                pattern.matches(&value.to_string()).into()
            }
            _ => Holds::Unknown,
        }
    }

    fn test_text(&self, text: &str, pattern: &Pattern, decision: Decision) -> Holds {
        let as_written = pattern.matches(text);
        // A wildcard would match the steps that lead out of what the pattern names.
        if as_written && decision == Decision::Allow && text.split('/').any(|step| step == "..") {
            return Holds::Unknown;
        }
        let leads_to_match = || {
            let places = self.destinations(text).into_iter().flatten();
            places.into_iter().any(|place| pattern.matches(&place.to_string_lossy()))
        };
        (as_written || decision != Decision::Allow && leads_to_match()).into()
    }

    fn test_path(
        &self,
        text: &str,
        folder: &str,
        below: &Pattern,
        decision: Decision,
    ) -> Option<Holds> {
        let destinations = self.destinations(text)?;
        let folder = links::resolve(&paths::absolute(folder, self.home)?)?;
        let is_inside = |place: &Path| {
            place.strip_prefix(&folder).is_ok_and(|rest| below.matches(&rest.to_string_lossy()))
        };
        Some(combine(destinations.iter().map(|place| is_inside(place).into()), decision))
    }

    fn destinations(&self, text: &str) -> Option<[std::path::PathBuf; 2]> {
        // Servers differ on whether these are steps, and `/proc/self` is not the same for us.
        let lower = text.to_lowercase();
        let is_ambiguous = ["\0", "%2e", "%2f", "%5c", "..\\", "\\..", "/proc/self/cwd"]
            .iter()
            .any(|part| lower.contains(part));
        let is_plain = text.len() <= LONGEST_PATH && !is_ambiguous;
        paths::destinations(&paths::absolute(text, self.home).filter(|_| is_plain)?)
    }
}

/// To allow, every element must pass. To ask or deny, one is enough.
fn combine(elements: impl Iterator<Item = Holds>, decision: Decision) -> Holds {
    let combined = if decision == Decision::Allow { elements.min() } else { elements.max() };
    combined.unwrap_or(Holds::Unknown)
}
