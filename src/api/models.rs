//! `/v1/models`.

use std::time::Duration;

use axum::{Json, routing::get};
use futures_util::future::join_all;
use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::auth::Who;
use super::extract::Name;
use super::openapi::routes;
use super::plan::Plan;
use super::{ApiError, Code, Routes, State};
use crate::json::Raw;
use crate::net::Via;
use crate::upstream::{self};
use crate::wording::excerpt;

/// Short enough that a model which was just installed shows up.
const MAX_AGE: Duration = Duration::from_secs(5);

pub fn routes() -> Routes {
    // An id holds a slash, which not every client escapes.
    Routes::new()
        .routes(routes!(list_models))
        .routes(routes!(get_model))
        .routes(routes!(get_defaults))
        .route("/v1/models/{id}/{*rest}", get(get_model))
}

#[derive(Serialize, ToSchema)]
struct ModelList {
    object: &'static str,
    data: Vec<Model>,
}

#[derive(Serialize, ToSchema)]
struct Model {
    /// A profile's name, or `upstream/model`.
    id: String,
    object: &'static str,
    created: u64,
    owned_by: String,
    /// Whatever else the upstream says about it.
    #[serde(flatten)]
    #[schema(ignore)]
    details: IndexMap<String, Raw>,
}

impl Model {
    fn profile(name: &str) -> Self {
        Self {
            id: name.into(),
            object: "model",
            created: 0,
            owned_by: "toolmux".into(),
            details: IndexMap::new(),
        }
    }

    fn new(upstream: &str, model: &upstream::Model) -> Self {
        let details = model
            .details
            .iter()
            .filter(|(key, _)| !["object", "created", "owned_by"].contains(key));
        Self {
            id: format!("{upstream}/{}", model.id),
            object: "model",
            created: model.details.read("created").unwrap_or(0),
            owned_by: model.details.read("owned_by").unwrap_or_else(|| upstream.into()),
            details: details.map(|(key, value)| (key.into(), value.clone())).collect(),
        }
    }
}

/// List the profiles and the upstreams' models
///
/// An upstream that does not answer is left out, unless none answers.
#[utoipa::path(get, path = "/v1/models", tag = "openai", responses((status = OK, description = "The models.", body = ModelList)))]
async fn list_models(daemon: State, who: Who, via: Via) -> Result<Json<ModelList>, ApiError> {
    let snapshot = daemon.snapshot();
    let tied_to = who.profile();
    let upstreams = || snapshot.upstreams.iter().filter(|_| tied_to.is_none());
    let listings = join_all(upstreams().map(|upstream| upstream.models(MAX_AGE, &via))).await;
    let profiles =
        snapshot.config.profiles.keys().filter(|name| tied_to.is_none_or(|tied| tied == *name));
    let (mut data, mut errors) =
        (profiles.map(|name| Model::profile(name)).collect::<Vec<_>>(), Vec::new());
    for (upstream, listing) in upstreams().zip(listings) {
        match listing {
            Ok(models) => data.extend(models.iter().map(|model| Model::new(&upstream.name, model))),
            Err(error) => errors.push(ApiError::from(error)),
        }
    }
    match errors.into_iter().next().filter(|_| data.is_empty()) {
        Some(error) => Err(error),
        None => Ok(Json(ModelList { object: "list", data })),
    }
}

#[derive(Serialize, ToSchema)]
struct Defaults {
    /// The profile that the key is tied to, or else `default_model`.
    model: Option<String>,
}

/// Say which model to use, for a client that has not been given one
#[utoipa::path(get, path = "/v1/defaults", tag = "openai", responses((status = OK, description = "The defaults for this key.", body = Defaults)))]
async fn get_defaults(daemon: State, who: Who) -> Json<Defaults> {
    let config = &daemon.snapshot().config;
    Json(Defaults {
        model: who.profile().map(String::from).or(config.settings.default_model.clone()),
    })
}

/// Describe one model
#[utoipa::path(get, path = "/v1/models/{id}", tag = "openai", params(("id" = String, Path)),
    responses((status = OK, description = "The model.", body = Model)))]
async fn get_model(
    daemon: State,
    who: Who,
    via: Via,
    Name(id): Name,
) -> Result<Json<Model>, ApiError> {
    let snapshot = daemon.snapshot();
    let Plan { profile: None, routes } = Plan::for_model(&snapshot, &who, &id, &via).await? else {
        return Ok(Json(Model::profile(&id)));
    };
    let route = &routes[0];
    let models = route.upstream.models(MAX_AGE, &via).await?;
    let model = models.iter().find(|model| model.answers_to(&route.model)).ok_or_else(|| {
        let message = format!(
            "The upstream `{}` lists no model `{}`.",
            route.upstream.name,
            excerpt(&route.model, 200)
        );
        ApiError::new(Code::ModelNotFound, message)
    })?;
    Ok(Json(Model::new(&route.upstream.name, model)))
}
