//! The body of a reply. It owns its connection, so dropping it hangs up on the upstream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::{Connection, NetError, Pool};

use crate::wording::with_causes;

const COPIED_BELOW: usize = 2048;

pub struct ResponseBody {
    body: Incoming,
    /// Back in the pool once the body has ended.
    connection: Option<Connection>,
    pool: Arc<Pool>,
    longest_silence: Duration,
    /// Made only when there is a wait: most bodies arrive with their headers.
    silence: Option<Pin<Box<Sleep>>>,
    heard: bool,
}

impl ResponseBody {
    pub(super) fn new(
        body: Incoming,
        connection: Connection,
        pool: Arc<Pool>,
        longest_silence: Duration,
    ) -> Self {
        Self {
            body,
            connection: Some(connection),
            pool,
            longest_silence,
            silence: None,
            heard: false,
        }
    }

    pub async fn next_chunk(&mut self) -> Result<Option<Bytes>, NetError> {
        Ok(self.frame().await.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
    }

    pub async fn read(self, limit: usize) -> Result<Bytes, NetError> {
        let whole =
            Limited::new(self, limit).collect().await.map_err(|error| match error.downcast() {
                Ok(fault) => *fault,
                Err(_) => NetError::TooLarge(limit),
            });
        Ok(whole?.to_bytes())
    }

    /// Saves the connection if the body ends soon, without waiting to see whether it does.
    pub fn discard(mut self) {
        let mut drain = Box::pin(async move { while let Ok(Some(_)) = self.next_chunk().await {} });
        if drain.as_mut().now_or_never().is_none() {
            tokio::spawn(timeout(Duration::from_secs(1), drain));
        }
    }

    fn poll_silence(&mut self, context: &mut Context<'_>) -> Poll<NetError> {
        let limit = self.longest_silence;
        let silence = self.silence.get_or_insert_with(|| Box::pin(sleep(limit)));
        if std::mem::take(&mut self.heard) {
            silence.as_mut().reset(Instant::now() + limit);
        }
        silence.as_mut().poll(context).map(|()| NetError::Silent(limit))
    }
}

/// Holding on to a few bytes of a reader's buffer would make it allocate another for its next read.
pub fn detached(bytes: Bytes) -> Bytes {
    if bytes.len() < COPIED_BELOW { Bytes::copy_from_slice(&bytes) } else { bytes }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = NetError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, NetError>>> {
        let this = self.get_mut();
        let mut polled = Pin::new(&mut this.body).poll_frame(context);
        if let (Poll::Pending, Some(connection)) = (&polled, &mut this.connection) {
            connection.drive(context);
            polled = Pin::new(&mut this.body).poll_frame(context);
        }
        let Poll::Ready(frame) = polled else {
            return Poll::Ready(Some(Err(ready!(this.poll_silence(context)))));
        };
        this.heard = true;
        let has_ended = frame.is_none() || this.body.is_end_stream();
        if let Some(mut connection) = this.connection.take_if(|_| has_ended) {
            connection.drive(context);
            this.pool.put(connection);
        }
        Poll::Ready(frame.map(|frame| {
            frame
                .map(|frame| frame.map_data(detached))
                .map_err(|error| NetError::Cut(with_causes(&error)))
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
