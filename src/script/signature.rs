//! Describes tools to a model as TypeScript functions.

use serde_json::Value;

use crate::json::{Raw, Text};
use crate::mcp::Tool;
use crate::transcript::ToolDefinition;
use crate::wording::excerpt;

pub const SCRIPT_TOOL: &str = "toolmux_run_script";

const DESCRIPTION: &str = "Runs JavaScript that calls tools, and gives you only what it returns or \
    logs. Use it to chain calls, or to filter and join large results. `code` is the body of an \
    async function. Call `await tools.SERVER.TOOL({...})`, writing _ for other characters in \
    names; Promise.all works. A JSON result arrives parsed, any other as a string, and a failed \
    call throws. There are no files, network, timers or modules.";
const PARAMETERS: Raw = Raw::literal(
    r#"{"type":"object","properties":{"code":{"type":"string"}},"required":["code"]}"#,
);
/// References can go round in circles, or multiply.
const DEEPEST: usize = 8;
const MOST_NODES: usize = 1000;
const COMMENT_BYTES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Types,
    /// With the parameters' descriptions and defaults as comments.
    Full,
}

/// `toolmux_run_script`, with the signature of every `(server, tool)` if they all fit in `bytes`.
pub fn definition<'a>(
    mut tools: impl Iterator<Item = (&'a str, &'a Tool)>,
    bytes: usize,
) -> ToolDefinition {
    let signatures = tools.try_fold(String::new(), |all, (server, tool)| {
        Some(all + "\n" + &signature(server, tool, Detail::Types)).filter(|all| all.len() <= bytes)
    });
    let description = Text::new(&[DESCRIPTION, &signatures.unwrap_or_default()].concat());
    ToolDefinition {
        name: SCRIPT_TOOL.into(),
        description: Some(description),
        parameters: PARAMETERS,
    }
}

/// As in `tools.files.read({path: string, lines?: number}): Promise<any>`.
pub fn signature(server: &str, tool: &Tool, detail: Detail) -> String {
    let output = tool.raw.object().and_then(|mut tool| tool.take("outputSchema"));
    format!(
        "tools.{}.{}({}): Promise<{}>",
        identifier(server),
        identifier(&tool.name),
        type_of(&tool.input_schema, detail),
        output.map_or("any".into(), |schema| type_of(&schema, Detail::Types))
    )
}

/// `name` as it can be written after a dot.
pub fn identifier(name: &str) -> String {
    let name = name.replace(|letter: char| !letter.is_alphanumeric() && letter != '$', "_");
    if name.starts_with(char::is_numeric) { format!("_{name}") } else { name }
}

pub fn type_of(schema: &Raw, detail: Detail) -> String {
    let root = schema.parse().unwrap_or_default();
    Typist { root: &root, detail, nodes: 0 }.write(&root, 0)
}

struct Typist<'a> {
    root: &'a Value,
    detail: Detail,
    nodes: usize,
}

impl Typist<'_> {
    fn write(&mut self, schema: &Value, depth: usize) -> String {
        self.nodes += 1;
        if depth > DEEPEST || self.nodes > MOST_NODES {
            return "any".into();
        }
        let target =
            schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        let list = |key: &str| schema[key].as_array().filter(|items| !items.is_empty());
        let (mut parts, joint): (Vec<_>, _) = if let Some(target) = target {
            return self.write(target, depth + 1);
        } else if let Some(constant) = schema.get("const") {
            return constant.to_string();
        } else if let Some(choices) = list("enum") {
            (choices.iter().map(Value::to_string).collect(), " | ")
        } else if schema["properties"].is_object() {
            return self.object(schema, depth);
        } else if let Some(branches) = list("anyOf").or(list("oneOf")).or(list("allOf")) {
            let joint = if list("allOf") == Some(branches) { " & " } else { " | " };
            (branches.iter().map(|branch| self.write(branch, depth + 1)).collect(), joint)
        } else {
            let kinds = list("type").map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
            (kinds.iter().map(|kind| self.of_kind(kind, schema, depth)).collect(), " | ")
        };
        parts.dedup();
        parts.join(joint)
    }

    fn of_kind(&mut self, kind: &Value, schema: &Value, depth: usize) -> String {
        match kind.as_str() {
            Some("integer") => "number".into(),
            Some(plain @ ("string" | "number" | "boolean" | "null")) => plain.into(),
            Some("array") => match self.write(&schema["items"], depth + 1) {
                items if items.contains(['|', '&']) => format!("({items})[]"),
                items => format!("{items}[]"),
            },
            Some("object") if schema["additionalProperties"].is_object() => {
                let values = self.write(&schema["additionalProperties"], depth + 1);
                format!("Record<string, {values}>")
            }
            Some("object") => "object".into(),
            _ => "any".into(),
        }
    }

    fn object(&mut self, schema: &Value, depth: usize) -> String {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let members = schema["properties"].as_object().into_iter().flatten().map(|(name, of)| {
            let mark = if required.iter().any(|required| required == name) { "" } else { "?" };
            let is_plain = !name.is_empty() && identifier(name) == *name;
            let key = if is_plain { name.clone() } else { Raw::of(name).as_str().into() };
            format!("{key}{mark}: {}{}", self.write(of, depth + 1), self.comment(of))
        });
        format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
    }

    fn comment(&self, schema: &Value) -> String {
        let description = excerpt(schema["description"].as_str().unwrap_or(""), COMMENT_BYTES);
        let default = schema.get("default").filter(|value| !value.is_null());
        let default = default.map(|value| format!("(default {value})"));
        let words: Vec<_> = description.split_whitespace().chain(default.as_deref()).collect();
        match self.detail {
            Detail::Full if !words.is_empty() => {
                format!(" /* {} */", words.join(" ").replace("*/", "* /"))
            }
            _ => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_reads_as_a_type() {
        let schema = json!({"required": ["path"], "$defs": {"mode": {"enum": ["a", 1]}}, "properties": {
            "path": {"type": "string", "description": "Where\nit is */"},
            "max-lines": {"type": ["integer", "null"], "default": 5},
            "modes": {"type": "array", "items": {"$ref": "#/$defs/mode"}},
            "env": {"anyOf": [{"type": "object", "additionalProperties": {"type": "string"}}, {}]},
        }});
        let output = json!({"properties": {"size": {"type": "number"}}, "required": ["size"]});
        let tool = json!({"name": "read-file", "inputSchema": schema, "outputSchema": output});

        assert_eq!(
            signature("7 seas", &Tool::read(Raw::of(&tool)).unwrap(), Detail::Full),
            "tools._7_seas.read_file({path: string /* Where it is * / */, \"max-lines\"?: number | null \
             /* (default 5) */, modes?: (\"a\" | 1)[], env?: Record<string, string> | any}): \
             Promise<{size: number}>"
        );
    }

    #[test]
    fn a_schema_that_refers_to_itself_ends() {
        let members: serde_json::Map<_, _> =
            (0..50).map(|number| (format!("p{number}"), json!({"$ref": "#"}))).collect();

        assert!(type_of(&Raw::of(&json!({"properties": members})), Detail::Types).len() < 20_000);
    }
}
