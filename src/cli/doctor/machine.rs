//! Checks of what lies outside the files: upstreams, ports, containers and the service.

use std::{net::TcpListener, path::Path};

use futures_util::future::join_all;
use url::Url;

use super::{Finding, Level};
use crate::cli::{client::not_running, service};
use crate::config::Config;
use crate::net::Via;
use crate::upstream::{Fault, UpstreamError, Upstreams};
use crate::wording::count;

pub async fn upstreams(config: &Config) -> Vec<Finding> {
    let (upstreams, via) = (Upstreams::new(config), Via::default());
    let usable = upstreams.iter().filter_map(|upstream| Some((upstream, upstream.origin().ok()?)));
    let checks = usable.map(async |(upstream, origin)| {
        let name = &upstream.name;
        match upstream.listed_models(&via).await {
            Ok(models) if models.is_empty() => Finding::warning(
                format!("upstream `{name}` lists no models"),
                "install one there; for Ollama, `ollama pull qwen3`",
            ),
            Ok(models) => {
                let models = count(models.len(), "model");
                Finding::plain(Level::Ok, format!("upstream `{name}` at {origin} lists {models}"))
            }
            Err(error) => of_failure(&error, name, origin, config),
        }
    });
    join_all(checks).await
}

fn of_failure(error: &UpstreamError, name: &str, origin: &str, config: &Config) -> Finding {
    let what = error.to_string();
    let is_local = Url::parse(origin)
        .is_ok_and(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")));
    match &error.fault {
        Fault::Refused(refusal)
            if refusal.status.is_some_and(|status| matches!(status.as_u16(), 401 | 403)) =>
        {
            Finding::problem(what, format!("correct `upstreams.{name}.api_key`"))
        }
        Fault::Refused(_) | Fault::Unusable(_) => {
            Finding::warning(what, "check that its `base_url` ends in /v1")
        }
        _ if is_local && is_in_container() => Finding::problem(
            what,
            "start it; or if it runs outside this container, where localhost does not reach, \
             use its container's name or host.docker.internal",
        ),
        _ if config.upstream_is_implied => Finding::problem(
            what,
            "start it, or add [upstreams.NAME] with a `base_url` to config.toml",
        ),
        _ => Finding::plain(Level::Problem, what),
    }
}

pub fn daemon(config: &Config, is_running: bool) -> Vec<Finding> {
    if is_running {
        return vec![Finding::plain(Level::Ok, "the daemon is running")];
    }
    let taken = config.settings.listen.0.iter().filter_map(|address| {
        let error = TcpListener::bind(address).err()?;
        let fix = format!("stop what holds it (`ss -ltnp 'sport = {}'` shows it), or set `listen` to another port", address.port());
        Some(Finding::problem(format!("cannot listen on {address}: {error}"), fix))
    });
    [Finding::plain(Level::Warning, not_running(&config.paths))].into_iter().chain(taken).collect()
}

pub fn containers(config: &Config) -> Option<Finding> {
    let only_loopback = config.settings.listen.0.iter().all(|address| address.ip().is_loopback());
    let port = config.settings.listen.0.first()?.port();
    let has_engine = ["docker", "podman"].iter().any(|engine| which::which(engine).is_ok());
    let (what, fix) = match (is_in_container(), has_engine) {
        _ if !only_loopback => return None,
        (true, _) => (
            "toolmux is in a container and listens on loopback, which nothing outside it can reach",
            format!("to publish it, set `listen = \"0.0.0.0:{port}\"`"),
        ),
        (false, true) => (
            "a client in a container, such as Open WebUI, cannot reach this machine's loopback",
            format!(
                "run it with `--network=host`, or add the bridge's address (often 172.17.0.1:{port}) to `listen`"
            ),
        ),
        (false, false) => return None,
    };
    Some(Finding { level: Level::Note, ..Finding::warning(what, fix) })
}

pub fn service(config: &Config) -> Vec<Finding> {
    let Some(service_path) = service::search_path(&config.paths) else { return Vec::new() };
    let fix = "run `toolmux service install` again from this shell";
    let launches = config
        .servers
        .iter()
        .filter(|(_, entry)| entry.enabled)
        .filter_map(|(name, entry)| Some((name, entry.launch.as_ref().ok()?)));
    let inherits_path =
        launches.filter(|(_, launch)| Some(launch.search_path()) == config.variables.get("PATH"));
    let mut findings: Vec<_> = inherits_path
        .filter_map(|(name, launch)| {
            let real = |path| launch.program(path).and_then(|program| program.canonicalize().ok());
            let (here, command) = (real(launch.search_path())?, &launch.command);
            let finding = match real(&service_path) {
                None => Finding::problem(
                    format!("`{command}` is on your shell's PATH, but not on the service's"),
                    fix,
                ),
                Some(there) if there == here => return None,
                Some(there) => Finding::warning(
                    format!(
                        "the service runs {}, and your shell {}",
                        there.display(),
                        here.display()
                    ),
                    fix,
                ),
            };
            Some(finding.of_server(name))
        })
        .collect();
    let lacking: Vec<_> = config.variables_a_service_lacks().into_keys().collect();
    if !lacking.is_empty() {
        let what =
            format!("the service does not have your shell's value of {}", lacking.join(", "));
        findings.push(Finding::problem(
            what,
            format!("{fix}, or add them to {}", config.paths.env_file().display()),
        ));
    }
    if findings.is_empty() {
        findings.push(Finding::plain(
            Level::Ok,
            "the service has the programs and variables that this shell has",
        ));
    }
    findings
}

fn is_in_container() -> bool {
    ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists())
}
