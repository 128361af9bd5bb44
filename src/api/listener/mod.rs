//! Accepts connections, on TCP and on the control socket, and lets them finish at shutdown.

mod impatient;

use std::{io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::http::header::{CONNECTION, RETRY_AFTER};
use axum::{Router, extract::Request};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::{sync::Notify, task::JoinSet};
use tokio_util::{either::Either, sync::CancellationToken};
use tower::Service;

use super::{ApiError, App, Code, extract::discard};
use crate::daemon::Daemon;
use crate::sync::unblock;
use impatient::Impatient;

/// For each listener, so that a crowd on a port does not shut the owner out of the socket.
const MOST_CONNECTIONS: usize = 10_000;
/// Further ones that are accepted only to be told so. The rest wait in the kernel's queue.
const MOST_TURNED_AWAY: usize = 32;
/// The descriptors that are left for servers, the store and the control socket.
const SPARE_DESCRIPTORS: u64 = 192;
/// For a request's head to arrive, which is also how long an idle connection is kept.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);

/// Signals that a request has come, or a connection has closed.
pub static ACTIVITY: Notify = Notify::const_new();

pub enum Listener {
    Tcp(TcpListener),
    Control(UnixListener),
}

/// What is known about the other end of a connection.
#[derive(Clone, Copy)]
pub(super) enum Peer {
    /// Over TCP, where only a key says anything.
    Unknown,
    Owner,
    Stranger,
}

impl Listener {
    /// Serves until `stop`, then waits for the requests under way. Dropping it cuts them off.
    pub async fn serve(
        self,
        daemon: Arc<Daemon>,
        addresses: Vec<SocketAddr>,
        stop: CancellationToken,
    ) {
        let (app, most) = (App::new(&daemon, &addresses), most_connections());
        let (mut served, mut turned_away, refusal) =
            (JoinSet::new(), JoinSet::new(), App::only(refusal(most)));
        loop {
            let accepted = tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(_) = served.join_next() => {
                    ACTIVITY.notify_one();
                    continue;
                }
                Some(_) = turned_away.join_next() => continue,
                accepted = self.accept(), if served.len() < most || turned_away.len() < MOST_TURNED_AWAY => accepted,
            };
            let (app, tasks) = match served.len() < most {
                true => (app.clone(), &mut served),
                false => (refusal.clone(), &mut turned_away),
            };
            let (stop, daemon) = (stop.child_token(), daemon.clone());
            match accepted {
                Ok(Either::Left(stream)) => {
                    tasks.spawn(converse(Impatient::new(stream), Peer::Unknown, app, stop));
                }
                Ok(Either::Right(stream)) => {
                    tasks.spawn(async move {
                        let peer = identify(&stream, daemon).await;
                        converse(stream, peer, app, stop).await;
                    });
                }
                Err(error) => {
                    // Usually out of descriptors, which only time cures.
                    tracing::warn!("could not accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
            }
        }
        drop(self);
        daemon.hub.close();
        while served.join_next().await.is_some() {}
    }

    async fn accept(&self) -> io::Result<Either<TcpStream, UnixStream>> {
        match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                let _ = stream.set_nodelay(true);
                Ok(Either::Left(stream))
            }
            Self::Control(listener) => Ok(Either::Right(listener.accept().await?.0)),
        }
    }
}

/// A chat takes two descriptors: its client's and its upstream's.
fn most_connections() -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let room = descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2;
    room.try_into().unwrap_or(usize::MAX).clamp(MOST_TURNED_AWAY, MOST_CONNECTIONS)
}

fn refusal(most: usize) -> Router {
    let hint = if most < MOST_CONNECTIONS { ", or raise its limit of open files" } else { "" };
    let message = format!(
        "toolmux has {most} connections open, which is its limit. Try again shortly{hint}."
    );
    Router::new().fallback(async move |request: Request| {
        discard(request.into_body());
        ([(CONNECTION, "close"), (RETRY_AFTER, "1")], ApiError::new(Code::Overloaded, message))
    })
}

/// A connection to a daemon in this same process, for a command that works from the files.
pub fn connect_in_process(daemon: &Arc<Daemon>) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    tokio::spawn(converse(ours, Peer::Owner, App::new(daemon, &[]), CancellationToken::new()));
    Ok(theirs)
}

/// A model must not be able to approve itself through a server that runs commands.
async fn identify(stream: &UnixStream, daemon: Arc<Daemon>) -> Peer {
    let is_our_user = |uid| uid == 0 || uid == rustix::process::geteuid().as_raw();
    let pid =
        stream.peer_cred().ok().filter(|peer| is_our_user(peer.uid())).and_then(|peer| peer.pid());
    match pid {
        Some(pid) if !unblock(move || daemon.toolbox.supervisor.started(pid)).await => Peer::Owner,
        _ => Peer::Stranger,
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    app: App,
    stop: CancellationToken,
) {
    let service = service_fn(|mut request: Request<Incoming>| {
        ACTIVITY.notify_one();
        request.extensions_mut().insert(peer);
        app.router_for(request.headers()).call(request)
    });
    // The owner's commands may wait for a person for as long as they like.
    let head_timeout = (!matches!(peer, Peer::Owner)).then_some(HEAD_TIMEOUT);
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(head_timeout);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // An error here is a client that hung up or did not speak HTTP, and is its own business.
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, duplex};
    use tokio::time::{Instant, sleep};

    use super::*;

    /// The seconds until we hang up on a client that sends this, and then neither sends nor reads.
    async fn patience_with(request: &str) -> u64 {
        let router = Router::new().route("/long", axum::routing::get(async || "x".repeat(100_000)));
        let router = router.route("/slow", axum::routing::get(|| sleep(Duration::from_secs(1000))));
        let ((mut client, ours), started) = (duplex(1024), Instant::now());
        client.write_all(request.as_bytes()).await.unwrap();
        converse(Impatient::new(ours), Peer::Unknown, App::only(router), CancellationToken::new())
            .await;
        started.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stalls_is_hung_up_on_but_not_one_that_waits_for_us() {
        assert_eq!(patience_with("").await, 30);
        assert_eq!(patience_with("GET /long HTTP/1.1\r\nhost: ").await, 30);
        assert_eq!(patience_with("GET /long HTTP/1.1\r\n\r\n").await, 60);
        assert_eq!(patience_with("GET /slow HTTP/1.1\r\n\r\n").await, 1030);
    }
}
