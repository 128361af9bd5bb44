//! Makes up a server's name from its command or its URL.

use url::Url;

#[rustfmt::skip]
const RUNNERS: &[&str] = &[
    "npx", "uvx", "uv", "bunx", "pnpm", "dlx", "pipx", "node", "deno", "python", "python3", "docker", "podman", "run",
];
/// Parts of a name that say nothing about which server it is.
const FILLERS: &[&str] = &["mcp", "server", "index", "main", "dist", "build", ""];

/// `npx -y @modelcontextprotocol/server-filesystem@1 ~/notes` is `filesystem`.
pub fn name_after(command: &[String]) -> String {
    if let Some(host) = Url::parse(&command[0]).ok().as_ref().and_then(Url::domain) {
        return host.rsplit('.').nth(1).unwrap_or(host).into();
    }
    let is_runner = |word: &str| RUNNERS.contains(&word.rsplit('/').next().unwrap_or(word));
    let program = command.iter().find(|word| !word.starts_with('-') && !is_runner(word));
    let mut names = program.unwrap_or(&command[0]).rsplit('/').map(telling_words);
    names.find(|name| !name.is_empty()).unwrap_or("server".into())
}

/// Of one step of a path or a package's name, without its version or extension.
fn telling_words(step: &str) -> String {
    let stem = step.trim_start_matches('@').split(['@', ':', '=', '.']).next().unwrap_or_default();
    let words = stem.split(['-', '_']).filter(|word| !FILLERS.contains(word));
    words.collect::<Vec<_>>().join("-")
}
