//! Makes one schema of several.

use serde_json::{Value, json};

use super::{Node, SchemaRules, UNIONS};

/// Adds what `more` says and `node` does not.
pub fn merge(node: &mut Node, more: Node) {
    for (key, more) in more {
        match (key.as_str(), node.get_mut(&key), more) {
            ("properties", Some(Value::Object(known)), Value::Object(more)) => {
                more.into_iter().for_each(|(name, schema)| _ = known.entry(name).or_insert(schema));
            }
            ("required", Some(Value::Array(known)), Value::Array(more)) => known.extend(more),
            (_, Some(_), _) => {}
            (_, None, more) => _ = node.insert(key, more),
        }
    }
}

impl SchemaRules {
    /// One schema in place of a union: the first kind of branch, with the properties and options of
    /// all that are of its kind, and requiring only what each of them does.
    pub(super) fn one_for_all(&self, mut branches: Vec<Node>, are_objects: bool) -> Node {
        branches.retain(|branch| branch.get("type").is_none_or(|kind| kind != "null"));
        let kind = branches.first().and_then(|first| first.get("type")).cloned();
        let alike = branches
            .into_iter()
            .filter(|branch| are_objects || branch.get("type") == kind.as_ref());
        alike.reduce(|all, branch| self.widen(all, branch)).unwrap_or_default()
    }

    fn widen(&self, mut all: Node, mut branch: Node) -> Node {
        let options = |node: &Node| {
            node.get("enum")
                .and_then(Value::as_array)
                .cloned()
                .or(node.get("const").map(|only| vec![only.clone()]))
        };
        let both = options(&all).zip(options(&branch));
        let (properties, required) =
            (branch.shift_remove("properties"), branch.shift_remove("required"));
        all.retain(|key, value| {
            ["type", "description", "properties", "required", "items"].contains(&&**key)
                || branch.get(key) == Some(value)
        });
        if let Some((options, more)) = both {
            all.insert("enum".into(), joined(options, more).into());
        }
        if let Some(Value::Array(names)) = all.get_mut("required") {
            names.retain(|name| {
                required.as_ref().and_then(Value::as_array).is_some_and(|also| also.contains(name))
            });
        }
        if let Some(Value::Object(properties)) = properties
            && let Value::Object(known) = all.entry("properties").or_insert_with(|| json!({}))
        {
            for (name, schema) in properties {
                match (known.entry(name).or_insert(Value::Null), schema) {
                    (Value::Object(first), Value::Object(other)) => {
                        *first = self.either(std::mem::take(first), other)
                    }
                    (first, schema) => *first = schema,
                }
            }
        }
        all
    }

    /// For a property that two branches have.
    fn either(&self, first: Node, other: Node) -> Node {
        let is_union = |node: &Node| UNIONS.iter().any(|key| node.contains_key(*key));
        if first.get("type") == other.get("type") && !is_union(&first) && !is_union(&other) {
            return self.widen(first, other);
        }
        if first == other || self.one_type || !self.takes("anyOf") {
            return first;
        }
        let options = |node: Node| match node.get("anyOf") {
            Some(Value::Array(options)) if node.len() == 1 => options.clone(),
            _ => vec![node.into()],
        };
        let options = joined(options(first), options(other));
        Node::from_iter([("anyOf".into(), options.into())])
    }
}

fn joined(mut options: Vec<Value>, mut more: Vec<Value>) -> Vec<Value> {
    more.retain(|option| !options.contains(option));
    options.extend(more);
    options
}
