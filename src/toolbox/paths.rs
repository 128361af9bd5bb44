//! Works out where a path in an argument really leads.

use std::path::{Component, Path, PathBuf};

/// The kernel's own limits.
const MOST_LINKS: usize = 40;
pub const LONGEST_PATH: usize = 4096;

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
    Some([resolve(path)?, resolve(&tidy(path))?])
}

/// Follows links, also in a path whose end does not exist yet. `None` if they go in a circle.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    let mut links_left = MOST_LINKS;
    walk(PathBuf::new(), path, &mut |at| match std::fs::read_link(at) {
        Ok(target) => {
            links_left = links_left.checked_sub(1)?;
            Some(Some(target))
        }
        Err(_) => Some(None),
    })
}

pub fn tidy(path: &Path) -> PathBuf {
    walk(PathBuf::new(), path, &mut |_| Some(None)).unwrap_or_default()
}

/// `link_at` gives the target of a link, or fails the walk.
fn walk(
    mut at: PathBuf,
    path: &Path,
    link_at: &mut dyn FnMut(&Path) -> Option<Option<PathBuf>>,
) -> Option<PathBuf> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(at.pop()),
            _ => {
                at.push(component);
                if let Some(target) = link_at(&at)? {
                    at.pop();
                    at = walk(at, &target, link_at)?;
                }
            }
        }
    }
    Some(at)
}
