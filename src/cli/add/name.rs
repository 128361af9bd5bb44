//! Makes up a server's name from its command or its URL.

use url::{Host, Url};

#[rustfmt::skip]
const RUNNERS: &[&str] = &[
    "npx", "uvx", "uv", "bunx", "pnpm", "dlx", "pipx", "node", "deno", "python", "python3", "docker", "podman", "run",
];
/// Runners' options whose values are not the server.
#[rustfmt::skip]
const VALUED_OPTIONS: &[&str] = &[
    "-e", "--env", "--env-file", "-v", "--volume", "--mount", "--network", "-p", "-u", "--user", "-w",
    "--from", "--with", "--python",
];
/// Parts of a name that say nothing about which server it is.
const FILLERS: &[&str] = &["mcp", "server", "index", "main", "dist", "build", ""];

/// `npx -y @modelcontextprotocol/server-filesystem@1 ~/notes` is `filesystem`.
pub fn name_after(command: &[String]) -> String {
    match Url::parse(&command[0]).ok().as_ref().and_then(Url::host) {
        Some(Host::Domain(host)) => return host.rsplit('.').nth(1).unwrap_or(host).into(),
        Some(_) => return "remote".into(),
        None => {}
    }
    let is_runner = |word: &str| RUNNERS.contains(&word.rsplit('/').next().unwrap_or(word));
    let is_value = |at: usize| at > 0 && VALUED_OPTIONS.contains(&command[at - 1].as_str());
    let mut words = command.iter().enumerate();
    let program =
        words.find(|(at, word)| !word.starts_with('-') && !is_runner(word) && !is_value(*at));
    let mut names = program.map_or(&command[0], |(_, word)| word).rsplit('/').map(telling_words);
    names.find(|name| !name.is_empty()).unwrap_or("server".into())
}

/// Of one step of a path or a package's name, without its version or extension.
fn telling_words(step: &str) -> String {
    let stem = step.trim_start_matches('@').split(['@', ':', '=', '.']).next().unwrap_or_default();
    let words = stem.split(['-', '_']).filter(|word| !FILLERS.contains(word));
    words.collect::<Vec<_>>().join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_after_its_package_or_its_host() {
        for (line, name) in [
            ("npx -y @modelcontextprotocol/server-filesystem@1 ~/notes", "filesystem"),
            ("docker run -i --rm -e GITHUB_TOKEN ghcr.io/github/github-mcp-server", "github"),
            ("uvx --from git+https://a.test/b serena", "serena"),
            ("node weather/dist/index.js", "weather"),
            ("https://mcp.linear.app/mcp", "linear"),
            ("http://127.0.0.1:3000/mcp", "remote"),
        ] {
            assert_eq!(name_after(&shlex::split(line).unwrap()), name);
        }
    }
}
