//! The result of a tool call, or of reading a resource or a prompt: its bytes, and a tolerant reading of them.

use crate::json::{Object, Raw, Text};

#[derive(Clone, Debug)]
pub struct ToolResult {
    pub raw: Raw,
    /// Its members, but for the list that `content` was read from.
    pub fields: Object,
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
    pub fn read(raw: Raw, method: &str) -> Self {
        let key = if method == "resources/read" { "contents" } else { "content" };
        let mut fields = raw.object().unwrap_or_default();
        let mut content = fields.take_list(key);
        // Some servers send one block in place of a list.
        content.extend(fields.get(key).cloned());
        Self {
            raw,
            is_error: fields.read("isError") == Some(true),
            content: content
                .into_iter()
                .map(|raw| Block::read(&raw).unwrap_or(Block::Other(raw)))
                .collect(),
            structured: fields.get("structuredContent").cloned(),
            fields,
        }
    }
}

impl Block {
    fn read(raw: &Raw) -> Option<Self> {
        let Some(block) = raw.object() else { return raw.text().map(Self::Text) };
        // Some servers write an image as Anthropic's API has it.
        let block = block
            .object("resource")
            .or_else(|| block.object("source").filter(|source| source.get("media_type").is_some()))
            .unwrap_or(block);
        if let Some(text) = block.text("text") {
            return Some(Self::Text(text));
        }
        let data =
            block.text("data").or_else(|| block.text("blob")).filter(|data| !data.is_empty())?;
        let named =
            ["mimeType", "mime_type", "media_type"].into_iter().find_map(|key| block.text(key));
        let (mime_type, data) = match data.between("data:", ";base64,") {
            Some((in_url, data)) => (Some(in_url), data),
            None => (named, data),
        };
        let mime_type = mime_type.map_or("application/octet-stream".into(), |it| {
            it.decode().replace("image/jpg", "image/jpeg")
        });
        Some(Self::Binary { mime_type, data })
    }
}
