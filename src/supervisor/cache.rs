//! Remembers each server's tools on disk, so that they can be offered before it has started.
//!
//! Invariant: a file is named by a hash of the entry and holds no secret of it. Losing one only
//! costs a wait.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use crate::config::Launch;
use crate::files;
use crate::json::{Object, Raw, Writer};
use crate::mcp::{About, Opening, Tool};

/// Every edit of an entry leaves a file behind. Those that were used longest ago go.
const MOST_FILES: usize = 500;

pub struct ToolCache(pub PathBuf);

pub struct Cached {
    pub opening: Opening,
    pub tools: Vec<Tool>,
    pub about: About,
}

impl ToolCache {
    pub fn load(&self, launch: &Launch) -> Option<Cached> {
        Self::parse(&fs::read_to_string(self.path(launch)).ok()?)
    }

    pub fn store(
        &self,
        launch: &Launch,
        revision: &str,
        tools: &[Tool],
        about: &About,
    ) -> io::Result<()> {
        let written = Writer::raw_object(|out| {
            out.field("revision", revision);
            out.key("tools").list(|out| tools.iter().for_each(|tool| out.value(&tool.raw)));
            out.field("about", &Raw::of(about));
        });
        // Servers do put their connection strings into descriptions.
        let masked = launch.secrets.mask(written.as_str());
        let keeps_names = |cached: Cached| {
            cached.tools.iter().map(|tool| &tool.name).eq(tools.iter().map(|tool| &tool.name))
        };
        let path = self.path(launch);
        if fs::read_to_string(&path).is_ok_and(|old| old == masked) {
            return File::open(path)?.set_modified(std::time::SystemTime::now());
        }
        if Self::parse(&masked).is_some_and(keeps_names) {
            files::replace(&path, masked.as_bytes())?;
        }
        self.prune()
    }

    fn parse(text: &str) -> Option<Cached> {
        let (fields, tools) = Object::parse_with_list(&text.into(), "tools").ok()?;
        let tools = tools.into_iter().map(Tool::read).collect::<Option<_>>()?;
        Some(Cached {
            opening: Opening::after(fields.read("revision")?),
            tools,
            about: fields.read("about")?,
        })
    }

    fn prune(&self) -> io::Result<()> {
        let dated =
            |file: fs::DirEntry| Some((file.metadata().ok()?.modified().ok()?, file.path()));
        let mut files: Vec<_> = fs::read_dir(&self.0)?.flatten().filter_map(dated).collect();
        files.sort();
        files.iter().rev().skip(MOST_FILES).try_for_each(|(_, path)| fs::remove_file(path))
    }

    fn path(&self, launch: &Launch) -> PathBuf {
        self.0.join(&launch.identity).with_extension("json")
    }
}
