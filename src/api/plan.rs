//! What a request may use: a profile with its fallbacks or one upstream's model, and which servers.

use axum::http::HeaderMap;
use percent_encoding::percent_decode;

use super::admin::servers::no_such_server;
use super::auth::Principal;
use super::{ApiError, Code};
use crate::config::{Config, Profile};
use crate::daemon::Snapshot;
use crate::net::Via;
use crate::toolbox::Selection;
use crate::upstream::Route;

pub struct Plan<'a> {
    pub profile: Option<&'a Profile>,
    /// Never empty.
    pub routes: Vec<Route>,
}

impl<'a> Plan<'a> {
    pub async fn for_model(
        snapshot: &'a Snapshot,
        who: &Principal,
        model: &str,
        via: &Via,
    ) -> Result<Self, ApiError> {
        let Snapshot { config, upstreams, .. } = snapshot;
        let profile = config.profiles.get(model);
        if let Some(tied) = who.profile().filter(|&tied| tied != model || profile.is_none()) {
            tied_profile(config, tied)?;
            let message = format!("This key may only use the model `{tied}`.");
            return Err(ApiError::new(Code::ModelNotAllowed, message).about("model"));
        }
        let Some(profile) = profile else {
            return Ok(Self { profile, routes: vec![upstreams.route(model, via).await?] });
        };

        let (mut routes, mut first_error) = (Vec::new(), None);
        for model in profile
            .model
            .as_ref()
            .or(config.settings.default_model.as_ref())
            .into_iter()
            .chain(&profile.fallbacks)
        {
            // A bare name has no upstream while the one that lists it is down, which is what fallbacks are for.
            match upstreams.route(model, via).await {
                Ok(route) => routes.push(route),
                Err(error) => drop(first_error.get_or_insert(error)),
            }
        }
        match first_error.filter(|_| routes.is_empty()) {
            Some(error) => Err(error.into()),
            None => Ok(Self { profile: Some(profile), routes }),
        }
    }
}

pub fn tied_profile<'a>(config: &'a Config, tied: &str) -> Result<&'a Profile, ApiError> {
    config.profiles.get(tied).ok_or_else(|| {
        let message = format!("This key is tied to the profile `{tied}`, which no longer exists.");
        ApiError::new(Code::ModelNotAllowed, message).about("model")
    })
}

/// The header can narrow a profile's servers, and never widen them.
pub fn selection(
    headers: &HeaderMap,
    config: &Config,
    profile: Option<&Profile>,
) -> Result<Selection, ApiError> {
    let allowed = profile.map_or(Selection::ALL, |profile| Selection {
        servers: profile.servers.clone(),
        tools: profile.tools.clone(),
    });
    let Some(list) = headers.get("x-toolmux-servers") else { return Ok(allowed) };
    let names = list
        .as_bytes()
        .split(|&byte| byte == b',')
        .map(<[u8]>::trim_ascii)
        .filter(|name| !name.is_empty());
    let names: Vec<String> =
        names.map(|name| percent_decode(name).decode_utf8_lossy().into()).collect();
    let known = || config.servers.keys().filter(|name| allowed.names(name));
    match names.iter().find(|&name| !known().any(|known| known == name)) {
        _ if names == ["none"] => Ok(Selection::NONE),
        Some(unknown) => Err(ApiError::new(
            Code::InvalidRequest,
            format!("In `x-toolmux-servers`: {}", no_such_server(unknown, known())),
        )),
        None => Ok(Selection { servers: Some(names), ..allowed }),
    }
}
