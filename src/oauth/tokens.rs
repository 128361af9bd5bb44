//! Supplies a connection with its access token, and acts on a server's refusal of it.
//!
//! Invariant: a refresh token is spent once. One refresh runs at a time in all processes, it is
//! finished even if nobody waits for it any more, and its tokens are on disk before they are used.

use std::sync::{Arc, Mutex};

use http::{HeaderMap, HeaderValue, header};
use rmcp::transport::auth::WWWAuthenticateParams;

use super::grant::{Grant, Issued, NotRenewed};
use super::vault::Record;
use super::{Account, OAuthError};
use crate::sync::lock;
use crate::wording::excerpt;

pub struct Tokens {
    account: Account,
    /// Unset until the file has been read.
    current: Mutex<Option<Option<Bearer>>>,
    /// Queues this process's requests, each of which would block a thread on the file's lock.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Clone, PartialEq)]
pub struct Bearer(Arc<Issued>);

impl Bearer {
    pub fn header(&self) -> Option<HeaderValue> {
        let mut value = HeaderValue::try_from(format!("Bearer {}", self.0.access_token)).ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}

impl Tokens {
    pub fn new(account: Account) -> Arc<Self> {
        Arc::new(Self { account, current: Mutex::default(), turn: Default::default() })
    }

    /// The token to send, if the user has logged in.
    pub async fn bearer(self: &Arc<Self>) -> Result<Option<Bearer>, OAuthError> {
        let known = lock(&self.current).clone();
        let current = match known {
            Some(current) => current,
            None => {
                let stored = self.bearer_in(&mut self.account.vault.read().await?);
                lock(&self.current).get_or_insert(stored).clone()
            }
        };
        match current {
            Some(due) if due.0.is_due() => match self.replace(Some(due.clone())).await {
                // It is due a little before its end, so it may well outlast the issuer's trouble.
                Err(OAuthError::Renewal(_)) => Ok(Some(due)),
                replaced => replaced,
            },
            current => Ok(current),
        }
    }

    /// A token other than the one that was `sent` and got a 401, if one is to be had.
    pub async fn replace(
        self: &Arc<Self>,
        sent: Option<Bearer>,
    ) -> Result<Option<Bearer>, OAuthError> {
        let this = self.clone();
        let replacing = tokio::spawn(async move { this.replace_in_turn(sent).await });
        replacing.await.unwrap_or_else(|_| Err(OAuthError::Renewal("toolmux is stopping".into())))
    }

    /// Notes, for the next login, what a 401 that no token could cure has asked for.
    pub async fn unauthorized(&self, headers: &HeaderMap) -> OAuthError {
        let command = self.account.command("login");
        let Some(challenge) = challenge(headers) else {
            return OAuthError::Unauthorized { command };
        };
        let noted = self.note(|record| record.challenge = Some(challenge)).await;
        noted.err().unwrap_or(OAuthError::LoginNeeded { command })
    }

    /// The same for a 403, if it is one that a login with more scopes would cure.
    pub async fn forbidden(&self, headers: &HeaderMap) -> Option<OAuthError> {
        let challenge = challenge(headers)?;
        let asked = WWWAuthenticateParams::parse(&challenge, &self.account.url);
        let scopes = asked.is_insufficient_scope().then(|| asked.scope.unwrap_or_default())?;
        let noted = self.note(|record| {
            record.lacking_scopes.extend(scopes.split_whitespace().map(Into::into));
            record.challenge = Some(challenge);
        });
        Some(noted.await.err().unwrap_or_else(|| OAuthError::ScopeNeeded {
            scopes: match scopes.trim() {
                "" => "it does not say which scope".into(),
                scopes => self.mask(excerpt(scopes, 200)),
            },
            command: self.account.command("login"),
        }))
    }

    /// For a server's words, which may quote the request.
    pub fn mask(&self, text: &str) -> String {
        match &*lock(&self.current) {
            Some(Some(Bearer(issued))) => text.replace(&issued.access_token, "***"),
            _ => text.into(),
        }
    }

    async fn replace_in_turn(&self, sent: Option<Bearer>) -> Result<Option<Bearer>, OAuthError> {
        let _turn = self.turn.lock().await;
        let mut locked = self.account.vault.lock().await?;
        let stored = self.bearer_in(&mut locked.record);
        // Otherwise another request, another process or a login has replaced it meanwhile.
        let is_spent = stored.as_ref().is_some_and(|it| stored == sent || it.0.is_due());
        if is_spent {
            // A refresh token may work only once, so first see that its successor could be kept.
            locked.save().await.map_err(|error| OAuthError::Renewal(format!("it {error}")))?;
        }
        if let Some(grant) = self.grant_in(&mut locked.record).filter(|_| is_spent) {
            grant.issued = match grant.renew(&self.account).await {
                Ok(issued) => Some(issued),
                Err(NotRenewed::Refused) => None,
                Err(NotRenewed::Failed(why)) => return Err(OAuthError::Renewal(why)),
            };
            locked.save().await?;
        }
        let current = self.bearer_in(&mut locked.record);
        *lock(&self.current) = Some(current.clone());
        Ok(current)
    }

    async fn note(&self, change: impl FnOnce(&mut Record)) -> Result<(), OAuthError> {
        let _turn = self.turn.lock().await;
        let mut locked = self.account.vault.lock().await?;
        let before = locked.record.clone();
        change(&mut locked.record);
        if locked.record == before { Ok(()) } else { locked.save().await }
    }

    fn bearer_in(&self, record: &mut Record) -> Option<Bearer> {
        Some(Bearer(Arc::new(self.grant_in(record)?.issued.clone()?)))
    }

    /// What was granted to another client than the configured one is not ours to use.
    fn grant_in<'a>(&self, record: &'a mut Record) -> Option<&'a mut Grant> {
        let configured = self.account.settings.client_id.as_ref();
        record.grant.as_mut().filter(|grant| configured.is_none_or(|id| *id == grant.client.id))
    }
}

fn challenge(headers: &HeaderMap) -> Option<String> {
    let values = headers.get_all(header::WWW_AUTHENTICATE).iter();
    let mut texts = values.filter_map(|value| value.to_str().ok());
    texts.find(|text| text.to_ascii_lowercase().contains("bearer")).map(Into::into)
}
