//! HTTP+SSE, of 2024-11-05: one stream brings everything, and names the URL to post to.

use std::time::Duration;

use http::Response;
use tokio::time::timeout;
use url::Url;

use super::Messages;
use crate::net::ResponseBody;

const ENDPOINT_DEADLINE: Duration = Duration::from_secs(10);

/// `response` is that to a GET of `url`.
pub async fn open(url: &Url, response: Response<ResponseBody>) -> Result<(Url, Messages), String> {
    let open = async {
        let (status, mut stream) = (response.status(), Messages::new(response));
        if !status.is_success() || stream.events.is_none() {
            return Err(format!(
                "answers neither Streamable HTTP nor, with {status}, HTTP+SSE; check its `url`"
            ));
        }
        while let Some(data) = stream.next_text().await.map_err(|error| error.to_string())? {
            if stream.events.as_ref().is_some_and(|events| events.name == "endpoint") {
                let target =
                    url.join(data.trim()).ok().filter(|target| target.origin() == url.origin());
                return Ok((
                    target.ok_or(
                        "wants its messages posted to another origin, which would get its keys",
                    )?,
                    stream,
                ));
            }
        }
        Err("closed its event stream before it named an endpoint".into())
    };
    timeout(ENDPOINT_DEADLINE, open)
        .await
        .unwrap_or_else(|_| Err("opened an event stream, but named no endpoint within 10 s".into()))
}
