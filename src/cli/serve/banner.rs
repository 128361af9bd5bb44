//! What `serve` says first: where it listens, what it uses, and what to do next.

use std::net::{Ipv4Addr, SocketAddr};

use crate::config::Decision;
use crate::daemon::Snapshot;
use crate::wording::visible;

const IF_IMPLIED: &str = "if that does not answer, start it, pass --upstream URL, \
    or add [upstreams.NAME] to the config";
const NO_SERVERS: &str = "none yet; take those of your other clients with `toolmux import`, \
    or run `toolmux add`";
const ASKING: &str = "need your approval: at this terminal, with `toolmux approve`, \
    or for good with `toolmux allow TOOL`";

pub fn text(snapshot: &Snapshot, addresses: &[SocketAddr]) -> String {
    let urls: Vec<_> = addresses.iter().map(|address| format!("http://{address}")).collect();
    let mut text =
        format!("toolmux {} is listening on {}\n", env!("CARGO_PKG_VERSION"), urls.join(" and "));
    for (label, fact) in facts(snapshot) {
        text += &format!("  {label:<9} {}\n", visible(&fact));
    }
    text + &format!("Point an OpenAI client at it:\n  {}\n", client_setup(addresses[0]))
}

fn facts(Snapshot { config, upstreams, .. }: &Snapshot) -> Vec<(&'static str, String)> {
    let (file, mut facts) = (&config.paths.config, Vec::new());
    let missing = if file.exists() { "" } else { "none yet; it goes in " };
    facts.push(("config", format!("{missing}{}", file.display())));
    facts.extend(upstreams.iter().map(|upstream| match upstream.origin() {
        Ok(origin) => ("upstream", format!("{} at {origin}", upstream.name)),
        Err(fault) => ("upstream", format!("{} cannot be used: {fault}", upstream.name)),
    }));
    if config.upstream_is_implied {
        facts.push(("", IF_IMPLIED.into()));
    }
    let enabled = config.servers.iter().filter(|(_, entry)| entry.enabled);
    let enabled: Vec<_> = enabled.map(|(name, _)| name.as_str()).collect();
    facts
        .push(("servers", if enabled.is_empty() { NO_SERVERS.into() } else { enabled.join(", ") }));
    if config.default_decision() == Decision::Ask {
        facts.push(("calls", ASKING.into()));
    }
    facts.push(("dashboard", "`toolmux ui` opens it".into()));
    facts
}

pub fn client_setup(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("export OPENAI_BASE_URL=http://{address}/v1 OPENAI_API_KEY=$(toolmux key)")
}
