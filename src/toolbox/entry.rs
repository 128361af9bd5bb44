//! One tool of one server, with its names and rules worked out.

use std::sync::{Arc, OnceLock};

use super::deferred::offered_bytes;
use super::matching::Subject;
use super::rules::ToolRules;
use super::{Kind, schema};
use crate::config::{Config, Decision, Launch};
use crate::json::Writer;
use crate::mcp::{About, Tool};
use crate::supervisor::{Server, Status};
use crate::transcript::ToolDefinition;

pub struct Entry {
    pub server: Arc<Server>,
    pub kind: Kind,
    pub tool: Tool,
    pub about: Arc<About>,
    pub definition: Arc<ToolDefinition>,
    /// The name to write in a rule, whatever `tool_name_format` says.
    pub rule_name: String,
    pub(super) rules: ToolRules,
    pub(super) launch: Arc<Launch>,
    /// Kept, because each call under an `always` is checked against it.
    described: OnceLock<String>,
}

/// An entry before it has names, which depend on all the others.
pub(super) struct Unnamed {
    pub server: Arc<Server>,
    pub tool: Tool,
    kind: Kind,
    about: Arc<About>,
    launch: Arc<Launch>,
}

impl Unnamed {
    /// The server's tools by name, and then its resources and prompts. `None` if they are not known.
    pub fn all_of(server: &Arc<Server>, status: &Status) -> Option<Vec<Self>> {
        let launch = status.entry.launch.as_ref().ok().filter(|_| status.tools.is_some())?;
        let unnamed = |kind, tool| {
            let (server, about, launch) = (server.clone(), status.about.clone(), launch.clone());
            Self { server, tool, kind, about, launch }
        };
        let mut all: Vec<_> =
            status.taken_tools().map(|tool| unnamed(Kind::Tool, tool.clone())).collect();
        all.sort_by(|a, b| a.tool.name.cmp(&b.tool.name));
        let others =
            Kind::BESIDES_TOOLS.into_iter().filter(|kind| status.about.can(kind.capability()));
        all.extend(others.map(|kind| unnamed(kind, kind.as_tool())));
        Some(all)
    }

    pub fn named(self, name: String, rule_name: String, config: &Config) -> Entry {
        let Self { server, tool, kind, about, launch } = self;
        let subject = Subject::new(&server.name, &tool, &rule_name);
        let rules = config.rules.iter().filter(|rule| subject.falls_under(rule, config));
        let default = match (kind, config.default_decision()) {
            // A list of names is no more than the list of tools, which nobody is asked about.
            (Kind::ListResources, Decision::Ask) => Decision::Allow,
            (_, default) => default,
        };
        let rules = ToolRules::new(rules.cloned().collect(), default);
        let definition = Arc::new(ToolDefinition {
            name,
            description: tool.description.clone(),
            parameters: schema::offered(&tool.input_schema),
        });
        let described = OnceLock::new();
        Entry { server, kind, tool, about, definition, rule_name, rules, launch, described }
    }
}

impl Entry {
    /// All that a person who approves the tool goes by, in a form that can be stored.
    pub fn described(&self) -> String {
        let describe = || {
            let written = Writer::build(|out| self.tool.write(out)).into_raw();
            let mut value: serde_json::Value =
                written.parse().unwrap_or_else(|_| written.as_str().into());
            // Some servers order a schema's keys anew at every start.
            value.sort_all_objects();
            self.launch.secrets.mask(&value.to_string())
        };
        self.described.get_or_init(describe).clone()
    }

    /// Roughly what offering it costs in every round.
    pub fn tokens(&self) -> usize {
        offered_bytes(&self.definition) / 4
    }

    pub fn is_denied_outright(&self) -> bool {
        !self.rules.can_allow()
    }

    /// Whether it may run at the same time as other calls of the same round on its server.
    pub fn can_overlap(&self) -> bool {
        self.tool.read_only || self.launch.parallel
    }
}
