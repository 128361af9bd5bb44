//! The tools that a request wants.

use std::hash::{Hash, Hasher};

use super::Entry;
use crate::config::Pattern;
use crate::supervisor::Server;

/// `None` is no restriction.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub servers: Option<Vec<String>>,
    pub tools: Option<Vec<Pattern>>,
}

impl Eq for Selection {}

impl Hash for Selection {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.servers.hash(state);
        self.tools.iter().flatten().for_each(|pattern| pattern.as_str().hash(state));
    }
}

impl Selection {
    pub const ALL: Self = Self { servers: None, tools: None };
    pub const NONE: Self = Self { servers: Some(Vec::new()), tools: None };

    pub fn includes(&self, server: &Server) -> bool {
        self.names(&server.name)
    }

    pub fn names(&self, server: &String) -> bool {
        self.servers.as_ref().is_none_or(|names| names.contains(server))
    }

    pub fn takes(&self, entry: &Entry) -> bool {
        let matches = |pattern: &Pattern| pattern.matches(&entry.rule_name);
        self.includes(&entry.server)
            && self.tools.as_ref().is_none_or(|patterns| patterns.iter().any(matches))
    }
}
