//! One login: finds the authorization server, gets a client id, and trades a code for tokens.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexSet;
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, InMemoryStateStore, OAuthClientConfig, StateStore,
};
use serde_json::Value;
use url::Url;

use super::grant::{Client, Grant, Proof};
use super::redirect::{Listener, parameter};
use super::vault::Record;
use super::{Account, web};
use crate::wording::excerpt;

/// Asks for a refresh token, where the issuer wants to be asked.
const OFFLINE: &str = "offline_access";

pub struct Login<'a> {
    /// Where the person has to go. It is safe to open.
    pub page: Url,
    account: &'a Account,
    listener: Listener,
    state: String,
    proof: Proof,
    /// Whether an answer that does not name its issuer could be another's.
    needs_issuer: bool,
    grant: Grant,
}

impl<'a> Login<'a> {
    pub async fn begin(account: &'a Account) -> Result<Self> {
        let Account { url, settings, vault, web, .. } = account;
        ensure!(web::is_private(url), "a login needs an https `url`, or http on this machine");
        let record = vault.read().await?;
        let mut manager =
            AuthorizationManager::new_with_oauth_http_client(url.as_str(), Arc::new(web.clone()))
                .await?;
        let found = manager.resolve_metadata_from_challenge(record.challenge.as_deref()).await?;
        let metadata = found.metadata;
        ensure!(
            Url::parse(&metadata.authorization_endpoint).is_ok_and(|page| web::is_private(&page)),
            "its login page is neither https nor http on this machine: {}",
            excerpt(&metadata.authorization_endpoint, 200)
        );
        // rmcp only warns. Some issuers have PKCE without saying so, which a user who has
        // registered with one can know. A server of 2025-03-26 may have no metadata at all.
        ensure!(
            metadata.code_challenge_methods_supported.is_some()
                || settings.client_id.is_some()
                || !found.source.is_discovered(),
            "its issuer does not say that it supports PKCE; if it does, register toolmux with it, \
             and set `oauth.client_id` and `oauth.redirect_port`"
        );
        let issuer = metadata.issuer.clone().unwrap_or_else(|| metadata.token_endpoint.clone());
        check_same_issuer(account, &record, &issuer)?;
        manager.set_metadata(metadata.clone());
        // Some issuers keep their login page on another host and send no `iss`. That is safe with
        // an id that the user chose for this server, but not with one that the server handed us.
        manager.set_allow_missing_response_issuer(settings.client_id.is_some());

        let port = settings.redirect_port.unwrap_or(0);
        let listener = Listener::bind(port).await.with_context(|| {
            format!("could not listen on port {port} (`oauth.redirect_port`) for the browser")
        })?;
        let scopes = choose_scopes(account, &manager, &metadata, record, &issuer).await;
        let asked: Vec<_> = scopes.iter().map(String::as_str).collect();
        let client = identify(account, &mut manager, &metadata, &listener.url, &asked).await;
        let client = match found.source.is_discovered() {
            true => client?,
            false => client.context("it names no authorization server, and may need no login")?,
        };
        let visits = InMemoryStateStore::new();
        manager.set_state_store(visits.clone());
        let page: Url = manager.get_authorization_url(&asked).await?.parse()?;
        let state = last_parameter(&page, "state")?;
        let visit = visits.load(&state).await?.context("the login has no record")?;
        let proof = Proof { verifier: visit.pkce_verifier, redirect: listener.url.to_string() };
        let grant = Grant {
            issuer,
            revocation_endpoint: extra(&metadata, "revocation_endpoint").as_str().map(Into::into),
            token_endpoint: metadata.token_endpoint,
            resource: last_parameter(&page, "resource")?,
            client,
            scopes,
            issued: None,
        };
        Ok(Self {
            page,
            account,
            listener,
            state,
            proof,
            needs_issuer: visit.require_issuer,
            grant,
        })
    }

    /// Waits for a browser on this machine to come back.
    pub async fn redirected(&self) -> Result<Url> {
        self.listener.visited(&self.state).await.context("could not listen for the browser")
    }

    /// `text` as the address that a browser elsewhere was sent back to, if it is that.
    pub fn pasted(&self, text: &str) -> Option<Url> {
        let text = text.trim();
        // Some address bars leave out the scheme.
        let url = Url::parse(text).or_else(|_| Url::parse(&format!("http://{text}"))).ok()?;
        let has_outcome = parameter(&url, "code").or(parameter(&url, "error")).is_some();
        (has_outcome && parameter(&url, "state")? == self.state).then_some(url)
    }

    pub async fn finish(self, redirect: &Url) -> Result<()> {
        match parameter(redirect, "iss") {
            Some(issuer) => ensure!(issuer == self.grant.issuer, "another issuer answered"),
            None => ensure!(!self.needs_issuer, "the answer does not name its issuer (`iss`)"),
        }
        let Some(code) = parameter(redirect, "code") else {
            let words = ["error", "error_description"].map(|name| parameter(redirect, name));
            let words = words.into_iter().flatten().collect::<Vec<_>>().join(": ");
            bail!("the login was refused ({})", excerpt(&words, 500));
        };
        let issued = self
            .grant
            .redeem(self.account, &code, &self.proof)
            .await
            .map_err(anyhow::Error::msg)?;
        let mut locked = self.account.vault.lock().await?;
        let grant = Grant { issued: Some(issued), ..self.grant };
        locked.record = Record { grant: Some(grant), ..Record::default() };
        Ok(locked.save().await?)
    }
}

/// A configured client belongs to one issuer, and its secret must not follow the server elsewhere.
fn check_same_issuer(account: &Account, record: &Record, issuer: &str) -> Result<()> {
    let is_configured =
        |grant: &&Grant| account.settings.client_id.as_ref() == Some(&grant.client.id);
    match record.grant.as_ref().filter(is_configured) {
        Some(earlier) if earlier.issuer != issuer => Err(anyhow!(
            "`oauth.client_id` was used with {}, but the server now names {issuer}; \
             if the id is meant for that too, run `{}` first",
            earlier.issuer,
            account.command("logout")
        )),
        _ => Ok(()),
    }
}

/// A new token replaces the old one, so it has to cover what that one did as well.
async fn choose_scopes(
    account: &Account,
    manager: &AuthorizationManager,
    metadata: &AuthorizationMetadata,
    record: Record,
    issuer: &str,
) -> IndexSet<String> {
    let mut scopes = IndexSet::new();
    match &account.settings.scopes {
        Some(configured) => scopes.extend(configured.iter().cloned()),
        None => scopes.extend(manager.select_initial_scopes(&[]).await),
    }
    let earlier = record.grant.filter(|grant| grant.issuer == issuer);
    scopes.extend(earlier.into_iter().flat_map(|grant| grant.scopes).chain(record.lacking_scopes));
    if !scopes.is_empty() && metadata.scopes_supported.iter().flatten().any(|it| it == OFFLINE) {
        scopes.insert(OFFLINE.into());
    }
    scopes
}

/// Registers anew for each login: an issuer that has dropped an old registration tells only the
/// browser, and many hold a client to the port that it registered.
async fn identify(
    account: &Account,
    manager: &mut AuthorizationManager,
    metadata: &AuthorizationMetadata,
    redirect: &Url,
    scopes: &[&str],
) -> Result<Client> {
    let settings = &account.settings;
    let reads_documents = extra(metadata, "client_id_metadata_document_supported") == true;
    let document = settings.client_metadata_url.as_ref().filter(|_| reads_documents);
    let (id, secret) = match settings.client_id.as_ref().or(document) {
        Some(id) => {
            manager.configure_client(OAuthClientConfig::new(id, redirect.as_str()))?;
            (id.clone(), None)
        }
        None => {
            let registered = manager.register_client("toolmux", redirect.as_str(), scopes).await;
            let registered = registered.context(
                "toolmux could not register itself; register it with the provider, \
                 and set `oauth.client_id` and `oauth.redirect_port`",
            )?;
            (registered.client_id, registered.client_secret)
        }
    };
    let methods = extra(metadata, "token_endpoint_auth_methods_supported").as_array();
    let takes = |method: &str| methods.into_iter().flatten().any(|it| it == method);
    let secret_goes_in_body = takes("client_secret_post") && !takes("client_secret_basic");
    Ok(Client { id, secret, secret_goes_in_body })
}

fn extra<'a>(metadata: &'a AuthorizationMetadata, name: &str) -> &'a Value {
    metadata.additional_fields.get(name).unwrap_or(&Value::Null)
}

/// Ours come after any that the issuer has put in its own endpoint.
fn last_parameter(page: &Url, name: &str) -> Result<String> {
    let found = page.query_pairs().filter(|(key, _)| key == name).last();
    Ok(found.with_context(|| format!("the login page's address has no `{name}`"))?.1.into_owned())
}
