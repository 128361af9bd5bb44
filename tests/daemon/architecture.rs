//! Keeps the arrows in docs/architecture.md true.

use std::collections::BTreeSet;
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

/// Each of these is known to one module alone.
const SECRETS: [(&str, &str); 4] =
    [("axum", "api"), ("rusqlite", "store"), ("rquickjs", "script"), ("landlock", "supervisor")];

fn sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => path
            .extension()
            .is_some_and(|kind| kind == "rs")
            .then(|| path.into())
            .into_iter()
            .collect(),
    }
}

#[test]
fn arrows_go_one_way() {
    let layer =
        |module: &str| LAYERS.iter().position(|layer| layer.split(' ').any(|name| name == module));
    let (root, mut faults) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), BTreeSet::new());
    for file in sources(&root) {
        let top = file.strip_prefix(&root).unwrap().iter().next().unwrap();
        let (module, code) = (
            top.to_str().unwrap().trim_end_matches(".rs"),
            std::fs::read_to_string(&file).unwrap(),
        );
        if ["lib", "main", "fuzzing"].contains(&module) {
            continue;
        }
        let own = layer(module).unwrap_or_else(|| panic!("`{module}` has no layer"));
        for path in code.split("crate::").skip(1) {
            let roots = path
                .strip_prefix('{')
                .map_or(vec![path], |list| list.split(';').next().unwrap().split(", ").collect());
            let names = roots.into_iter().filter_map(|root| {
                root.trim().split(|letter: char| !letter.is_alphanumeric()).next()
            });
            let is_wrong =
                |used: &&str| *used != module && layer(used).is_some_and(|layer| layer <= own);
            faults.extend(names.filter(is_wrong).map(|used| format!("{module} uses {used}")));
        }
        let told = SECRETS.iter().filter(|(library, keeper)| {
            *keeper != module && code.contains(&format!("{library}::"))
        });
        faults.extend(told.map(|(library, _)| format!("{module} knows {library}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
