//! Where spans go, from `features.otlp_endpoint` and OpenTelemetry's own variables.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::config::Config;

#[derive(Clone, PartialEq)]
pub struct Settings {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) resource: BTreeMap<String, String>,
}

impl Settings {
    /// `None` if no traces are wanted. An error quotes no value, since any may hold a key.
    pub fn read(config: &Config) -> Result<Option<Self>, String> {
        let variable = |name: &str| {
            config.variables.get(name).map(str::trim).filter(|value| !value.is_empty())
        };
        let option = |name| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let says =
            |name, word| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
        let is_wanted = !says("OTEL_SDK_DISABLED", "true") && !says("OTEL_TRACES_EXPORTER", "none");
        let setting =
            config.settings.features.otlp_endpoint.as_deref().filter(|url| !url.is_empty());
        let Some(endpoint) = setting.or(option("ENDPOINT")).filter(|_| is_wanted) else {
            return Ok(None);
        };
        if setting.is_none() && option("PROTOCOL") == Some("grpc") {
            return Err(
                "OTEL_EXPORTER_OTLP_PROTOCOL is `grpc`, and toolmux speaks only OTLP over HTTP"
                    .into(),
            );
        }
        let url = Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or("the OTLP endpoint is not an http:// or https:// URL")?;
        // Only the variable for traces names the route itself.
        if setting.is_some() || variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_none() {
            let base = url.path().trim_end_matches('/').trim_end_matches("/v1/traces");
            url.set_path(&format!("{base}/v1/traces"));
        }

        let header = |(name, value): (String, String)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        let headers =
            pairs(option("HEADERS")).and_then(|pairs| pairs.into_iter().map(header).collect());
        let headers = headers
            .ok_or("OTEL_EXPORTER_OTLP_HEADERS is not of the form `name=value,name=value`")?;
        let mut resource = pairs(variable("OTEL_RESOURCE_ATTRIBUTES"))
            .ok_or("OTEL_RESOURCE_ATTRIBUTES is not of the form `name=value,name=value`")?;
        resource
            .extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name.into())));
        for (key, default) in
            [("service.name", "toolmux"), ("service.version", env!("CARGO_PKG_VERSION"))]
        {
            resource.entry(key.into()).or_insert(default.into());
        }
        Ok(Some(Self { url, headers, resource }))
    }
}

fn pairs(list: Option<&str>) -> Option<BTreeMap<String, String>> {
    let items = list.unwrap_or_default().split(',').filter(|item| !item.trim().is_empty());
    let pair = |item: &str| {
        let (name, value) = item.split_once('=')?;
        Some((name.trim().into(), percent_decode_str(value.trim()).decode_utf8().ok()?.into()))
    };
    items.map(pair).collect()
}
