//! What is likely wrong with one server, and the fix. `add` and `import` give these too.

use super::Finding;
use crate::config::{Config, Launch, sounds_secret};

/// Runners that people have not installed yet, and where each comes from.
const RUNNERS: [(&[&str], &str); 5] = [
    (
        &["npx", "node", "npm"],
        "install Node.js (https://nodejs.org, or your system's nodejs and npm packages)",
    ),
    (&["uvx", "uv"], "install uv (https://docs.astral.sh/uv, or `pipx install uv`)"),
    (&["bunx", "bun"], "install Bun (https://bun.sh)"),
    (&["docker", "podman"], "install it from your system's packages"),
    (&["python"], "write `python3` instead"),
];

/// `error` is what the server's last run ended with, if anything.
pub fn for_server(name: &str, config: &Config, error: &str) -> Vec<Finding> {
    let Some(Ok(launch)) =
        config.servers.get(name).filter(|entry| entry.enabled).map(|entry| &entry.launch)
    else {
        return Vec::new();
    };
    let mut findings = Vec::from_iter(missing_program(launch));
    findings.extend(
        withheld_tokens(name, launch, config, error)
            .into_iter()
            .filter(|_| launch.remote.is_none()),
    );
    findings.extend(container(launch));
    findings
}

pub fn missing_program(launch: &Launch) -> Option<Finding> {
    let command = &launch.command;
    (launch.remote.is_none() && launch.program(launch.search_path()).is_none()).then(|| {
        let known = RUNNERS.iter().find(|(names, _)| names.contains(&command.as_str()));
        Finding::problem(
            format!("`{command}` was not found"),
            known.map_or("install it, or give its full path as `command`", |(_, fix)| fix),
        )
    })
}

/// Other clients hand a server the whole environment, so people expect their tokens to arrive.
fn withheld_tokens(name: &str, launch: &Launch, config: &Config, error: &str) -> Vec<Finding> {
    let about = format!("{name} {}", launch.args.join(" ")).to_lowercase();
    let words: Vec<_> = about.split(|character: char| !character.is_ascii_alphanumeric()).collect();
    let stem = |variable: &str| variable.split('_').next().unwrap_or_default().to_lowercase();
    let has_one_like = |variable: &str| {
        launch.env.keys().any(|given| stem(given) == stem(variable) && sounds_secret(given))
    };
    let is_expected = |variable: &str| {
        let is_named = variable.trim_matches('_').contains('_')
            && (error.contains(variable) || launch.args.iter().any(|arg| arg == variable));
        let is_for_it = sounds_secret(variable)
            && !["mcp", "toolmux"].contains(&&*stem(variable))
            && words.contains(&&*stem(variable));
        is_named || is_for_it && !has_one_like(variable)
    };
    let withheld = config.variables.iter().filter(|(variable, value)| {
        !value.is_empty()
            && !launch.env.contains_key(*variable)
            && is_expected(variable)
            && !launch.secrets.contains(value)
    });
    let finding = |(variable, _)| {
        Finding::warning(
            format!("`{variable}` is set in your shell, but servers do not inherit it"),
            format!(
                "if `{name}` needs it, add `env = {{ {variable} = \"${variable}\" }}` to its entry"
            ),
        )
    };
    withheld.map(finding).collect()
}

fn container(launch: &Launch) -> Vec<Finding> {
    let has = |flags: &[&str]| launch.args.iter().any(|arg| flags.contains(&arg.as_str()));
    if !["docker", "podman"].contains(&launch.command.rsplit('/').next().unwrap_or_default())
        || !has(&["run"])
    {
        return Vec::new();
    }
    let passed = launch.args.iter().filter_map(|arg| launch.env.get(arg));
    let names_loopback = launch
        .args
        .iter()
        .chain(passed)
        .any(|text| text.contains("localhost") || text.contains("127.0.0.1"));
    let is_interactive = |arg: &String| {
        arg == "--interactive"
            || arg.len() <= 4 && arg.starts_with('-') && !arg.starts_with("--") && arg.contains('i')
    };
    let findings = [
        (names_loopback && !has(&["host", "--network=host", "--net=host"])).then(|| {
            Finding::warning(
                "it runs in a container, where localhost is the container itself and not this machine",
                "add `--network=host` to its `args`, or write `host.docker.internal` and add `--add-host=host.docker.internal:host-gateway`",
            )
        }),
        (!launch.args.iter().any(is_interactive)).then(|| Finding::problem("its container gets no standard input", "add `-i` after `run`")),
    ];
    findings.into_iter().flatten().collect()
}
