//! Turns what came of a call into what the model reads, and what a person sees of it.

use super::calls::Failure;
use super::{CallHead, CallStatus, Step};
use crate::json::{Raw, Text, TextBuf};
use crate::mcp::{Block, ToolResult};
use crate::transcript::{CallResult, Image};
use crate::wording::{excerpt, visible};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// The least that the large providers take, in base64.
const LARGEST_IMAGE_BYTES: usize = 5 << 20;
const MOST_IMAGES: usize = 8;

pub fn result(call_id: &str, outcome: &Result<ToolResult, Failure>) -> CallResult {
    let mut images = Vec::new();
    let text = match outcome {
        Ok(result) => text_of(result, &mut images),
        Err(failure) => Text::new(&format!("Error: {failure}")),
    };
    let is_error = !outcome.as_ref().is_ok_and(|result| !result.is_error);
    CallResult { images, is_error, ..CallResult::new(call_id.into(), text.repaired()) }
}

/// What one of our own tools has to say.
pub fn own_result(answer: Result<String, String>) -> ToolResult {
    let (Ok(text) | Err(text)) = &answer;
    ToolResult {
        content: vec![Block::Text(Text::new(text))],
        structured: None,
        is_error: answer.is_err(),
        raw: Raw::NULL,
        fields: <_>::default(),
    }
}

fn text_of(result: &ToolResult, images: &mut Vec<Image>) -> Text {
    let mut pieces: Vec<_> = result.content.iter().map(|block| piece(block, images)).collect();
    pieces.retain(|piece| !piece.is_blank());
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

/// A line of activity. Front ends read it as Markdown, so what the model chose stays inside code.
pub fn progress(step: &Step) -> Option<String> {
    let code = |text: &str| format!("`{}`", visible(text).replace('`', "'").replace('<', "‹"));
    let name = |call: &CallHead| match (&call.server, &call.tool) {
        (Some(server), Some(tool)) if call.name == crate::toolbox::CALL_TOOL => {
            format!("{server}.{tool}")
        }
        _ => excerpt(&call.name, 200).to_owned(),
    };
    Some(match step {
        Step::Calling(call) => format!(
            "\n- Calling {}\n",
            code(&format!("{} {}", name(call), excerpt(call.arguments.as_str(), 200)))
        ),
        Step::Called { call, status, elapsed_ms, .. } => {
            let ending = match status {
                CallStatus::Ok => format!("answered in {elapsed_ms} ms"),
                CallStatus::Error => "failed".into(),
                CallStatus::Denied | CallStatus::Invalid => "did not run".into(),
            };
            format!("\n- {} {ending}\n", code(&name(call)))
        }
        _ => return None,
    })
}

pub fn waiting(notice: &str) -> String {
    format!("\n- toolmux is {notice}\n")
}
