//! What an input item holds, as Chat Completions has it.

use crate::json::{Object, Raw, Text, TextBuf, Writer};
use crate::transcript::Lost;
use crate::wording::excerpt;

pub fn lost(what: &str) -> Lost {
    Lost { param: "input".into(), why: format!("it has no {what}") }
}

pub fn message(role: &str, content: &Raw) -> Raw {
    Writer::raw_object(|out| {
        out.field("role", role);
        out.field("content", content);
    })
}

pub fn all_text(content: &Raw, between: &str) -> Text {
    let Some(parts) = content.list() else {
        return content.text().unwrap_or_else(|| Text::new(content.as_str()));
    };
    let mut all = TextBuf::default();
    for text in parts.iter().filter_map(|part| part.object()?.text("text")) {
        if !all.is_empty() {
            all.push(&Text::new(between));
        }
        all.push(&text);
    }
    all.finish()
}

/// Of a user's message, as Chat Completions has it.
pub fn part(raw: &Raw) -> Result<Raw, Lost> {
    let part = raw.object().unwrap_or_default();
    let pick = |names: &[(&'static str, &str)]| {
        Object::of(
            names.iter().filter_map(|&(ours, theirs)| Some((ours, part.get(theirs)?.clone()))),
        )
        .into_raw()
    };
    let (kind, inner) = match part.read("type").unwrap_or_default() {
        "input_text" | "output_text" | "text" => {
            ("text", part.get("text").unwrap_or(Text::EMPTY.raw()).clone())
        }
        "input_image" if part.get("image_url").is_some() => {
            ("image_url", pick(&[("url", "image_url"), ("detail", "detail")]))
        }
        "input_file" if part.get("file_url").is_none() => (
            "file",
            pick(&[("file_data", "file_data"), ("file_id", "file_id"), ("filename", "filename")]),
        ),
        "input_audio" => return Ok(raw.clone()),
        kind => return Err(lost(&format!("`{}` in this form", excerpt(kind, 100)))),
    };
    Ok(Object::of([("type", Raw::of(kind)), (kind, inner)]).into_raw())
}
