//! Opens a page in the user's browser.

mod handoff;

use std::process::{Command, Stdio};

use url::Url;

pub use handoff::Handoff;

/// False if there is no browser. Every user of the machine can read `page` in its arguments.
pub fn open(page: &Url) -> bool {
    // It lists commands between colons.
    let chosen = std::env::var("BROWSER").unwrap_or_default();
    chosen.split(':').chain(usual_opener()).any(|line| start(line, page))
}

fn usual_opener() -> Option<&'static str> {
    // Without a display, `xdg-open` would start a text browser that nobody can see.
    let has_display =
        ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    if cfg!(target_os = "macos") { Some("open") } else { has_display.then_some("xdg-open") }
}

/// In `line`, `%s` may stand for the address.
fn start(line: &str, page: &Url) -> bool {
    let words = match which::which(line) {
        Ok(_) => vec![line.to_owned()],
        Err(_) => shlex::split(line).unwrap_or_default(),
    };
    let Some((program, args)) = words.split_first() else { return false };
    let mut command = Command::new(program);
    command.args(args.iter().map(|arg| if arg == "%s" { page.as_str() } else { arg }));
    command.args(args.iter().all(|arg| arg != "%s").then_some(page.as_str()));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
}
