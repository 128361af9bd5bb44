//! What a login yields, and the requests that renew and revoke it.
//!
//! rmcp's own refresh is not used. It would have to discover the server again to name the same
//! `resource`, and it takes a client that the issuer has forgotten for a passing fault.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Request, Response, header};
use indexmap::IndexSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::form_urlencoded;

use super::Account;
use crate::wording::excerpt;

/// How long before its end a token is replaced, to allow for the journey and for clocks that differ.
const MARGIN_SECS: i64 = 60;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub issuer: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub resource: String,
    pub client: Client,
    pub scopes: IndexSet<String>,
    /// Gone once the issuer has refused to renew them.
    pub issued: Option<Issued>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    /// One that a registration gave us. A configured one stays in the configuration.
    pub secret: Option<String>,
    pub secret_goes_in_body: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Issued {
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// In Unix time, because the monotonic clock stands still while the machine sleeps.
    renew_at: Option<i64>,
}

pub enum NotRenewed {
    /// Only a new login helps.
    Refused,
    Failed(String),
}

impl Issued {
    /// From the reply of a token endpoint.
    pub fn read(reply: &Value) -> Option<Self> {
        let text = |key: &str| reply[key].as_str().filter(|text| !text.is_empty());
        let lifetime = reply["expires_in"].as_i64().or_else(|| text("expires_in")?.parse().ok());
        let usable_for = lifetime.filter(|secs| *secs > 0).map(|s| s - MARGIN_SECS.min(s / 2));
        let fits_header = |token: &&str| token.bytes().all(|byte| byte.is_ascii_graphic());
        Some(Self {
            access_token: text("access_token").filter(fits_header)?.into(),
            refresh_token: text("refresh_token").map(Into::into),
            renew_at: usable_for.map(|secs| Timestamp::now().as_second().saturating_add(secs)),
        })
    }

    /// One that cannot be renewed is used until the server refuses it.
    pub fn is_due(&self) -> bool {
        self.refresh_token.is_some()
            && self.renew_at.is_some_and(|at| at <= Timestamp::now().as_second())
    }
}

impl Grant {
    pub async fn renew(&self, account: &Account) -> Result<Issued, NotRenewed> {
        let old = self.issued.as_ref().and_then(|issued| issued.refresh_token.as_deref());
        let old = old.ok_or(NotRenewed::Refused)?;
        let form =
            [("grant_type", "refresh_token"), ("refresh_token", old), ("resource", &self.resource)];
        let response = self.post(account, &self.token_endpoint, &form).await;
        let (head, body) = response.map_err(NotRenewed::Failed)?.into_parts();
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        if let Some(mut issued) = Issued::read(&reply).filter(|_| head.status.is_success()) {
            issued.refresh_token.get_or_insert_with(|| old.into());
            return Ok(issued);
        }
        let is_passing = head.status.is_server_error() || matches!(head.status.as_u16(), 408 | 429);
        // The reply's own words are left out, since they may quote the token.
        Err(match reply["error"].as_str() {
            Some("temporarily_unavailable" | "server_error") | None => self.failure(head.status),
            Some(_) if is_passing => self.failure(head.status),
            Some(_) => NotRenewed::Refused,
        })
    }

    /// A courtesy: the tokens are forgotten whatever the answer.
    pub async fn revoke(&self, account: &Account) {
        if let (Some(endpoint), Some(issued)) = (&self.revocation_endpoint, &self.issued) {
            let token = issued.refresh_token.as_ref().unwrap_or(&issued.access_token);
            let _ = self.post(account, endpoint, &[("token", token)]).await;
        }
    }

    fn failure(&self, status: http::StatusCode) -> NotRenewed {
        let issuer = excerpt(&self.issuer, 200);
        NotRenewed::Failed(format!("{issuer} answered {status}, with no token"))
    }

    async fn post(
        &self,
        account: &Account,
        endpoint: &str,
        fields: &[(&str, &str)],
    ) -> Result<Response<Vec<u8>>, String> {
        let Client { id, secret, secret_goes_in_body } = &self.client;
        let is_configured = account.settings.client_id.as_ref() == Some(id);
        let secret = if is_configured { &account.settings.client_secret } else { secret };
        let mut request = Request::post(endpoint)
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut fields = fields.to_vec();
        match secret {
            None => fields.push(("client_id", id)),
            Some(secret) if *secret_goes_in_body => {
                fields.extend([("client_id", id.as_str()), ("client_secret", secret)]);
            }
            Some(secret) => {
                let [id, secret] = [id, secret].map(|text| {
                    String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()))
                });
                let pair = BASE64_STANDARD.encode(format!("{id}:{secret}"));
                request = request.header(header::AUTHORIZATION, format!("Basic {pair}"));
            }
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        account.web.send(&request.body(form.into()).map_err(|error| error.to_string())?).await
    }
}
