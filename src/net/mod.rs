//! An HTTP/1.1 client for one origin, for upstreams and remote servers alike.
//!
//! A connection is driven by whoever reads its reply, not by a task of its own. That way all the
//! events that one read brings are handled in one go and can leave in one write, and we know
//! whether a connection that fails was a reused one.

mod body;
mod connect;
mod pool;
mod sse;
mod via;

use std::future::poll_fn;
use std::{path::Path, pin::pin, sync::Arc, time::Duration};

use http::{Request, Response};
use hyper::body::Incoming;
use tokio::time::timeout;
use url::Url;

pub use body::{ResponseBody, detached};
pub use sse::EventReader;
pub use via::{THIS_DAEMON, Via};

use crate::json::Rope;
use crate::wording::with_causes;
use connect::{Connection, Connector};
use pool::Pool;

#[derive(Debug, thiserror::Error)]
pub enum NetError {
    /// Nothing was sent.
    #[error("could not be reached {0}")]
    Unreachable(String),
    #[error("sent nothing for {} s", .0.as_secs())]
    Silent(Duration),
    #[error("broke off its reply: {0}")]
    Cut(String),
    #[error("sent a reply of over {0} bytes")]
    TooLarge(usize),
}

/// What to do when a reused connection fails before any reply. The other end has most likely just
/// closed it and seen nothing, but that is not certain.
#[derive(Clone, Copy, PartialEq)]
pub enum IfStale {
    SendAgain,
    Fail,
}

pub struct Client {
    connector: Connector,
    pool: Arc<Pool>,
    longest_silence: Duration,
}

impl Client {
    /// `variable` looks up the proxy settings.
    pub fn new<'a>(
        url: &Url,
        longest_silence: Duration,
        variable: &dyn Fn(&str) -> Option<&'a str>,
    ) -> Result<Self, String> {
        // Local servers drop a connection after a few idle seconds.
        let keep_idle = Duration::from_secs(if url.scheme() == "https" { 50 } else { 3 });
        Ok(Self {
            connector: Connector::new(url, variable)?,
            pool: Arc::new(Pool::new(keep_idle)),
            longest_silence,
        })
    }

    pub fn over_socket(path: &Path, longest_silence: Duration) -> Self {
        Self {
            connector: Connector::over_socket(path),
            pool: Arc::new(Pool::new(Duration::from_secs(50))),
            longest_silence,
        }
    }

    pub fn origin(&self) -> &str {
        self.connector.origin()
    }

    /// `target` is the path and query.
    pub async fn send(
        &self,
        target: &str,
        if_stale: IfStale,
        request: impl Fn() -> Request<Rope>,
    ) -> Result<Response<ResponseBody>, NetError> {
        let request = || self.connector.address(request(), target);
        let send = async {
            if let Some(mut reused) = poll_fn(|context| self.pool.take(context).into()).await {
                match exchange(&mut reused, request()?).await {
                    Err(_) if if_stale == IfStale::SendAgain => {}
                    response => return Ok((response?, reused)),
                }
            }
            let mut fresh = Box::pin(self.connector.connect()).await?;
            Ok((exchange(&mut fresh, request()?).await?, fresh))
        };
        let sent = timeout(self.longest_silence, send).await;
        let (response, connection) = sent.unwrap_or(Err(NetError::Silent(self.longest_silence)))?;
        Ok(response.map(|body| {
            ResponseBody::new(body, connection, self.pool.clone(), self.longest_silence)
        }))
    }
}

async fn exchange(
    connection: &mut Connection,
    request: Request<Rope>,
) -> Result<Response<Incoming>, NetError> {
    let mut response = pin!(connection.sender.send_request(request));
    let response = poll_fn(|context| {
        connection.drive(context);
        response.as_mut().poll(context)
    });
    response.await.map_err(|error| NetError::Cut(with_causes(&error)))
}
