//! The list of a stored response's input items.

use serde::Deserialize;
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use super::{items::our_id, stored::ResponseId};
use crate::json::{Object, Raw, Writer};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Page {
    /// The default is `desc`: newest first.
    #[param(inline)]
    order: Option<Order>,
    /// The `last_id` of the page before.
    after: Option<String>,
    /// The default is all.
    limit: Option<u32>,
}

#[derive(Deserialize, PartialEq, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Order {
    Asc,
    Desc,
}

pub fn write(response: ResponseId, input: &[Raw], page: &Page, out: &mut Writer) {
    let mut items: Vec<_> =
        input.iter().enumerate().map(|(at, raw)| full(raw, response, at)).collect();
    if page.order != Some(Order::Asc) {
        items.reverse();
    }
    if let Some(after) = &page.after {
        let found = items.iter().position(|item| item.read("id") == Some(after.as_str()));
        items.drain(..found.map_or(items.len(), |at| at + 1));
    }
    let count = items.len();
    items.truncate(page.limit.map_or(count, |limit| limit.max(1) as usize));
    out.object(|out| {
        out.field("object", "list");
        out.key("data").list(|out| items.iter().for_each(|item| out.value(item)));
        out.optional("first_id", items.first().and_then(|item| item.get("id")));
        out.optional("last_id", items.last().and_then(|item| item.get("id")));
        out.field("has_more", &(items.len() < count));
    });
}

/// The SDK's types for this list know no short forms.
fn full(raw: &Raw, response: ResponseId, at: usize) -> Object {
    let mut item = raw.object().unwrap_or_default();
    if let Some(text) = item.text("content") {
        let part = match item.read("role") {
            Some("assistant") => {
                json!({"type": "output_text", "text": text, "annotations": []})
            }
            _ => json!({"type": "input_text", "text": text}),
        };
        item.set("content", Raw::of(&[part]));
    }
    let id = our_id("in", format_args!("{}_{at}", response.shelf));
    for (key, default) in [("type", "message"), ("id", &id), ("status", "completed")] {
        if item.get(key).is_none() {
            item.set(key, Raw::of(default));
        }
    }
    item
}
