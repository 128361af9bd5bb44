//! For a client that asks for it, the deferred list stands in for the tools.

use super::View;
use crate::json::{Object, Raw};
use crate::mcp::serving::text_result;
use crate::toolbox::{Catalog, DEFERRED_BYTES, Notation, SEARCH_TOOL, Toolbox};

/// Of a search's answer, and of the schema that comes back with bad arguments.
pub const ANSWER_BYTES: usize = 16_000;

/// Without those for resources, which an MCP client reads by itself.
pub fn tools(view: &View, catalog: &Catalog) -> Vec<Object> {
    let list = catalog.shelf(&view.selection).deferred(DEFERRED_BYTES);
    let described = list.tools.iter().take(2).map(|tool| {
        Object::of([
            ("name", Raw::of(&tool.name)),
            ("description", Raw::of(&tool.description)),
            ("inputSchema", tool.parameters.clone()),
            (
                "annotations",
                Raw::of(&serde_json::json!({"readOnlyHint": tool.name == SEARCH_TOOL})),
            ),
        ])
    });
    described.collect()
}

pub async fn answer(toolbox: &Toolbox, view: &View, catalog: &Catalog, arguments: &Raw) -> Raw {
    let (selection, notation) = (&view.selection, Notation::JsonSchema);
    match toolbox.answer_search(catalog, selection, arguments, notation, ANSWER_BYTES).await {
        Ok(text) => text_result(&text, None, false),
        Err(why) => text_result(&why, None, true),
    }
}
