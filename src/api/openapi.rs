//! The description of the API, generated from the routes themselves.

use axum::Json;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa::{OpenApi, openapi};

use super::{Routes, error::ErrorReply};

#[derive(OpenApi)]
#[openapi(components(schemas(ErrorReply)), security(("key" = [])), servers((url = "http://127.0.0.1:8665")))]
struct Description;

/// Describe the API
#[utoipa::path(get, path = "/openapi.json", operation_id = "openapi", tag = "daemon", security(()),
    responses((status = OK, description = "This document.", body = Object)))]
pub async fn serve() -> Json<openapi::OpenApi> {
    let routes = Routes::with_openapi(Description::openapi())
        .merge(super::open_routes())
        .merge(super::ui::sign_in::routes(&[]))
        .merge(super::app_routes())
        .merge(super::admin::routes());
    let mut description = routes.into_openapi();
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("key", scheme);

    let error = Content::new(Some(Ref::from_schema_name("ErrorReply")));
    let failure = ResponseBuilder::new()
        .description("An OpenAI error object.")
        .content("application/json", error)
        .build();
    let paths = description.paths.paths.values_mut();
    for operation in
        paths.flat_map(|path| [&mut path.get, &mut path.post, &mut path.delete]).flatten()
    {
        operation.responses.responses.insert("default".into(), failure.clone().into());
    }
    Json(description)
}
