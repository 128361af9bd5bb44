//! `/admin/keys` and `/admin/grants`.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::auth::hash_key;
use crate::api::extract::{BodyText, Name, not_json};
use crate::api::{ApiError, Code, State};
use crate::config::{Approver, Config, generate_key};
use crate::store::{Access, AppKey, Grant, KeySettings, Stamp, StoreError};
use crate::toolbox::Caller;
use crate::wording::{did_you_mean, excerpt};

#[derive(Serialize, ToSchema)]
pub struct KeyList {
    keys: Vec<KeyView>,
}

#[derive(Serialize, ToSchema)]
pub struct KeyView {
    name: String,
    profile: Option<String>,
    approvals: Option<Approver>,
    activity: Option<bool>,
    /// RFC 3339.
    created: String,
    /// Only in the reply that makes it. Nothing but its hash is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct GrantList {
    grants: Vec<GrantView>,
}

#[derive(Serialize, ToSchema)]
pub struct GrantView {
    id: String,
    /// `owner`, or the name of an app key.
    caller: String,
    server: String,
    tool: String,
    /// RFC 3339.
    created: String,
    /// The tool is no longer described as it was, so its calls are asked about again.
    lapsed: bool,
    /// If it has lapsed: a unified diff from the definition that was approved to the present one.
    #[serde(skip_serializing_if = "Option::is_none")]
    changed: Option<String>,
}

impl From<&AppKey> for KeyView {
    fn from(key: &AppKey) -> Self {
        let KeySettings { name, profile, approvals, activity } = key.settings.clone();
        Self {
            name,
            profile,
            approvals,
            activity,
            created: key.created.time().to_string(),
            key: None,
        }
    }
}

impl GrantView {
    fn new(grant: &Grant, access: &Access, changed: Option<String>) -> Self {
        let caller =
            access.keys.get(&grant.holder).map_or(Caller::OWNER, |key| &key.settings.name).into();
        Self {
            id: grant.id.to_string(),
            caller,
            server: grant.server.clone(),
            tool: grant.tool.clone(),
            created: grant.id.time().to_string(),
            lapsed: changed.is_some(),
            changed,
        }
    }
}

/// List the app keys
#[utoipa::path(get, path = "/admin/keys", tag = "access", responses((status = OK, description = "The keys, without the secrets.", body = KeyList)))]
pub async fn list_keys(daemon: State) -> Json<KeyList> {
    Json(KeyList { keys: daemon.store.access().keys.values().map(KeyView::from).collect() })
}

/// Make a key for an app
///
/// It reaches `/v1` and `/mcp` only, and shares no history or grants with any other key.
#[utoipa::path(post, path = "/admin/keys", tag = "access", request_body = KeySettings,
    responses((status = OK, description = "The key, which is on disk and cannot be shown again.", body = KeyView)))]
pub async fn add_key(daemon: State, BodyText(body): BodyText) -> Result<Json<KeyView>, ApiError> {
    let settings: KeySettings = serde_json::from_str(&body).map_err(not_json)?;
    check(&settings, &daemon.snapshot().config)?;
    let name = settings.name.clone();
    let secret = generate_key();
    let (hash, key) = (hash_key(secret.as_bytes()), AppKey { created: Stamp::now(), settings });
    let view = KeyView { key: Some(secret), ..KeyView::from(&key) };
    let add = move |access: &mut Access| {
        let is_new = access.keys.values().all(|other| other.settings.name != key.settings.name);
        is_new.then(|| access.keys.insert(hash, key))
    };
    match daemon.store.change_access(add).await? {
        Some(_) => Ok(Json(view)),
        None => Err(ApiError::new(
            Code::KeyExists,
            format!("There is a key named `{name}` already. Revoke it, or choose another name."),
        )),
    }
}

/// Revoke an app key, and its grants
#[utoipa::path(delete, path = "/admin/keys/{name}", tag = "access", params(("name" = String, Path)),
    responses((status = OK, description = "The key that was.", body = KeyView)))]
pub async fn revoke_key(daemon: State, Name(name): Name) -> Result<Json<KeyView>, ApiError> {
    let missing = ApiError::new(
        Code::KeyNotFound,
        format!("There is no key named `{}`.", excerpt(&name, 200)),
    );
    let revoke = move |access: &mut Access| {
        let at = access.keys.values().position(|key| key.settings.name == name)?;
        let (hash, key) = access.keys.shift_remove_index(at)?;
        access.grants.retain(|grant| grant.holder != hash);
        Some(Json(KeyView::from(&key)))
    };
    daemon.store.change_access(revoke).await.map_err(not_revoked)?.ok_or(missing)
}

/// List the standing `always` answers
#[utoipa::path(get, path = "/admin/grants", tag = "access", responses((status = OK, description = "The grants.", body = GrantList)))]
pub async fn list_grants(daemon: State) -> Json<GrantList> {
    let access = daemon.store.access();
    let view = |grant| GrantView::new(grant, &access, daemon.toolbox.change_since(grant));
    Json(GrantList { grants: access.grants.iter().map(view).collect() })
}

/// Take back an `always`
#[utoipa::path(delete, path = "/admin/grants/{id}", tag = "access", params(("id" = String, Path)),
    responses((status = OK, description = "The grant that was.", body = GrantView)))]
pub async fn revoke_grant(daemon: State, Name(id): Name) -> Result<Json<GrantView>, ApiError> {
    let revoke = move |access: &mut Access| {
        let grant = access
            .grants
            .remove(access.grants.iter().position(|grant| grant.id.to_string() == id)?);
        Some(Json(GrantView::new(&grant, access, None)))
    };
    daemon
        .store
        .change_access(revoke)
        .await
        .map_err(not_revoked)?
        .ok_or_else(|| ApiError::new(Code::GrantNotFound, "There is no grant with that id."))
}

fn check(KeySettings { name, profile, .. }: &KeySettings, config: &Config) -> Result<(), ApiError> {
    let is_legal = |character: char| character.is_alphanumeric() || "-_. ".contains(character);
    if name.trim().is_empty()
        || name.len() > 64
        || name == Caller::OWNER
        || !name.chars().all(is_legal)
    {
        let message = "A key's name is up to 64 letters, digits, dots and dashes, and not `owner`.";
        return Err(ApiError::invalid("name", message));
    }
    if let Some(profile) = profile
        && !config.profiles.contains_key(profile)
    {
        let hint = did_you_mean(profile, config.profiles.keys().map(String::as_str));
        let message = format!("There is no profile `{}`{hint}", excerpt(profile, 200));
        return Err(ApiError::new(Code::ModelNotFound, message).about("profile"));
    }
    Ok(())
}

fn not_revoked(error: StoreError) -> ApiError {
    let message =
        format!("Nothing was stored, so a revocation lasts only until a restart: {error}.");
    ApiError::new(Code::StoreUnavailable, message)
}
