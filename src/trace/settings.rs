//! Where spans go, from `features.otlp_endpoint` and OpenTelemetry's own variables.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::config::{Config, Variables};

#[derive(Clone, PartialEq)]
pub struct Settings {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) resource: BTreeMap<String, String>,
}

struct Otel<'a>(&'a Variables);

impl Settings {
    /// `None` if no traces are wanted. An error quotes no value, since any may hold a key.
    pub fn read(config: &Config) -> Result<Option<Self>, String> {
        let otel = Otel(&config.variables);
        if otel.says("OTEL_SDK_DISABLED", "true") || otel.says("OTEL_TRACES_EXPORTER", "none") {
            return Ok(None);
        }
        let url = match config.settings.features.otlp_endpoint.as_deref() {
            None | Some("") => otel.url()?,
            Some(base) => Some(route_under(base)?),
        };
        let Some(url) = url else { return Ok(None) };
        Ok(Some(Self { url, headers: otel.headers()?, resource: otel.resource()? }))
    }
}

impl Otel<'_> {
    fn url(&self) -> Result<Option<Url>, String> {
        let Some(endpoint) = self.option("ENDPOINT") else { return Ok(None) };
        if self.option("PROTOCOL") == Some("grpc") {
            return Err(
                "OTEL_EXPORTER_OTLP_PROTOCOL is `grpc`, and toolmux speaks only OTLP over HTTP"
                    .into(),
            );
        }
        // Only the variable for traces names the route itself.
        match self.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") {
            Some(_) => web_address(endpoint).map(Some),
            None => route_under(endpoint).map(Some),
        }
    }

    fn headers(&self) -> Result<HeaderMap, String> {
        let header = |(name, value): (String, String)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        let headers =
            pairs(self.option("HEADERS")).and_then(|all| all.into_iter().map(header).collect());
        headers
            .ok_or("OTEL_EXPORTER_OTLP_HEADERS is not of the form `name=value,name=value`".into())
    }

    fn resource(&self) -> Result<BTreeMap<String, String>, String> {
        let mut resource = pairs(self.get("OTEL_RESOURCE_ATTRIBUTES"))
            .ok_or("OTEL_RESOURCE_ATTRIBUTES is not of the form `name=value,name=value`")?;
        if let Some(name) = self.get("OTEL_SERVICE_NAME") {
            resource.insert("service.name".into(), name.into());
        }
        resource.entry("service.name".into()).or_insert("toolmux".into());
        resource.entry("service.version".into()).or_insert(env!("CARGO_PKG_VERSION").into());
        Ok(resource)
    }

    /// Of the exporter. Its form for traces counts over the general one.
    fn option(&self, name: &str) -> Option<&str> {
        self.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or(self.get(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    fn says(&self, name: &str, word: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(str::trim).filter(|value| !value.is_empty())
    }
}

fn route_under(base: &str) -> Result<Url, String> {
    let mut url = web_address(base)?;
    let path = url.path().trim_end_matches('/').trim_end_matches("/v1/traces");
    url.set_path(&format!("{path}/v1/traces"));
    Ok(url)
}

fn web_address(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("the OTLP endpoint is not an http:// or https:// URL".into())
}

fn pairs(list: Option<&str>) -> Option<BTreeMap<String, String>> {
    let items = list.unwrap_or_default().split(',').filter(|item| !item.trim().is_empty());
    let pair = |item: &str| {
        let (name, value) = item.split_once('=')?;
        Some((name.trim().into(), percent_decode_str(value.trim()).decode_utf8().ok()?.into()))
    };
    items.map(pair).collect()
}
