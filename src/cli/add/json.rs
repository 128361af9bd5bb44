//! `toolmux add-json`: takes an entry as a server's documentation shows it.

use anyhow::Result;

use crate::cli::exit::Exit;
use crate::cli::output::say;
use crate::cli::prompt::given_or_piped;
use crate::cli::saving::{Saving, names_a_server};
use crate::cli::target::Target;
use crate::config::Paths;
use crate::config::foreign::{Entry, Place, ServerFile};
use crate::wording::visible;

/// What stands for a file's name in errors.
const SOURCE: &str = "the JSON";

#[derive(clap::Args)]
pub struct Options {
    /// What to call it
    name: String,
    /// Its entry in any client's spelling, alone or in a whole file; - reads standard input
    json: String,
    #[command(flatten)]
    saving: Saving,
}

pub async fn run(Options { name, json, saving }: Options, paths: Paths) -> Result<()> {
    let (text, file) = (given_or_piped(json)?, std::path::absolute(SOURCE)?);
    let found = ServerFile::from_snippet(
        &name,
        &text,
        &Place { file: &file, paths: &paths, project: None },
    );
    let found =
        found.map_err(|error| error.to_string().replace(&file.display().to_string(), SOURCE));
    let entry =
        found.and_then(|found| entry_for(&name, found)).map_err(|why| Exit::Usage.because(why))?;
    entry.notes.iter().for_each(|note| say(visible(note)));
    saving.save(vec![(name, entry.value())], Target::find(paths).await?).await
}

/// The entry of that name, or else the only one.
fn entry_for(
    name: &str,
    ServerFile { mut entries, mut notes, .. }: ServerFile,
) -> Result<Entry, String> {
    let at = entries.get_index_of(name).or((entries.len() == 1).then_some(0));
    match at.and_then(|at| entries.swap_remove_index(at)) {
        Some((_, Entry { fault: Some(fault), .. })) => Err(fault),
        Some((_, entry)) if names_a_server(&entry) => Ok(entry),
        _ => Err(notes.pop().unwrap_or_else(|| {
            format!("{SOURCE} holds no entry with a `command` that could be `{name}`")
        })),
    }
}
