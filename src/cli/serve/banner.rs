//! What `serve` says first: where it listens, what it uses, and what to do next.

use std::net::{Ipv4Addr, SocketAddr};

use crate::config::Decision;
use crate::daemon::Snapshot;
use crate::wording::visible;

pub fn text(Snapshot { config, upstreams, .. }: &Snapshot, addresses: &[SocketAddr]) -> String {
    let urls: Vec<_> = addresses.iter().map(|address| format!("http://{address}")).collect();
    let mut lines = vec![format!(
        "toolmux {} is listening on {}",
        env!("CARGO_PKG_VERSION"),
        urls.join(" and ")
    )];
    let mut row =
        |label: &str, text: String| lines.push(format!("  {label:<9} {}", visible(&text)));

    let path = config.paths.config.display();
    row(
        "config",
        if config.paths.config.exists() {
            path.to_string()
        } else {
            format!("none yet; it goes in {path}")
        },
    );
    for upstream in upstreams.iter() {
        match upstream.origin() {
            Ok(origin) => row("upstream", format!("{} at {origin}", upstream.name)),
            Err(fault) => row("upstream", format!("{} cannot be used: {fault}", upstream.name)),
        }
    }
    if config.upstream_is_implied {
        row("", "if that does not answer, start it, pass --upstream URL, or add [upstreams.NAME] to the config".into());
    }
    let enabled: Vec<_> = config
        .servers
        .iter()
        .filter(|(_, entry)| entry.enabled)
        .map(|(name, _)| name.as_str())
        .collect();
    if enabled.is_empty() {
        row("servers", "none yet; take those of your other clients with `toolmux import`, or run `toolmux add`".into());
    } else {
        row("servers", enabled.join(", "));
    }
    if config.default_decision() == Decision::Ask {
        row("calls", "need your approval: at this terminal, with `toolmux approve`, or for good with `toolmux allow TOOL`".into());
    }
    row("dashboard", "`toolmux ui` opens it".into());

    lines.push(format!("Point an OpenAI client at it:\n  {}\n", client_setup(addresses[0])));
    lines.join("\n")
}

pub fn client_setup(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("export OPENAI_BASE_URL=http://{address}/v1 OPENAI_API_KEY=$(toolmux key)")
}
