//! Follows symbolic links as the kernel would, also in a path whose end does not exist yet.

use std::path::{Component, Path, PathBuf};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// Where a path leads, and by way of which links.
pub struct Trail {
    pub end: PathBuf,
    pub links: Vec<PathBuf>,
}

/// `None` if the links go in a circle.
pub fn follow(path: &Path) -> Option<Trail> {
    let mut links = Vec::new();
    let end = walk(PathBuf::new(), path, &mut |at| {
        let target = std::fs::read_link(at).ok();
        links.extend(target.is_some().then(|| at.to_owned()));
        (links.len() <= MOST_LINKS).then_some(target)
    })?;
    Some(Trail { end, links })
}

pub fn resolve(path: &Path) -> Option<PathBuf> {
    follow(path).map(|trail| trail.end)
}

/// Takes out `.` and `..` without a look at the file system.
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
