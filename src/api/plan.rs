//! What a request's `model` stands for: a profile with its fallbacks, or one upstream's model.

use super::auth::Principal;
use super::{ApiError, Code};
use crate::config::Profile;
use crate::daemon::Snapshot;
use crate::net::Via;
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
            let message = match config.profiles.contains_key(tied) {
                true => format!("This key may only use the model `{tied}`."),
                false => {
                    format!("This key is tied to the profile `{tied}`, which no longer exists.")
                }
            };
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
