//! One run of a server, be it a child process or a session with a remote one.

use std::sync::Arc;

use super::process::Process;
use super::remote::Connection;
use super::{Server, Update};
use crate::config::Launch;
use crate::mcp::{Peer, http::Ended};

pub enum Instance {
    Local(Box<Process>),
    Remote(Connection),
}

impl Instance {
    pub fn start(server: &Server, launch: &Arc<Launch>) -> Result<Self, String> {
        let (name, updates) = (server.name.clone(), server.shared.updates.clone());
        let peer = Arc::new(Peer::new(move |uri| {
            drop(updates.send(Update { server: name.clone(), uri }))
        }));
        match &launch.remote {
            Some(remote) => Connection::open(&server.name, remote, launch, peer, &server.shared)
                .map(Self::Remote),
            None => Process::spawn(&server.name, launch, peer, &server.log, &server.shared)
                .map(|process| Self::Local(process.into()))
                .map_err(|error| error.to_string()),
        }
    }

    pub fn peer(&self) -> Arc<Peer> {
        match self {
            Self::Local(process) => process.peer.clone(),
            Self::Remote(connection) => connection.peer.clone(),
        }
    }

    pub fn pid(&self) -> Option<i32> {
        if let Self::Local(process) = self { Some(process.pid.as_raw_pid()) } else { None }
    }

    /// Tells, whenever it is asked, which transport the run has settled on.
    pub fn transport(&self) -> impl Fn() -> &'static str + use<> {
        let link =
            if let Self::Remote(connection) = self { Some(connection.link.clone()) } else { None };
        move || link.as_ref().map_or("stdio", |link| if link.is_old_sse() { "sse" } else { "http" })
    }

    pub async fn ended(&mut self) -> Ended {
        match self {
            Self::Local(process) => Ended { how: process.ended().await, needs_person: false },
            Self::Remote(connection) => connection.link.ended().await,
        }
    }

    /// Ends a run that has failed, in the background, and gives the full story of how.
    pub async fn abandon(self, how: &str) -> String {
        match self {
            Self::Local(process) => process.abandon(how).await,
            Self::Remote(connection) => connection.abandon(how),
        }
    }

    /// Lets the calls in flight finish, then ends the run.
    pub async fn retire(self) {
        match self {
            Self::Local(process) => process.retire().await,
            Self::Remote(connection) => connection.retire().await,
        }
    }
}
