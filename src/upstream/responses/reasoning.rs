//! Which reasoning items can be sent back, and to whom.

use crate::json::{Object, Raw};

/// How an item begins that [`tagged`] has made.
const TAG: &str = r#"{"toolmux_maker":"#;

/// With nothing stored upstream, an item that is only an id cannot be sent back.
pub fn is_only_an_id(item: &Object) -> bool {
    item.get("encrypted_content").is_none() && item.objects("content").next().is_none()
}

/// A client's item, for this maker alone. The tag is taken off on the way.
pub fn tagged(item: Raw, maker: &str) -> Raw {
    item.after(Object::of([("toolmux_maker", Raw::of(maker))]))
}

/// The maker and the item, if it has a tag.
pub(super) fn untagged(item: &Raw) -> Option<(String, Object)> {
    let mut item = item.as_str().starts_with(TAG).then(|| item.object())??;
    Some((item.take("toolmux_maker")?.parse().ok()?, item))
}

/// An item's id ties it to the reasoning before it, without which it is refused.
pub(super) fn without_id(item: &Raw) -> Object {
    let mut item = item.object().unwrap_or_default();
    // The provider's own kinds of item have to have one.
    if matches!(item.read("type"), None | Some("message" | "function_call" | "custom_tool_call")) {
        item.take("id");
    }
    item
}
