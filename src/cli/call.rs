//! `toolmux call`: calls one tool as the owner, and prints its result.

use anyhow::Result;

use super::Format;
use super::client::{Client, segment};
use super::exit::Exit;
use super::output::{print_json, print_text, with_progress};
use super::prompt::given_or_piped;
use crate::config::Paths;
use crate::json::{Object, Raw};

#[derive(clap::Args)]
pub struct Options {
    /// The name that `toolmux tools` shows
    tool: String,
    /// The arguments as a JSON object, or - to read them from standard input
    #[arg(id = "arguments", value_name = "JSON")]
    arguments: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(Options { tool, arguments, format }: Options, paths: &Paths) -> Result<()> {
    let arguments = given_or_piped(arguments.unwrap_or_default())?;
    let is_object = Raw::checked(&arguments.as_str().into()).is_ok_and(|given| given.is_object());
    if !is_object && !arguments.trim().is_empty() {
        return Err(Exit::Usage.because(
            r#"the arguments are one JSON object, as in: toolmux call TOOL '{"message": "hi"}'"#,
        ));
    }
    let mut client = Client::connect(paths).await?;
    let route = format!("/admin/tools/{}/call", segment(&tool));
    let result: Raw =
        with_progress(&format!("calling {tool}"), client.post(&route, &arguments)).await?;
    let members = result.object().unwrap_or_default();
    if format.json {
        print_json(&result)
    } else {
        print_content(&members)
    }
    match members.read("isError") {
        Some(true) => Err(Exit::ServerFailed.because("the tool reported a failure")),
        _ => Ok(()),
    }
}

fn print_content(result: &Object) {
    let texts: Vec<_> = result.objects("content").map(|block| text_of(&block)).collect();
    match result.get("structuredContent") {
        Some(structured) if texts.is_empty() => print_json(structured),
        _ => texts.iter().for_each(|text| print_text(text)),
    }
}

fn text_of(block: &Object) -> String {
    if let Some(text) = block.text("text").or_else(|| block.object("resource")?.text("text")) {
        return text.decode();
    }
    let label = ["uri", "mimeType", "type"].iter().find_map(|key| block.read::<String>(key));
    format!("[{}; --json shows it]", label.unwrap_or_default())
}
