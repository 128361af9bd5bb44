//! Makes `openapi/openapi.json` from the routes, and fails if the file says anything else.

use std::path::Path;

use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder, Schema, schema::AnyOfBuilder};
use utoipa::{OpenApi, ToSchema, openapi};

use crate::api::{self, Routes, error::ErrorReply};

#[derive(OpenApi)]
#[openapi(components(schemas(ErrorReply, RpcErrorReply)), security(("key" = [])), servers((url = "http://127.0.0.1:8665")))]
struct Description;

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

#[test]
fn the_description_is_that_of_the_routes() {
    let generated = serde_json::to_string_pretty(&describe()).unwrap() + "\n";

    if std::env::var_os("UPDATE_GENERATED").is_some() {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("openapi/openapi.json");
        std::fs::write(file, generated).unwrap();
    } else {
        assert!(super::DESCRIPTION == generated, "run `UPDATE_GENERATED=1 cargo test --lib`");
    }
}

fn describe() -> openapi::OpenApi {
    let routes = Routes::with_openapi(Description::openapi())
        .merge(api::open_routes())
        .merge(api::ui::sign_in::routes(&[]))
        .merge(api::app_routes())
        .merge(api::admin::routes());
    let mut description = routes.into_openapi();
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("key", scheme);
    for (path, item) in &mut description.paths.paths {
        for operation in [&mut item.get, &mut item.post, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), failure(path).into());
        }
    }
    description
}

fn failure(path: &str) -> openapi::Response {
    let ours = Ref::from_schema_name("ErrorReply");
    let (about, error) = if path.starts_with("/mcp") {
        let either = AnyOfBuilder::new().item(ours).item(Ref::from_schema_name("RpcErrorReply"));
        let either = Schema::AnyOf(either.build());
        ("An OpenAI error object, or a JSON-RPC one.", Content::new(Some(either)))
    } else {
        ("An OpenAI error object.", Content::new(Some(ours)))
    };
    ResponseBuilder::new().description(about).content("application/json", error).build()
}
