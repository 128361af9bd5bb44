//! Permission rules, as they are written.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Pattern, ValuePattern};

/// What happens to a call. Ordered from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

impl fmt::Display for Decision {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Over `mcp__{server}__{tool}`, whatever the names offered to models look like.
    pub tool: Pattern,
    pub decision: Decision,
    #[serde(default)]
    pub args: IndexMap<String, ValuePattern>,
    /// Limits the rule to tools that their server does, or does not, mark as read-only.
    pub read_only: Option<bool>,
}

impl Rule {
    /// Whether this rule is the more specific in every respect. Of two rules where neither is,
    /// the stricter decides.
    pub fn outranks(&self, other: &Self) -> bool {
        let orders = [
            self.tool.specificity().cmp(&other.tool.specificity()),
            self.pinned_arguments().cmp(&other.pinned_arguments()),
            self.read_only.is_some().cmp(&other.read_only.is_some()),
        ];
        orders.iter().all(|order| order.is_ge()) && orders.iter().any(|order| order.is_gt())
    }

    fn pinned_arguments(&self) -> (usize, usize) {
        (self.args.len(), self.args.values().map(ValuePattern::specificity).sum())
    }
}
