//! What a script needs in order to start.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// The program that the script's first line names.
pub fn interpreter_of(script: &Path) -> Option<String> {
    let (file, mut line) = (script.is_file().then(|| File::open(script))?.ok()?, String::new());
    BufReader::new(file.take(256)).read_line(&mut line).ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    words.find(|word| !word.ends_with("/env") && !word.starts_with('-')).map(String::from)
}

/// The full path of a version manager's `npx` is of no use without the `node` that lies beside it.
pub(super) fn path_with_interpreter(command: &Path, search_path: &str) -> Option<String> {
    let folder = command.parent().filter(|folder| folder.is_absolute())?.to_str()?;
    let interpreter = interpreter_of(command)?;
    let is_in = |path| which::which_in(&interpreter, Some(path), "/").is_ok();
    (!is_in(search_path) && is_in(folder)).then(|| format!("{search_path}:{folder}"))
}
