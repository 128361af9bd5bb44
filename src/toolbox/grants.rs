//! The standing answers: `always`, for one caller and one tool as it was described.

use diffy::DiffOptions;
use serde_json::Value;

use super::{Caller, Entry, Toolbox};
use crate::store::{Grant, Stamp, StoreError};
use crate::wording::{excerpt, visible};

const LONGEST_DIFFERENCE: usize = 32 * 1024;
/// Comparing takes time with the square of this.
const MOST_LINES_COMPARED: usize = 1000;

impl Toolbox {
    pub(super) fn has_grant(&self, caller: &Caller, entry: &Entry) -> bool {
        let access = self.store.access();
        access
            .grants
            .iter()
            .any(|grant| is_for(grant, &caller.id, entry) && grant.definition == entry.described())
    }

    /// If the caller's `always` for the tool has lapsed, what has changed since it was given.
    pub(super) fn change_for(&self, caller: &Caller, entry: &Entry) -> Option<String> {
        let access = self.store.access();
        let grant = access.grants.iter().find(|grant| is_for(grant, &caller.id, entry))?;
        difference(&grant.definition, &entry.described())
    }

    /// The same for a stored grant. One whose tool is not listed just now has not lapsed.
    pub fn change_since(&self, grant: &Grant) -> Option<String> {
        let catalog = self.catalog();
        let entry = catalog.entries().find(|entry| is_for(grant, &grant.holder, entry))?;
        difference(&grant.definition, &entry.described())
    }

    /// Resolves once the grant is on disk.
    pub async fn grant(
        &self,
        caller: &Caller,
        entry: &std::sync::Arc<Entry>,
    ) -> Result<(), StoreError> {
        let (holder, entry) = (caller.id.clone(), entry.clone());
        let granted = self.store.change_access(move |access| {
            access.grants.retain(|grant| !is_for(grant, &holder, &entry));
            let (server, tool) = (entry.server.name.clone(), entry.tool.name.clone());
            access.grants.push(Grant {
                id: Stamp::unique(),
                holder,
                server,
                tool,
                definition: entry.described(),
            });
        });
        granted.await.inspect(|()| self.approvals.reconsider())
    }
}

fn is_for(grant: &Grant, holder: &str, entry: &Entry) -> bool {
    grant.holder == holder && grant.server == entry.server.name && grant.tool == entry.tool.name
}

/// A unified diff in which every line starts with its mark, whatever the server wrote.
fn difference(approved: &str, present: &str) -> Option<String> {
    if approved == present {
        return None;
    }
    let (approved, present) = (in_lines(approved), in_lines(present));
    let mut options = DiffOptions::new();
    options.set_context_len(2).set_original_filename("approved").set_modified_filename("now");
    let whole = options.create_patch(&approved, &present).to_string();
    let shown = excerpt(&whole, LONGEST_DIFFERENCE);
    Some(match whole.len() - shown.len() {
        0 => whole,
        rest => format!("{shown}\n\\ {rest} more bytes of changes are not shown\n"),
    })
}

/// One member a line, and a long description a line of its own at a time.
fn in_lines(definition: &str) -> String {
    let indented = serde_json::from_str::<Value>(definition)
        .map_or_else(|_| definition.to_owned(), |value| format!("{value:#}"));
    let lines = indented.lines().flat_map(|line| line.split_inclusive("\\n")).map(visible);
    let ended = lines.enumerate().map(|(at, line)| match at < MOST_LINES_COMPARED {
        true => line + "\n",
        false => line.trim_start().to_owned(),
    });
    ended.collect::<String>().trim_end().to_owned() + "\n"
}
