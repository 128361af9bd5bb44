//! Permission rules, as they are written.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Pattern, ValuePattern};

/// What happens to a call. Ordered from the most lenient to the strictest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema, ToSchema,
)]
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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Over `mcp__{server}__{tool}`, whatever the names offered to models look like.
    pub tool: Pattern,
    pub decision: Decision,
    /// What the arguments must match. A pattern that starts with `/` or `~/` is a path.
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
            self.pins_kind().cmp(&other.pins_kind()),
        ];
        orders.iter().all(|order| order.is_ge()) && orders.iter().any(|order| order.is_gt())
    }

    /// Naming one tool says more than saying that it is, or is not, read-only.
    fn pins_kind(&self) -> (bool, bool) {
        (self.tool.literal().is_some(), self.read_only.is_some())
    }

    fn pinned_arguments(&self) -> (usize, usize) {
        (self.args.len(), self.args.values().map(ValuePattern::specificity).sum())
    }
}
