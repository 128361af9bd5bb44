//! An HTTP/1.1 client for one origin.
//!
//! A connection is driven by whoever reads its reply, not by a task of its own. That way all the
//! events that one read brings are handled in one go and can leave in one write, and we know
//! whether a connection that fails was a reused one.

mod body;
mod connect;
mod pool;

use std::future::poll_fn;
use std::{pin::pin, sync::Arc, time::Duration};

use http::{Request, Response};
use hyper::body::Incoming;
use tokio::time::timeout;
use url::Url;

pub use body::ResponseBody;

use super::Fault;
use crate::config::Variables;
use crate::json::Rope;
use crate::wording::with_causes;
use connect::{Connection, Connector};
use pool::Pool;

pub struct Client {
    connector: Connector,
    pool: Arc<Pool>,
    longest_silence: Duration,
}

impl Client {
    pub fn new(
        base_url: &Url,
        longest_silence: Duration,
        variables: &Variables,
    ) -> Result<Self, String> {
        let connector = Connector::new(base_url, variables)?;
        // Local model servers drop a connection after a few idle seconds.
        let keep_idle = Duration::from_secs(if base_url.scheme() == "https" { 50 } else { 3 });
        Ok(Self { connector, pool: Arc::new(Pool::new(keep_idle)), longest_silence })
    }

    pub fn origin(&self) -> &str {
        self.connector.origin()
    }

    /// Sends a request for `path`, below the base URL.
    pub async fn send(
        &self,
        path: &str,
        request: impl Fn() -> Request<Rope>,
    ) -> Result<Response<ResponseBody>, Fault> {
        let request = || self.connector.address(request(), path);
        let send = async {
            if let Some(mut reused) = poll_fn(|context| self.pool.take(context).into()).await {
                // The other end may have closed it just now, and then has seen nothing.
                if let Ok(response) = exchange(&mut reused, request()?).await {
                    return Ok((response, reused));
                }
            }
            let mut fresh = Box::pin(self.connector.connect()).await?;
            let response = exchange(&mut fresh, request()?).await;
            Ok((response.map_err(|error| Fault::Cut(with_causes(&error)))?, fresh))
        };
        let sent = timeout(self.longest_silence, send).await;
        let (response, connection) = sent.unwrap_or(Err(Fault::Silent(self.longest_silence)))?;
        Ok(response.map(|body| {
            ResponseBody::new(body, connection, self.pool.clone(), self.longest_silence)
        }))
    }
}

async fn exchange(
    connection: &mut Connection,
    request: Request<Rope>,
) -> hyper::Result<Response<Incoming>> {
    let mut response = pin!(connection.sender.send_request(request));
    poll_fn(|context| {
        connection.drive(context);
        response.as_mut().poll(context)
    })
    .await
}
