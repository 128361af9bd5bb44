//! What an entry says about a server that is reached over HTTP.

use http::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::reader::Reader;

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

impl Remote {
    pub(super) fn read(
        url: &str,
        headers: impl Iterator<Item = (String, String)>,
        is_old_sse: bool,
        mut oauth: OAuthSettings,
        reader: &mut Reader,
    ) -> Result<Self, String> {
        let url = reader.url("url", url)?.filter(|url| url.username().is_empty());
        let url = url.ok_or("`url` is not an http or https URL without a user name")?;
        if let Some(secret) = &mut oauth.client_secret {
            *secret = reader.credential("oauth.client_secret", secret)?;
        }
        Ok(Self { url, headers: reader.headers(headers)?, is_old_sse, oauth })
    }
}
