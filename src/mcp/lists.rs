//! Reads what a server has, page by page.

use std::{collections::HashSet, time::Duration};

use indexmap::IndexMap;
use tokio::time::timeout;

use super::message::METHOD_NOT_FOUND;
use super::{About, McpError, Session, Tool};
use crate::config::Secrets;
use crate::json::{DEEPEST_JSON, Object, Raw, Shape};
use crate::wording::{excerpt, visible};

const MOST_TOOLS: usize = 10_000;
const MOST_EMPTY_PAGES: usize = 100;
/// Of resources, templates and prompts each. A longer list is cut; what it leaves out can still be read.
const MOST_OTHERS: usize = 2_000;
const OTHERS_PATIENCE: Duration = Duration::from_secs(2);

impl Session {
    /// Its tools and all else. Only the tools can fail this.
    pub async fn list(&self, secrets: &Secrets) -> Result<(Vec<Tool>, About), McpError> {
        let other = async |capability, method, key| {
            let mut items = Vec::new();
            if self.introduction.can(capability) {
                let _ = timeout(OTHERS_PATIENCE, self.pages(method, key, MOST_OTHERS, &mut items))
                    .await;
            }
            items
        };
        let mut listed = Vec::new();
        let (complete, resources, templates, prompts) = tokio::join!(
            self.pages("tools/list", "tools", MOST_TOOLS, &mut listed),
            other("resources", "resources/list", "resources"),
            other("resources", "resources/templates/list", "resourceTemplates"),
            other("prompts", "prompts/list", "prompts"),
        );
        if !complete? {
            return Err(McpError::Unusable(format!(
                "lists more than {MOST_TOOLS} tools, or pages without end"
            )));
        }
        let mut tools = IndexMap::new();
        for tool in listed.into_iter().filter_map(Tool::read) {
            if Shape::of(tool.raw.as_str()).is_too_deep() {
                let name = visible(excerpt(&tool.name, 200));
                tracing::warn!(
                    "left out the tool `{name}`, which is nested over {DEEPEST_JSON} deep"
                );
            } else {
                tools.entry(tool.name.clone()).or_insert(tool.without(secrets));
            }
        }
        Ok((
            tools.into_values().collect(),
            About { resources, templates, prompts, ..self.introduction.clone() },
        ))
    }

    /// Says whether it got to the end.
    async fn pages(
        &self,
        method: &str,
        key: &str,
        most: usize,
        items: &mut Vec<Raw>,
    ) -> Result<bool, McpError> {
        let (mut seen, mut cursor, mut empty_pages) = (HashSet::new(), None::<Raw>, 0);
        while empty_pages <= MOST_EMPTY_PAGES && items.len() <= most {
            let params = Object::of(cursor.clone().map(|cursor| ("cursor", cursor)));
            let mut page = match self.request(method, params).await {
                Err(McpError::Refused(error))
                    if self.means_no_more(error.code, key, cursor.as_ref()) =>
                {
                    Object::default()
                }
                page => page?.object().unwrap_or_default(),
            };
            let (mut listed, next) = (page.take_list(key), page.take("nextCursor"));
            listed.retain(Raw::is_object);
            // A cursor says nothing by its value, so a circle shows only in what it brings.
            let is_circle = match listed.len() {
                _ if next.is_none() => false,
                0 => next == cursor,
                _ => listed.iter().filter(|item| seen.insert(identity(item))).count() == 0,
            };
            empty_pages += usize::from(listed.is_empty());
            items.extend(listed.into_iter().filter(|_| !is_circle));
            if next.is_none() || is_circle {
                return Ok(items.len() <= most);
            }
            cursor = next;
        }
        Ok(false)
    }

    /// An empty cursor is a cursor, but some servers mean by it that there is none.
    fn means_no_more(&self, refusal: i64, key: &str, cursor: Option<&Raw>) -> bool {
        let has_only_others = || {
            !self.introduction.can("tools")
                && ["resources", "prompts"].iter().any(|other| self.introduction.can(other))
        };
        refusal == METHOD_NOT_FOUND
            || cursor.is_some_and(|cursor| cursor.as_str() == r#""""#)
            || key == "tools" && has_only_others()
    }
}

fn identity(item: &Raw) -> [Option<String>; 3] {
    let item = item.object().unwrap_or_default();
    ["name", "uri", "uriTemplate"].map(|key| item.read(key))
}
