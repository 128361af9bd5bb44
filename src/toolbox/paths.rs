//! Finds the paths in a call's arguments, and works out where they really lead.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use crate::config::links::{resolve, tidy};

/// The kernel's own limit.
pub const LONGEST_PATH: usize = 4096;

/// Arguments that are stored or sent rather than acted on, and may well talk about a path.
#[rustfmt::skip]
const PROSE: &[&str] = &[
    "content", "contents", "text", "body", "message", "title", "description", "comment", "thought",
    "oldText", "newText", "old_string", "new_string", "old_str", "new_str", "file_text", "diff", "patch",
];
/// Under a name that holds one of these, even a bare word may be a path.
const PLACES: [&str; 10] =
    ["path", "file", "dir", "folder", "source", "dest", "target", "command", "cmd", "args"];
/// What ends a path in a command, a program or a URL.
const SEPARATORS: &str = "\"'`=:;,|&<>()#@!\0";

/// A string in the arguments, with the name of the member that it is in.
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    name: &'a str,
    pub text: &'a str,
}

/// Tries every string at any depth, the members' names too.
pub fn any_string<'a>(
    members: &'a Map<String, Value>,
    holds: &mut impl FnMut(Argument<'a>) -> bool,
) -> bool {
    fn within<'a>(
        name: &'a str,
        value: &'a Value,
        holds: &mut impl FnMut(Argument<'a>) -> bool,
    ) -> bool {
        match value {
            Value::String(text) => holds(Argument { name, text: text.trim() }),
            Value::Array(items) => items.iter().any(|item| within(name, item, holds)),
            Value::Object(members) => any_string(members, holds),
            _ => false,
        }
    }
    members.iter().any(|(name, value)| {
        name.contains('/') && holds(Argument { name: "", text: name }) || within(name, value, holds)
    })
}

impl Argument<'_> {
    /// Without I/O or allocation, because every call is asked this and few have a path.
    pub fn may_hold_path(&self) -> bool {
        let name_holds = |word: &&str| {
            let mut parts = self.name.as_bytes().windows(word.len());
            parts.any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
        };
        let has_separator = || memchr::memchr3(b'/', b'\\', b'%', self.text.as_bytes()).is_some();
        match self.is_prose() {
            true => has_separator() && !self.text.contains('\n'),
            false => has_separator() || PLACES.iter().any(name_holds),
        }
    }

    /// The whole of it, as each kind of server might read it.
    pub fn readings(&self) -> IndexSet<String> {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        // A browser drops these from a URL, and takes a backslash for a slash.
        let as_url = self.text.replace(['\t', '\r', '\n'], "").replace('\\', "/");
        let (decoded, twice) = (decode(&as_url), decode(&decode(&as_url)));
        let is_one_line = !self.text.contains('\n') || url::Url::parse(self.text).is_ok();
        let others = [as_url, decoded, twice].into_iter().filter(|_| is_one_line);
        [self.text.to_owned()].into_iter().chain(others).collect()
    }

    /// The parts of it that may be paths, in their order, with `expand` applied as a shell would.
    pub fn words(&self, expand: &impl Fn(&str) -> String) -> Vec<String> {
        if self.is_prose() {
            return Vec::new();
        }
        let mut texts: IndexSet<_> = self.readings().iter().map(|text| expand(text)).collect();
        texts.insert(expand(self.text).replace(['"', '\'', '\\'], ""));
        let mut words = Vec::new();
        for text in &texts {
            // The commas of `{a,b}` are part of the path.
            words.extend(
                text.split_whitespace().filter(|word| word.contains("/{")).map(str::to_owned),
            );
            // Between quotes a path may hold spaces, and in a URL it ends at the query.
            let pieces = text.split(|character| SEPARATORS.contains(character));
            for piece in pieces.map(str::trim).filter(|piece| !piece.is_empty()) {
                let bare =
                    piece.split_whitespace().map(|word| word.trim_matches(['[', ']', '{', '}']));
                let whole = [piece, piece.split('?').next().unwrap_or(piece)];
                let after_host =
                    piece.strip_prefix("//").and_then(|rest| rest.get(rest.find('/')?..));
                let others = whole.into_iter().chain(after_host).filter(|word| word.contains('/'));
                words.extend(bare.chain(others).map(str::to_owned));
            }
        }
        words.retain(|word| !word.is_empty());
        words
    }

    fn is_prose(&self) -> bool {
        PROSE.contains(&self.name)
    }
}

/// The path that `text` spells, if it spells the same one for every server: a relative path
/// starts from a folder that only the server knows.
pub fn absolute(text: &str, home: &Path) -> Option<PathBuf> {
    match text.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            Some(home.join(rest.trim_start_matches('/')))
        }
        _ if text.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:")) => {
            url::Url::parse(text).ok()?.to_file_path().ok()
        }
        _ => text.starts_with('/').then(|| text.into()),
    }
}

/// Both places that a path may lead to. The kernel follows a link before it applies `..`, while
/// many servers tidy `..` away first.
pub fn destinations(path: &Path) -> Option<[PathBuf; 2]> {
    let tidied = tidy(path);
    let after_tidying = resolve(&tidied)?;
    let is_same = tidied == path || path.as_os_str().len() > LONGEST_PATH;
    Some([if is_same { after_tidying.clone() } else { resolve(path)? }, after_tidying])
}
