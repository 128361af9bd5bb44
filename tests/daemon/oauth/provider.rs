//! A remote MCP server with its own authorization server, whose refresh tokens work only once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use url::Url;

use crate::support::{Value, json, serve_http};

type Fields = HashMap<String, String>;

#[derive(Clone)]
pub struct Provider {
    pub origin: String,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
pub struct Books {
    /// Replaces members of the authorization server's metadata.
    pub metadata: serde_json::Map<String, Value>,
    pub access_token: Option<String>,
    pub refresh_token: Option<String>,
    pub token_endpoint_is_down: bool,
    /// Replaces members of the token endpoint's reply.
    pub tokens: serde_json::Map<String, Value>,
    /// The query of each visit to the login page.
    pub logins: Vec<Fields>,
    /// The form of each refresh, with its `authorization` header.
    pub refreshes: Vec<Fields>,
    pub revoked: Vec<String>,
    pub refusals: usize,
    pub calls: usize,
    issued: usize,
}

impl Provider {
    pub fn start() -> Self {
        let books = Arc::default();
        let origin = serve_http(|origin| {
            Router::new()
                .route("/mcp", post(mcp))
                .route("/.well-known/oauth-protected-resource/mcp", get(resource))
                .route("/.well-known/oauth-authorization-server", get(metadata))
                .route("/broken", get(StatusCode::BAD_GATEWAY))
                .route("/register", post(register))
                .route("/authorize", get(authorize))
                .route("/token", post(token))
                .route("/revoke", post(revoke))
                .with_state(Self { origin: origin.into(), books: Arc::clone(&books) })
        });
        Self { origin, books }
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }
}

async fn mcp(State(provider): State<Provider>, headers: HeaderMap, body: String) -> Response {
    let (mut books, message) = (provider.books(), serde_json::from_str::<Value>(&body).unwrap());
    let sent = authorization(&headers);
    let refusal = |status, challenge: &'static str| {
        (status, [(header::WWW_AUTHENTICATE, challenge)], format!("refused {sent}")).into_response()
    };
    if books.access_token.as_ref().is_none_or(|token| sent != format!("Bearer {token}")) {
        books.refusals += 1;
        return refusal(StatusCode::UNAUTHORIZED, r#"Bearer scope="read""#);
    }
    let may_write = books.logins.last().is_some_and(|login| login["scope"].contains("write"));
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let result = match (message["method"].as_str().unwrap(), message["params"]["name"].as_str()) {
        ("server/discover", _) => {
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
        }
        ("tools/list", _) => json!({"tools": (["read", "write", "erase", "crash"].map(tool))}),
        (_, Some("write")) if !may_write => {
            let challenge = r#"Bearer error="insufficient_scope", scope="write""#;
            return refusal(StatusCode::FORBIDDEN, challenge);
        }
        (_, Some("erase")) => return StatusCode::FORBIDDEN.into_response(),
        (_, Some("crash")) => {
            return (StatusCode::BAD_GATEWAY, format!("got {sent}")).into_response();
        }
        _ => {
            books.calls += 1;
            json!({"content": [{"type": "text", "text": "done"}]})
        }
    };
    Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result})).into_response()
}

/// The resource is the bare origin, to which a parsed URL would add a slash.
async fn resource(State(Provider { origin, .. }): State<Provider>) -> Json<Value> {
    Json(
        json!({"resource": origin, "authorization_servers": [origin], "scopes_supported": ["read"]}),
    )
}

async fn metadata(State(provider): State<Provider>) -> Json<Value> {
    let at = |path| format!("{}/{path}", provider.origin);
    let mut metadata = json!({
        "issuer": provider.origin,
        "authorization_endpoint": at("authorize"),
        "token_endpoint": at("token"),
        "registration_endpoint": at("register"),
        "revocation_endpoint": at("revoke"),
        "code_challenge_methods_supported": ["S256"],
    });
    metadata.as_object_mut().unwrap().extend(provider.books().metadata.clone());
    Json(metadata)
}

async fn register(Json(client): Json<Value>) -> Json<Value> {
    Json(json!({"client_id": "registered", "redirect_uris": client["redirect_uris"]}))
}

async fn authorize(State(provider): State<Provider>, Query(query): Query<Fields>) -> Redirect {
    let outcome = [("code", "the-code"), ("state", &query["state"])];
    let back = Url::parse_with_params(&query["redirect_uri"], outcome).unwrap();
    provider.books().logins.push(query);
    Redirect::to(back.as_str())
}

async fn token(State(provider): State<Provider>, headers: HeaderMap, body: String) -> Response {
    let (mut books, mut form) = (provider.books(), fields(&body));
    if books.token_endpoint_is_down {
        return (StatusCode::SERVICE_UNAVAILABLE, body).into_response();
    }
    let is_good = form["resource"] == provider.origin
        && form.get("code").is_none_or(|code| code == "the-code")
        && match form.get("code_verifier") {
            Some(verifier) => {
                let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier));
                let login = books.logins.last().unwrap();
                challenge == login["code_challenge"]
                    && form["redirect_uri"] == login["redirect_uri"]
            }
            None => {
                form.insert("authorization".into(), authorization(&headers));
                books.refreshes.push(form.clone());
                books.refresh_token.take().as_ref() == Some(&form["refresh_token"])
            }
        };
    if !is_good {
        let error = json!({"error": "invalid_grant", "error_description": body});
        return (StatusCode::BAD_REQUEST, Json(error)).into_response();
    }
    books.issued += 1;
    books.access_token = Some(format!("secret-access-{}", books.issued));
    books.refresh_token = Some(format!("secret-refresh-{}", books.issued));
    let Books { access_token, refresh_token, .. } = &*books;
    let mut reply = json!({"token_type": "Bearer", "expires_in": 3600,
        "access_token": access_token, "refresh_token": refresh_token});
    reply.as_object_mut().unwrap().extend(books.tokens.clone());
    Json(reply).into_response()
}

async fn revoke(State(provider): State<Provider>, body: String) {
    provider.books().revoked.push(fields(&body)["token"].clone());
}

fn authorization(headers: &HeaderMap) -> String {
    headers.get(header::AUTHORIZATION).map_or("", |value| value.to_str().unwrap()).into()
}

fn fields(form: &str) -> Fields {
    url::form_urlencoded::parse(form.as_bytes()).into_owned().collect()
}
