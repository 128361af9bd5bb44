//! The description of the API, generated from the routes themselves.

use axum::Json;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder, Schema, schema::AnyOfBuilder};
use utoipa::{OpenApi, ToSchema, openapi};

use super::{Routes, error::ErrorReply};

#[derive(OpenApi)]
#[openapi(components(schemas(ErrorReply, RpcErrorReply)), security(("key" = [])), servers((url = "http://127.0.0.1:8665")))]
struct Description;

/// One event of a stream.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes")]
pub struct ServerSentEvent {
    event: Option<String>,
    data: String,
}

/// How an MCP route refuses a message.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes")]
struct RpcErrorReply {
    jsonrpc: String,
    id: serde_json::Value,
    #[schema(inline)]
    error: RpcErrorObject,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes")]
struct RpcErrorObject {
    code: i64,
    message: String,
}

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

    let ours = Ref::from_schema_name("ErrorReply");
    let either =
        AnyOfBuilder::new().item(ours.clone()).item(Ref::from_schema_name("RpcErrorReply"));
    let either = Schema::AnyOf(either.build());
    for (path, item) in &mut description.paths.paths {
        let (about, error) = match path.starts_with("/mcp") {
            true => {
                ("An OpenAI error object, or a JSON-RPC one.", Content::new(Some(either.clone())))
            }
            false => ("An OpenAI error object.", Content::new(Some(ours.clone()))),
        };
        let failure =
            ResponseBuilder::new().description(about).content("application/json", error).build();
        for operation in [&mut item.get, &mut item.post, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), failure.clone().into());
        }
    }
    Json(description)
}
