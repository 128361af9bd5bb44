//! Keeps calls away from toolmux's own files, through which a model could approve itself.
//!
//! It reads arguments, so it stops what a call says and not what a program works out. Only the
//! sandbox stops that.

use std::cell::{LazyCell, OnceCell};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::Entry;
use super::paths::{self, LONGEST_PATH, any_string};
use crate::config::links::{resolve, tidy};
use crate::config::{Config, OwnFiles, is_base_variable};

/// Our commands that print a key or change what is allowed.
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "key", "allow", "deny", "approve", "add", "add-json", "remove", "enable", "import", "trust", "service", "ui",
];
/// A process's entries that hold its keys.
const PROCESS_SECRETS: [&str; 4] = ["environ", "mem", "cmdline", "map_files"];
/// How many words of a call get a look at the file system. The rest are judged as they are spelled.
const MOST_FOLLOWED: usize = 2000;
const MOST_NAMED_FOLDERS: usize = 8;
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

pub struct Protected {
    own: OwnFiles,
    /// The folders between home and ours. Moving one would carry our files out of sight.
    holders: Vec<PathBuf>,
    /// The project's files, which a glob over the project may sweep in.
    local: Vec<PathBuf>,
    home: PathBuf,
    /// How a shell could spell the folders that hold ours, and what it would make of that.
    spellings: Vec<(String, String)>,
}

impl Protected {
    pub fn new(config: &Config) -> Self {
        let own = &config.paths;
        let above = [own.state.as_path()]
            .into_iter()
            .chain((!own.config_is_named).then(|| own.config_dir()))
            .flat_map(Path::ancestors);
        let holders = above
            .filter(|folder| folder.starts_with(&own.home) && *folder != own.home)
            .map(Path::to_owned)
            .collect();
        let folders = [
            ("HOME", Some(&*own.home)),
            ("XDG_CONFIG_HOME", Some(&*own.config_home)),
            ("XDG_STATE_HOME", own.state.parent()),
            ("XDG_RUNTIME_DIR", own.socket.parent()),
        ];
        let variables = folders.into_iter().flat_map(|(name, folder)| {
            [(format!("${name}"), folder), (format!("${{{name}}}"), folder)]
        });
        let user = config.variables.get("USER").map(|user| (format!("~{user}"), Some(&*own.home)));
        let spellings = variables
            .chain(user)
            .filter_map(|(spelling, folder)| Some((spelling, folder?.to_str()?.to_owned())))
            .collect();
        let (local, home) = (config.sources.local.clone(), own.home.clone());
        Self { own: config.own_files.clone(), holders, local, home, spellings }
    }

    /// Whether [`Self::named_in`] could find anything. It does no I/O.
    pub fn suspects(&self, arguments: &Map<String, Value>) -> bool {
        any_string(arguments, &mut |argument| {
            let mut paths = self.own.private.iter().chain(&self.holders);
            let bytes = argument.text.as_bytes();
            argument.may_hold_path()
                || bytes.starts_with(b"toolmux ")
                || paths.any(|path| {
                    let folder = path.as_os_str().as_encoded_bytes().strip_suffix(bytes);
                    folder.is_some_and(|folder| folder.ends_with(b"/"))
                })
        })
    }

    /// The first part of the arguments that leads to one of our files.
    pub fn named_in(&self, arguments: &Map<String, Value>, entry: &Entry) -> Option<String> {
        let (mut wholes, mut words) = (IndexSet::new(), Vec::new());
        any_string(arguments, &mut |argument| {
            if argument.may_hold_path() || argument.text.len() <= LONGEST_PATH {
                wholes.extend(argument.readings());
                words.extend(argument.words(&|text| self.expand(text)));
            }
            false
        });
        let is_our_command = |pair: &&[String]| {
            Path::new(&pair[0]).ends_with("toolmux") && COMMANDS.contains(&pair[1].as_str())
        };
        if let Some(command) = words.windows(2).find(is_our_command) {
            return Some(command.join(" "));
        }
        let words: IndexSet<_> = words.into_iter().collect();
        let search = Search::new(self, entry, wholes.iter().chain(&words));
        let words = words.iter().map(|word| (word, false));
        let mut texts = wholes.iter().map(|text| (text, true)).chain(words).enumerate();
        let found = texts.find(|&(at, (text, is_whole))| match at < MOST_FOLLOWED {
            true => search.leads_to_ours(text, is_whole),
            false => search.spells_ours(text),
        });
        found.map(|(_, (text, _))| text.clone())
    }

    /// `text` with the variables for our folders filled in.
    pub fn expand(&self, text: &str) -> String {
        self.spellings
            .iter()
            .fold(text.to_owned(), |text, (spelling, folder)| text.replace(spelling, folder))
    }
}

/// Where things are, for one call.
struct Search<'a> {
    protected: &'a Protected,
    private: Vec<PathBuf>,
    /// Empty for a tool that only reads, like `holders`.
    fixed: Vec<PathBuf>,
    holders: Vec<PathBuf>,
    /// The folders that a relative path may start from.
    bases: IndexSet<PathBuf>,
    files: OnceCell<Vec<PathBuf>>,
}

impl<'a> Search<'a> {
    fn new<'t>(
        protected: &'a Protected,
        entry: &Entry,
        texts: impl Iterator<Item = &'t String>,
    ) -> Self {
        let resolved = |paths: &[PathBuf]| paths.iter().filter_map(|path| resolve(path)).collect();
        let if_writing = |paths| if entry.tool.read_only { Vec::new() } else { resolved(paths) };
        // The server's own folder, and those that it was told to serve.
        let launch = &entry.launch;
        let cwd = launch.cwd.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        let options = launch.args.iter().filter_map(|arg| arg.rsplit('=').next());
        let variables = launch
            .env
            .iter()
            .filter(|(name, value)| value.starts_with('/') && !is_base_variable(name));
        let served =
            options.chain(variables.map(|(_, value)| value.as_str())).map(|text| cwd.join(text));
        let bases = served.filter(|folder| folder.is_dir()).chain([cwd.clone()]).collect();
        let mut search = Self {
            protected,
            private: resolved(&protected.own.private),
            fixed: if_writing(&protected.own.fixed),
            holders: if_writing(&protected.holders),
            bases,
            files: OnceCell::new(),
        };
        // And those that the call names, as in `cd ~/.config && cat toolmux/env`.
        let most = search.bases.len() + MOST_NAMED_FOLDERS;
        for text in texts.take(MOST_FOLLOWED) {
            let folders = search.starts(text).into_iter().filter(|path| path.is_dir());
            let room = most - search.bases.len();
            search.bases.extend(folders.filter_map(|path| resolve(&path)).take(room));
        }
        search
    }

    fn leads_to_ours(&self, text: &str, is_whole_argument: bool) -> bool {
        self.starts(text).iter().any(|path| {
            // In a command, `env` is more likely the program than a file of ours to be.
            let is_meant = is_whole_argument || text.contains('/') || path.exists();
            let is_ours = |place: PathBuf| {
                // A command may mention a folder above ours, as in `ls ~/.config`.
                self.is_closed(&place)
                    || is_whole_argument && self.holders.contains(&place)
                    || is_glob(text) && matches_any(&place, self.files())
            };
            let mut places = paths::destinations(path).into_iter().flatten().chain([tidy(path)]);
            is_meant && (places.any(is_ours) || self.is_second_name(path))
        })
    }

    fn spells_ours(&self, text: &str) -> bool {
        text.contains('/') && self.starts(text).iter().any(|path| self.is_closed(&tidy(path)))
    }

    /// The absolute paths that `text` may stand for.
    fn starts(&self, text: &str) -> Vec<PathBuf> {
        let from_bases = |rest: &Path| self.bases.iter().map(|base| base.join(rest)).collect();
        let Some(path) = paths::absolute(text, &self.protected.home) else {
            return from_bases(Path::new(text));
        };
        // `/proc/self/cwd` is another folder for the server than for us.
        let is_cwd = |link: &&Path| link.ends_with("cwd") && tidy(link).starts_with("/proc");
        let rest = path.ancestors().find(is_cwd).and_then(|link| path.strip_prefix(link).ok());
        let mut starts: Vec<_> = rest.map(from_bases).unwrap_or_default();
        starts.push(path);
        starts
    }

    fn is_closed(&self, place: &Path) -> bool {
        is_process_secret(place)
            || self.private.iter().chain(&self.fixed).any(|own| place.starts_with(own))
    }

    /// Whether `path` is a hard link to one of our files.
    fn is_second_name(&self, path: &Path) -> bool {
        let identity = |path: &Path| {
            let file = path.metadata().ok().filter(|file| file.is_file() && file.nlink() > 1)?;
            Some((file.dev(), file.ino()))
        };
        identity(path)
            .is_some_and(|named| self.files().iter().any(|own| identity(own) == Some(named)))
    }

    fn files(&self) -> &[PathBuf] {
        self.files.get_or_init(|| self.list_files())
    }

    /// The private files that exist, and one to stand for every process's environment.
    fn list_files(&self) -> Vec<PathBuf> {
        let local: Vec<_> = self.protected.local.iter().filter_map(|path| resolve(path)).collect();
        let paths = self.private.iter().filter(|path| !local.contains(path) && path.exists());
        let with_entries = paths.flat_map(|path| {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            entries.map(|entry| entry.path()).chain([path.clone()])
        });
        with_entries.chain(["/proc/1/environ".into()]).collect()
    }
}

/// Any process's, because the shell that started the daemon has the same keys.
fn is_process_secret(path: &Path) -> bool {
    path.strip_prefix("/proc").is_ok_and(|rest| {
        rest.iter().skip(1).any(|part| PROCESS_SECRETS.iter().any(|secret| part == *secret))
    })
}

/// One that starts with a wildcard, as `**/*.toml` does, is a search of wherever the tool looks.
fn is_glob(text: &str) -> bool {
    text.len() <= LONGEST_PATH && text.contains(WILDCARDS) && !text.starts_with('*')
}

fn matches_any(pattern: &Path, files: &[PathBuf]) -> bool {
    let pattern = pattern.to_string_lossy();
    let start = pattern.split(WILDCARDS).next().unwrap_or_default();
    // Compiling is the costly part, and most globs begin somewhere else.
    let matcher = LazyCell::new(|| {
        Some(GlobBuilder::new(&pattern).literal_separator(true).build().ok()?.compile_matcher())
    });
    let mut near = files.iter().filter(|file| file.to_string_lossy().starts_with(start));
    near.any(|file| matcher.as_ref().is_some_and(|matcher| matcher.is_match(file)))
}
