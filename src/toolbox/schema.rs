//! The copy of a tool's schema that goes to models. The server's own is never changed.

use crate::json::{Raw, Writer};

/// Providers refuse a whole request over one root that lacks `type` or `properties`.
pub fn offered(schema: &Raw) -> Raw {
    let mut root = schema.object().unwrap_or_default();
    root.take("$schema");
    root.set("type", Raw::literal(r#""object""#));
    if !root.get("properties").is_some_and(Raw::is_object) {
        root.set("properties", Raw::EMPTY_OBJECT);
    }
    Writer::raw_object(|out| out.members(&root))
}
