//! The result of a tool call: its bytes, and a tolerant reading of them.

use crate::json::{Object, Raw, Text};

#[derive(Clone, Debug)]
pub struct ToolResult {
    pub raw: Raw,
    pub is_error: bool,
    pub content: Vec<Block>,
    pub structured: Option<Raw>,
}

#[derive(Clone, Debug)]
pub enum Block {
    Text(Text),
    /// An image, a sound or an embedded file, in base64.
    Binary {
        mime_type: String,
        data: Text,
    },
    /// A link, or a kind from a later revision: its JSON says what there is to say.
    Other(Raw),
}

impl ToolResult {
    pub(super) fn read(raw: Raw, fields: &Object, content: Vec<Raw>) -> Self {
        Self {
            raw,
            is_error: fields.read("isError") == Some(true),
            content: content
                .into_iter()
                .map(|raw| Block::read(&raw).unwrap_or(Block::Other(raw)))
                .collect(),
            structured: fields.get("structuredContent").cloned(),
        }
    }
}

impl Block {
    fn read(raw: &Raw) -> Option<Self> {
        let block = raw.object()?;
        let block = block.object("resource").unwrap_or(block);
        if let Some(text) = block.text("text") {
            return Some(Self::Text(text));
        }
        let data = block.text("data").or_else(|| block.text("blob"))?;
        let mime_type = block.read("mimeType").unwrap_or_else(|| "application/octet-stream".into());
        Some(Self::Binary { mime_type, data })
    }
}
