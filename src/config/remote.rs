//! What an entry says about a server that is reached over HTTP.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{OwnerKey, Secrets, Variables};

#[derive(Clone, PartialEq)]
pub struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
    /// Whether the entry asks for HTTP+SSE, which is otherwise tried last.
    pub is_old_sse: bool,
    pub oauth: OAuthSettings,
}

/// For a server that does not let clients register themselves, or wants particular scopes.
#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuthSettings {
    pub client_id: Option<String>,
    /// May be `$VARIABLE`.
    pub client_secret: Option<String>,
    /// The HTTPS address of a client metadata document.
    pub client_metadata_url: Option<String>,
    pub scopes: Option<Vec<String>>,
    /// The loopback port that a registered client's redirect goes to.
    pub redirect_port: Option<u16>,
}

pub(super) struct RemoteReader<'a> {
    pub variables: &'a Variables,
    pub owner_key: &'a OwnerKey,
    pub secrets: &'a mut Secrets,
}

impl RemoteReader<'_> {
    pub fn read(
        mut self,
        url: &str,
        headers: BTreeMap<String, String>,
        is_old_sse: bool,
        mut oauth: OAuthSettings,
    ) -> Result<Remote, String> {
        let text = self
            .variables
            .expand(url, &mut Secrets::default())
            .map_err(|error| format!("`url`: {error}"))?;
        self.secrets.add_from_url(&text);
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.username().is_empty());
        let url = url.ok_or("`url` is not an http or https URL without a user name")?;
        let headers = headers.into_iter().map(|(name, value)| {
            let key = format!("headers.{name}");
            let mut value = HeaderValue::try_from(self.secret(&key, &name, &value)?)
                .map_err(|_| format!("`{key}` holds a character that a header cannot carry"))?;
            value.set_sensitive(true);
            Ok((
                HeaderName::try_from(&name)
                    .map_err(|_| format!("`{name}` is not a header name"))?,
                value,
            ))
        });
        let headers = headers.collect::<Result<_, String>>()?;
        oauth.client_secret = oauth
            .client_secret
            .map(|secret| self.secret("oauth.client_secret", "secret", &secret))
            .transpose()?;
        Ok(Remote { url, headers, is_old_sse, oauth })
    }

    fn secret(&mut self, key: &str, name: &str, written: &str) -> Result<String, String> {
        let value = self
            .variables
            .expand_secret(written, self.secrets)
            .map_err(|error| format!("`{key}`: {error}"))?;
        if self.owner_key.accepts(value.trim().trim_start_matches("Bearer ").as_bytes()) {
            return Err(format!(
                "`{key}` is this toolmux's own key, which is never sent to a server"
            ));
        }
        self.secrets.add_named(name, value.trim());
        Ok(value.trim().into())
    }
}
