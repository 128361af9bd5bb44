//! Keeps docs/architecture.md true.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// From the top down. A module may use only those in later layers.
const LAYERS: [&str; 15] = [
    "cli",
    "api",
    "daemon",
    "hub telemetry",
    "orchestrator",
    "toolbox memory logging",
    "search results script",
    "upstream supervisor",
    "mcp",
    "oauth trace",
    "store net transcript metrics",
    "config",
    "provider",
    "json",
    "backoff files sync wording",
];

/// Each of these libraries is known to one module alone.
const KEEPERS: [(&str, &str); 6] = [
    ("axum", "api"),
    ("rusqlite", "store"),
    ("rquickjs", "script"),
    ("landlock", "supervisor"),
    ("rmcp", "oauth"),
    ("zbus", "cli"),
];

struct Source {
    path: PathBuf,
    /// The one at the top of the crate that it belongs to.
    module: String,
    code: String,
}

#[test]
fn arrows_go_one_way() {
    let mut faults = BTreeSet::new();
    for Source { module, code, .. } in sources() {
        let own = layer(&module).unwrap_or_else(|| panic!("`{module}` has no layer"));
        for used in modules_used_in(&code) {
            if used != module && layer(used).is_some_and(|layer| layer <= own) {
                faults.insert(format!("{module} uses {used}"));
            }
        }
        for (library, keeper) in KEEPERS {
            if keeper != module && code.contains(&format!("{library}::")) {
                faults.insert(format!("{module} knows {library}"));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn every_way_to_write_a_use_is_seen() {
    let code =
        "use crate::a::X;\nuse crate::{\n    b::{c, Y},\n    d,\n};\nlet e = crate::f::g(h, i);";

    assert_eq!(modules_used_in(code), ["a", "b", "d", "f"]);
}

#[test]
fn the_map_names_every_module_and_no_other() {
    let map = include_str!("../../docs/architecture.md");
    let first_cells = map.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let named = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from);

    let modules: BTreeSet<_> = sources().map(|source| source.module).collect();

    assert_eq!(named.collect::<BTreeSet<_>>(), modules);
}

#[test]
fn every_file_opens_with_what_it_is_for() {
    let bare = sources().filter(|source| !source.code.starts_with("//! "));
    let bare: Vec<_> =
        bare.map(|source| source.path).filter(|path| !path.ends_with("tests.rs")).collect();

    assert!(bare.is_empty(), "{bare:#?}");
}

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.split(' ').any(|name| name == module))
}

/// The name after each `crate::`, or the first of each path in the braces that follow it.
fn modules_used_in(code: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    for after in code.split("crate::").skip(1) {
        let mut depth = 0;
        for (at, letter) in after.char_indices() {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match (depth, letter) {
                (1, '{' | ',') => paths.push(after[at + 1..].trim_start()),
                (0, _) => {
                    paths.push(after);
                    break;
                }
                _ => {}
            }
        }
    }
    let names = paths
        .into_iter()
        .filter_map(|path| path.split(|letter: char| !letter.is_alphanumeric()).next());
    names.filter(|name| !name.is_empty()).collect()
}

fn sources() -> impl Iterator<Item = Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let sources = rust_files(&root).into_iter().map(move |path| {
        let top = path.strip_prefix(&root).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs").into();
        Source { module, code: fs::read_to_string(&path).unwrap(), path }
    });
    sources.filter(|source| !["lib", "main", "fuzzing"].contains(&source.module.as_str()))
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|kind| kind == "rs") => vec![path.into()],
        Err(_) => Vec::new(),
    }
}
