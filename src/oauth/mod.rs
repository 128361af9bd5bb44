//! OAuth for remote servers: a person logs in once, and the daemon keeps the tokens fresh.
//!
//! Invariant: a token goes only to the server URL that it was granted for, a refresh token only to
//! the issuer that made it, and neither into a log or an error.

mod grant;
mod login;
mod redirect;
mod tokens;
mod vault;
mod web;

use std::io;
use std::path::{Path, PathBuf};

use http::header;
use url::Url;

pub use login::Login;
pub use tokens::Tokens;

use crate::config::{Launch, OAuthSettings};
use vault::Vault;
use web::Web;

/// Each reads as what a server does: "it needs a login".
#[derive(Debug, thiserror::Error)]
pub enum OAuthError {
    #[error("needs a login; run `{command}`")]
    LoginNeeded { command: String },
    /// It has not said that it takes OAuth, and may want a key instead.
    #[error("refused us with 401 Unauthorized; check its `headers`, or run `{command}`")]
    Unauthorized { command: String },
    #[error("needs more access than was granted ({scopes}); run `{command}`")]
    ScopeNeeded { scopes: String, command: String },
    #[error("could not have its login renewed: {0}")]
    Renewal(String),
    #[error("has a login that cannot be kept in {}: {cause}", .path.display())]
    Storage { path: PathBuf, cause: io::Error },
}

/// The user's standing with one server. Making one touches neither the disk nor the network.
pub struct Account {
    name: String,
    url: Url,
    settings: OAuthSettings,
    vault: Vault,
    web: Web,
}

impl Account {
    /// `None` for a local server, and for one whose entry has an `Authorization` header.
    pub fn of(name: &str, launch: &Launch, state: &Path) -> Option<Self> {
        let remote = launch.remote.as_ref()?;
        (!remote.headers.contains_key(header::AUTHORIZATION)).then(|| Self {
            name: name.into(),
            url: remote.url.clone(),
            settings: remote.oauth.clone(),
            vault: Vault::new(state, &remote.url),
            web: Web { server: remote.url.clone(), env: launch.env.clone() },
        })
    }

    /// Forgets the login, and asks its issuer to do the same. Tells whether there was one.
    pub async fn log_out(&self) -> Result<bool, OAuthError> {
        let Some(grant) = self.vault.lock().await?.erase().await?.grant else { return Ok(false) };
        grant.revoke(self).await;
        Ok(true)
    }

    fn command(&self, verb: &str) -> String {
        format!("toolmux {verb} {}", shlex::try_quote(&self.name).unwrap_or_default())
    }
}
