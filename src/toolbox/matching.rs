//! Which of the rules are about which tool. What they then decide is in `rules`.

use std::collections::HashSet;

use super::{Catalog, Kind, names};
use crate::config::{Config, Decision, Rule};
use crate::mcp::Tool;

/// A tool, as rules name it.
pub struct Subject<'a> {
    server: &'a str,
    read_only: bool,
    rule_name: &'a str,
    /// Before it was made legal and distinct, if that changed it. People write this too.
    exact_name: Option<String>,
}

impl<'a> Subject<'a> {
    pub fn new(server: &'a str, tool: &Tool, rule_name: &'a str) -> Self {
        let exact_name = Some(prefix(server) + &tool.name).filter(|exact| exact != rule_name);
        Self { server, read_only: tool.read_only, rule_name, exact_name }
    }

    pub fn falls_under(&self, rule: &Rule, config: &Config) -> bool {
        rule.read_only.is_none_or(|wanted| wanted == self.read_only)
            && self.names().any(|name| rule.tool.matches(name))
            && !self.would_slip_in(rule, config)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        [self.rule_name].into_iter().chain(self.exact_name.as_deref())
    }

    /// `mcp__a__*` was written for the server `a`, and must not also let in a server `a__b`.
    fn would_slip_in(&self, rule: &Rule, config: &Config) -> bool {
        let glob = rule.tool.as_str();
        let is_written_for = |server: &&String| {
            let rest = glob.strip_prefix("mcp__").and_then(|rest| rest.strip_prefix(*server));
            rest.is_some_and(|rest| rest.starts_with("__"))
        };
        let named = config.servers.keys().filter(is_written_for);
        rule.decision == Decision::Allow
            && glob != self.rule_name
            && named.max_by_key(|server| server.len()).is_some_and(|server| server != self.server)
    }
}

impl Catalog {
    /// The `tool` of each rule that matches nothing, which is usually a typing mistake.
    pub fn unmatched_rules(&self) -> &[String] {
        self.unmatched_rules.get_or_init(|| {
            let mut unmatched: Vec<_> = self.config.rules.iter().collect();
            let mut unknown: HashSet<_> = self.config.servers.keys().collect();
            for entry in self.entries_of_every_kind() {
                let subject = Subject::new(&entry.server.name, &entry.tool, &entry.rule_name);
                unmatched.retain(|rule| !subject.falls_under(rule, &self.config));
                if entry.kind == Kind::Tool {
                    unknown.remove(&entry.server.name);
                }
            }
            // It may be meant for a server whose tools are not known.
            unmatched.retain(|rule| !unknown.iter().any(|server| may_be_for(rule, server)));
            unmatched.iter().map(|rule| rule.tool.as_str().to_owned()).collect()
        })
    }
}

fn may_be_for(rule: &Rule, server: &str) -> bool {
    let fixed_start = rule.tool.as_str().split(['*', '?', '[', '{']).next().unwrap_or_default();
    let prefix = prefix(server);
    fixed_start.starts_with(&names::legal(&prefix)) || prefix.starts_with(fixed_start)
}

fn prefix(server: &str) -> String {
    format!("mcp__{server}__")
}
