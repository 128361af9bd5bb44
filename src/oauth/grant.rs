//! What a login yields, and the requests that fetch, renew and revoke its tokens.
//!
//! rmcp's are not used. Its refresh would have to discover the server again to name the same
//! `resource`, and takes a client that the issuer has forgotten for a passing fault. Its exchange
//! refuses replies that real issuers send, and quotes their words, secrets included.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Request, Response, StatusCode, header};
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
    fn read(reply: &Value) -> Option<Self> {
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

/// What proves that a code is the answer to our own visit to the login page.
pub struct Proof {
    pub verifier: String,
    pub redirect: String,
}

impl Grant {
    pub async fn redeem(
        &self,
        account: &Account,
        code: &str,
        proof: &Proof,
    ) -> Result<Issued, String> {
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &proof.verifier),
            ("redirect_uri", &proof.redirect),
        ];
        let (status, reply) = self.ask_for_tokens(account, &form).await?;
        Issued::read(&reply).filter(|_| status.is_success()).ok_or_else(|| {
            let mut words = ["error", "error_description"]
                .map(|key| reply[key].as_str().unwrap_or_default())
                .join(" ");
            if let Some(secret) = self.secret(account) {
                for spelling in [self.basic(secret), form_encoded(secret), secret.into()] {
                    words = words.replace(&spelling, "***");
                }
            }
            format!("{} ({})", self.failure(status), excerpt(words.trim(), 500))
        })
    }

    pub async fn renew(&self, account: &Account) -> Result<Issued, NotRenewed> {
        let old = self.issued.as_ref().and_then(|issued| issued.refresh_token.as_deref());
        let old = old.ok_or(NotRenewed::Refused)?;
        let form = [("grant_type", "refresh_token"), ("refresh_token", old)];
        let (status, reply) =
            self.ask_for_tokens(account, &form).await.map_err(NotRenewed::Failed)?;
        if let Some(mut issued) = Issued::read(&reply).filter(|_| status.is_success()) {
            issued.refresh_token.get_or_insert_with(|| old.into());
            return Ok(issued);
        }
        let is_passing = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        // The reply's own words are left out, since they may quote the token.
        Err(match reply["error"].as_str() {
            Some("temporarily_unavailable" | "server_error") | None => {
                NotRenewed::Failed(self.failure(status))
            }
            Some(_) if is_passing => NotRenewed::Failed(self.failure(status)),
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

    fn failure(&self, status: StatusCode) -> String {
        format!("{} answered {status}, with no token", excerpt(&self.issuer, 200))
    }

    async fn ask_for_tokens(
        &self,
        account: &Account,
        fields: &[(&str, &str)],
    ) -> Result<(StatusCode, Value), String> {
        let fields = [fields, &[("resource", &self.resource)]].concat();
        let response = self.post(account, &self.token_endpoint, &fields).await?;
        Ok((response.status(), serde_json::from_slice(response.body()).unwrap_or_default()))
    }

    async fn post(
        &self,
        account: &Account,
        endpoint: &str,
        fields: &[(&str, &str)],
    ) -> Result<Response<Vec<u8>>, String> {
        let mut request = Request::post(endpoint)
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let (mut fields, id) = (fields.to_vec(), ("client_id", self.client.id.as_str()));
        match self.secret(account) {
            None => fields.push(id),
            Some(secret) if self.client.secret_goes_in_body => {
                fields.extend([id, ("client_secret", secret)])
            }
            Some(secret) => {
                request =
                    request.header(header::AUTHORIZATION, format!("Basic {}", self.basic(secret)));
            }
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        account.web.send(&request.body(form.into()).map_err(|error| error.to_string())?).await
    }

    fn secret<'a>(&'a self, account: &'a Account) -> Option<&'a str> {
        let is_configured = account.settings.client_id.as_ref() == Some(&self.client.id);
        if is_configured { &account.settings.client_secret } else { &self.client.secret }.as_deref()
    }

    fn basic(&self, secret: &str) -> String {
        BASE64_STANDARD.encode([&self.client.id, secret].map(form_encoded).join(":"))
    }
}

fn form_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
