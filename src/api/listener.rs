//! Accepts connections, on TCP and on the control socket, and lets them finish at shutdown.

use std::{io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{Router, extract::Request};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tower::Service;

use crate::daemon::Daemon;
use crate::sync::unblock;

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
        let router = super::router(&daemon, &addresses);
        let mut connections = JoinSet::new();
        while let Some(accepted) =
            stop.run_until_cancelled(self.accept(&daemon, &router, &stop, &mut connections)).await
        {
            if let Err(error) = accepted {
                // Usually out of descriptors, which only time cures.
                tracing::warn!("could not accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            while connections.try_join_next().is_some() {}
        }
        drop(self);
        daemon.hub.close();
        while connections.join_next().await.is_some() {}
    }

    async fn accept(
        &self,
        daemon: &Arc<Daemon>,
        router: &Router,
        stop: &CancellationToken,
        connections: &mut JoinSet<()>,
    ) -> io::Result<()> {
        let (router, stop) = (router.clone(), stop.child_token());
        match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                let _ = stream.set_nodelay(true);
                connections.spawn(converse(stream, Peer::Unknown, router, stop));
            }
            Self::Control(listener) => {
                let ((stream, _), daemon) = (listener.accept().await?, daemon.clone());
                connections.spawn(async move {
                    let peer = identify(&stream, daemon).await;
                    converse(stream, peer, router, stop).await;
                });
            }
        }
        Ok(())
    }
}

/// A connection to a daemon in this same process, for a command that works from the files.
pub fn connect_in_process(daemon: &Arc<Daemon>) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    tokio::spawn(converse(ours, Peer::Owner, super::router(daemon, &[]), CancellationToken::new()));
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
    router: Router,
    stop: CancellationToken,
) {
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        router.clone().call(request)
    });
    let mut connection =
        pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    // An error here is a client that hung up or did not speak HTTP, and is its own business.
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
