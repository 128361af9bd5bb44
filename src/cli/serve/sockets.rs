//! Takes the addresses and the control socket, or says who has them.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use listenfd::ListenFd;
use tokio::net::TcpSocket;

use crate::api::Listener;
use crate::config::{Config, Paths};

/// With the usual 128, part of a burst of clients would have to try again a second later.
const BACKLOG: u32 = 4096;

pub struct Sockets {
    pub tcp: Vec<Listener>,
    pub control: Listener,
    pub addresses: Vec<SocketAddr>,
    pub claim: Claim,
}

/// Takes our socket's file away when it is dropped.
pub struct Claim {
    socket: Option<PathBuf>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = self.socket.as_ref().map(fs::remove_file);
    }
}

impl Sockets {
    /// Sockets that systemd hands over stand in for those that we would open.
    pub fn bind(config: &Config) -> Result<Self> {
        let (mut tcp, control) = activated()?;
        let path = &config.paths.socket;
        // It can belong to a daemon with another state folder.
        if control.is_none() && UnixStream::connect(path).is_ok() {
            bail!(
                "toolmux is already running on {}; stop it, or give this one its own XDG_RUNTIME_DIR",
                path.display()
            );
        }
        if tcp.is_empty() {
            tcp = config.settings.listen.0.iter().map(bind_address).collect::<Result<_>>()?;
        }
        let (control, claim) = match control {
            Some(handed) => (control_listener(handed)?, Claim { socket: None }),
            None => bind_control(path)?,
        };
        leave_signpost(&config.paths);
        tcp.iter().try_for_each(|listener| listener.set_nonblocking(true))?;
        Ok(Self {
            addresses: tcp.iter().map(TcpListener::local_addr).collect::<Result<_, _>>()?,
            tcp: tcp
                .into_iter()
                .map(|listener| listener.try_into().map(Listener::Tcp))
                .collect::<Result<_, _>>()?,
            control,
            claim,
        })
    }
}

/// MCP clients and cron start us without `XDG_RUNTIME_DIR`, so that we look in the state folder.
/// The link stays when the daemon ends, since systemd may be holding the socket.
fn leave_signpost(paths: &Paths) {
    let link = paths.state.join(paths.socket.file_name().unwrap_or_default());
    if link != paths.socket {
        let _ = fs::remove_file(&link);
        let _ = symlink(&paths.socket, link);
    }
}

fn activated() -> Result<(Vec<TcpListener>, Option<UnixListener>)> {
    let (mut handed, mut tcp, mut control) = (ListenFd::from_env(), Vec::new(), None);
    for at in 0..handed.len() {
        match handed.take_tcp_listener(at) {
            Ok(listener) => tcp.extend(listener),
            Err(_) => {
                control = handed
                    .take_unix_listener(at)
                    .context("systemd handed over a socket that is not a stream")?
            }
        }
    }
    Ok((tcp, control))
}

fn bind_address(address: &SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(*address)?;
        socket.listen(BACKLOG)?.into_std()
    };
    listen().map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!(
            "{address} is in use by another program; choose another with --listen or `listen`"
        ),
        _ => anyhow!(error).context(format!("could not listen on {address}")),
    })
}

/// For whoever has found that nothing answers there.
pub fn bind_control(path: &Path) -> Result<(Listener, Claim)> {
    let _ = fs::remove_file(path);
    let claim = Claim { socket: Some(path.into()) };
    let bind = || {
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        control_listener(listener)
    };
    let listener = bind().with_context(|| {
        format!(
            "could not create the control socket {}; set XDG_RUNTIME_DIR to a short path of yours",
            path.display()
        )
    })?;
    Ok((listener, claim))
}

fn control_listener(listener: UnixListener) -> io::Result<Listener> {
    listener.set_nonblocking(true)?;
    listener.try_into().map(Listener::Control)
}
