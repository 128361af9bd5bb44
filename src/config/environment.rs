//! Decides which of the daemon's variables a child inherits.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{OwnerKey, Pattern, Secrets, UpstreamEntry, Variables};

/// What programs need of the session that they run in. A service has its own.
/// In these lists a final `*` stands for any ending, and case does not count.
#[rustfmt::skip]
const SESSION: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "XDG_*", "LANG", "LANGUAGE", "LC_*",
    "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "VIRTUAL_ENV", "CONDA_PREFIX",
];

/// How programs reach the network and find their packages.
#[rustfmt::skip]
const TOOLING: &[&str] = &[
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "NODE_USE_SYSTEM_CA", "DENO_CERT", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NPM_CONFIG_*", "NODE_PATH", "NVM_*", "PNPM_HOME", "VOLTA_HOME", "COREPACK_*", "BUN_INSTALL", "DENO_DIR",
    "UV_*", "PIP_*", "PIPX_*", "PYENV_*", "ASDF_*", "MISE_*", "NIX_*", "LOCALE_ARCHIVE", "LD_LIBRARY_PATH",
    "CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOPROXY", "JAVA_HOME", "DOTNET_ROOT", "FNM_*", "PLAYWRIGHT_BROWSERS_PATH",
    "DOCKER_HOST", "DOCKER_CONFIG", "DOCKER_CONTEXT",
];

/// Credentials that the families of [`TOOLING`] would otherwise let through.
const NOT_TOOLING: &[&str] = &["UV_PUBLISH_*", "MISE_GITHUB_TOKEN", "COREPACK_NPM_TOKEN"];

/// Meant for the daemon alone: a child could reconfigure us, or speak to others in our name.
const OURS: &[&str] = &[
    "TOOLMUX_*",
    "NOTIFY_SOCKET",
    "LISTEN_*",
    "WATCHDOG_*",
    "CREDENTIALS_DIRECTORY",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
];

/// The `inherit_env` of a server.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`inherit_env` is true, false, or a list of names and globs")]
pub enum Inherit {
    All(bool),
    Matching(Vec<Pattern>),
}

pub struct Inheritance<'a> {
    variables: &'a Variables,
    owner_key: &'a OwnerKey,
    upstreams: Vec<&'a UpstreamEntry>,
}

impl<'a> Inheritance<'a> {
    pub fn new(
        variables: &'a Variables,
        owner_key: &'a OwnerKey,
        upstreams: impl Iterator<Item = &'a UpstreamEntry>,
    ) -> Self {
        Self { variables, owner_key, upstreams: upstreams.collect() }
    }

    /// A key passes only when `inherit` spells its name out: a glob is not asking for it.
    pub fn environment(
        &self,
        inherit: Option<&Inherit>,
        secrets: &mut Secrets,
    ) -> BTreeMap<String, String> {
        let (all, patterns) = match inherit {
            Some(Inherit::All(all)) => (*all, &[][..]),
            Some(Inherit::Matching(patterns)) => (false, &patterns[..]),
            None => (false, &[][..]),
        };
        let passes = |&(name, value): &(&str, &str)| {
            if patterns.iter().any(|pattern| pattern.matches(name)) {
                self.variables.note_use(name);
            }
            let wanted =
                all || is_base(name) || patterns.iter().any(|pattern| pattern.matches(name));
            patterns.iter().any(|pattern| pattern.as_str() == name)
                || wanted && !listed(OURS, name) && !self.is_key(value)
        };
        let passed =
            self.variables.iter().filter(passes).inspect(|(name, value)| match is_base(name) {
                true => secrets.add_from_url(value),
                false => secrets.add_named(name, value),
            });
        passed.map(|(name, value)| (name.into(), value.into())).collect()
    }

    fn is_key(&self, value: &str) -> bool {
        self.owner_key.is_ours(value)
            || self.upstreams.iter().any(|upstream| upstream.secrets.contains(value.trim()))
    }
}

pub fn is_base(name: &str) -> bool {
    is_session(name) || is_tooling(name)
}

pub fn is_session(name: &str) -> bool {
    listed(SESSION, name)
}

pub fn is_tooling(name: &str) -> bool {
    listed(TOOLING, name) && !listed(NOT_TOOLING, name)
}

fn listed(list: &[&str], name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    list.iter().any(|entry| {
        entry.strip_suffix('*').map_or(*entry == name, |start| name.starts_with(start))
    })
}
