//! Turns what came of a call into what the model reads, and what a person sees of it.

use super::calls::Failure;
use super::record::{OpenCall, Stage};
use crate::json::{Text, TextBuf};
use crate::mcp::{Block, ToolResult};
use crate::transcript::{Call, CallResult, Image};
use crate::wording::{excerpt, visible};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// The least that the large providers take, in base64.
const LARGEST_IMAGE_BYTES: usize = 5 << 20;
const MOST_IMAGES: usize = 8;

pub fn result(call: &Call, outcome: &Result<ToolResult, Failure>, max_bytes: usize) -> CallResult {
    let mut images = Vec::new();
    let text = match outcome {
        Ok(result) => text_of(result, &mut images),
        Err(failure) => Text::new(&format!("Error: {failure}")),
    };
    let is_error = !outcome.as_ref().is_ok_and(|result| !result.is_error);
    CallResult {
        images,
        is_error,
        ..CallResult::new(call.id.clone(), cut(text.repaired(), max_bytes))
    }
}

fn text_of(result: &ToolResult, images: &mut Vec<Image>) -> Text {
    let mut pieces: Vec<_> = result.content.iter().map(|block| piece(block, images)).collect();
    pieces.retain(|piece| !piece.escaped().trim().is_empty());
    // The structured value usually repeats the content. Only a much longer one has more to say,
    // and not even that beside a file, whose base64 it would hold.
    let said: usize = pieces.iter().map(|piece| piece.escaped().len()).sum();
    let has_file = result.content.iter().any(|block| matches!(block, Block::Binary { .. }));
    let adds = |length: usize| said == 0 || !has_file && length > 2 * said + 200;
    pieces.extend(
        result
            .structured
            .iter()
            .filter(|value| adds(value.as_str().len()))
            .map(|value| Text::new(value.as_str())),
    );

    let Some(first) = pieces.first() else {
        return Text::new(if result.is_error {
            "Error: the tool failed and gave no reason."
        } else {
            "(The tool returned no output.)"
        });
    };
    let mut text = TextBuf::default();
    if result.is_error && !excerpt(first.escaped(), 40).to_lowercase().contains("error") {
        text.push(&Text::new("Error: "));
    }
    text.push(first);
    for piece in &pieces[1..] {
        text.push(&Text::new("\n"));
        text.push(piece);
    }
    text.finish()
}

fn piece(block: &Block, images: &mut Vec<Image>) -> Text {
    let (mime_type, data) = match block {
        Block::Text(text) => return text.clone(),
        Block::Other(raw) => return Text::new(raw.as_str()),
        Block::Binary { mime_type, data } => (excerpt(mime_type, 100), data),
    };
    let encoded_bytes = data.escaped().len();
    let label = format!("{mime_type}, {} KB", (encoded_bytes * 3 / 4).div_ceil(1000));
    if !IMAGE_TYPES.contains(&mime_type)
        || encoded_bytes > LARGEST_IMAGE_BYTES
        || images.len() == MOST_IMAGES
    {
        return Text::new(&format!("[{label}, not shown]"));
    }
    let note = Text::new(&format!("[{label}, attached]"));
    let url = TextBuf::from_iter([&Text::new(&format!("data:{mime_type};base64,")), data]).finish();
    images.push(Image { url, label });
    note
}

fn cut(text: Text, max_bytes: usize) -> Text {
    if text.escaped().len() <= max_bytes {
        return text;
    }
    let whole = text.decode();
    match excerpt(&whole, max_bytes) {
        kept if kept.len() == whole.len() => text,
        kept => Text::new(&format!(
            "{kept}\n\n[The result was cut: {} of its {} bytes are missing. Ask for less at a time.]",
            whole.len() - kept.len(),
            whole.len()
        )),
    }
}

/// A line of activity. Front ends read it as Markdown, so what the model chose stays inside code.
pub fn progress(OpenCall { call, stage }: &OpenCall) -> String {
    let code = |text: &str| format!("`{}`", visible(text).replace('`', "'").replace('<', "‹"));
    match stage {
        Stage::Answered(_, Some(report)) => {
            format!("\n- {} {}\n", code(&call.name), report.summary())
        }
        _ => format!(
            "\n- Calling {}\n",
            code(&format!("{} {}", call.name, call.recorded_input().start(200)))
        ),
    }
}

pub fn waiting(notice: &str) -> String {
    format!("\n- toolmux is {notice}\n")
}
