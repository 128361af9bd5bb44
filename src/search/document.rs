//! What a search reads of a tool.

use serde_json::Value;

use super::words;
use crate::config::Secrets;
use crate::mcp::Tool;
use crate::wording::excerpt;

pub const FIELDS: usize = 5;
/// What a word counts for in the name, the server's name, the description's first sentence, the
/// rest of it, and the parameters.
pub const WEIGHTS: [f32; FIELDS] = [3.0, 2.0, 1.5, 0.7, 0.4];

const FIELD_BYTES: usize = 8192;
const GIST_BYTES: usize = 400;

#[derive(PartialEq)]
pub struct Document {
    pub server: String,
    pub tool: Tool,
    /// Servers do put their connection strings into descriptions.
    pub secrets: Secrets,
}

impl Document {
    pub(super) fn fields(&self) -> [String; FIELDS] {
        let (description, mut parameters) = (self.description(), String::new());
        let (summary, details) = description.split_at(first_sentence(&description).len());
        gather(&self.tool.input_schema.parse().unwrap_or_default(), &mut parameters);
        [&self.tool.name, &self.server, summary, details, &parameters]
            .map(|field| excerpt(field, FIELD_BYTES).into())
    }

    /// The text for an embedding model. More than this blurs what the tool is for.
    pub(super) fn gist(&self) -> String {
        let names = words::words(&self.server).chain(words::words(&self.tool.name));
        let names: Vec<_> = names.flat_map(words::parts).collect();
        let gist = format!("{}: {}", names.join(" "), first_sentence(&self.description()));
        excerpt(&gist, GIST_BYTES).into()
    }

    fn description(&self) -> String {
        let text = self.tool.description.as_ref().map(|text| text.start(FIELD_BYTES));
        self.secrets.mask(text.unwrap_or_default().trim())
    }
}

fn first_sentence(text: &str) -> &str {
    let ends = [". ", ".\n", "! ", "? ", "\n\n", "。"].iter().filter_map(|end| text.find(end));
    &text[..ends.min().unwrap_or(text.len())]
}

/// The names, descriptions and choices of parameters, at any depth.
fn gather(schema: &Value, out: &mut String) {
    schema.as_array().into_iter().flatten().for_each(|branch| gather(branch, out));
    for (key, value) in schema.as_object().into_iter().flatten() {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    out.extend([name, " "]);
                    gather(property, out);
                }
            }
            ("description" | "const", Value::String(text)) => out.extend([text, " "]),
            ("enum", Value::Array(choices)) => {
                out.extend(choices.iter().filter_map(Value::as_str).flat_map(|text| [text, " "]));
            }
            _ => gather(value, out),
        }
    }
}
