//! Keeps the README and the pages under docs/ true to the program and to each other.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::Home;

/// The variables that the examples refer to.
const SECRETS: [&str; 5] =
    ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "NOTES_TOKEN", "TRACKER_TOKEN", "TRACKER_SECRET"];

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages.chain([root.join("README.md")]).map(|path| {
        let text = fs::read_to_string(&path).unwrap();
        (path, text)
    })
}

fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).map(move |rest| rest.split_once(end).unwrap().0)
}

fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
}

#[test]
fn every_example_configuration_is_valid() {
    let home = SECRETS.iter().fold(Home::empty(), |home, name| home.with(name, "an-example"));
    let mut checked = 0;
    for (_, text) in pages() {
        for example in between(&text, "```toml\n", "```") {
            home.write(".config/toolmux/config.toml", example);
            let ran = home.run(&["check"]);
            assert_eq!(ran.code, 0, "{example}\n{}", ran.stdout);
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    for (page, text) in pages() {
        for link in between(&text, "](", ")").filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            let leads = target.exists() && (wanted.is_empty() || has_heading());
            assert!(leads, "{} links to {link}", page.display());
        }
    }
}
