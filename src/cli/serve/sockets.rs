//! Takes the addresses, the control socket and the state folder, or says who has them.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use tokio::net::{TcpListener, UnixListener, UnixStream};

use crate::api::Listener;
use crate::config::{Config, Paths};

pub struct Sockets {
    pub tcp: Vec<Listener>,
    pub control: Listener,
    pub addresses: Vec<SocketAddr>,
    pub claim: Claim,
}

/// Keeps a second daemon out while it is held, and takes the socket's file away afterwards.
pub struct Claim {
    socket: PathBuf,
    _lock: File,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.socket);
    }
}

impl Sockets {
    pub async fn bind(config: &Config) -> Result<Self> {
        let claim = claim(&config.paths).await?;
        let (mut tcp, mut addresses) = (Vec::new(), Vec::new());
        for address in &config.settings.listen.0 {
            let listener = TcpListener::bind(address).await.map_err(|error| match error.kind() {
                ErrorKind::AddrInUse => anyhow!("{address} is in use by another program; choose another with --listen or `listen`"),
                _ => anyhow!(error).context(format!("could not listen on {address}")),
            })?;
            addresses.push(listener.local_addr()?);
            tcp.push(Listener::Tcp(listener));
        }
        let path = &claim.socket;
        let _ = fs::remove_file(path);
        let control = UnixListener::bind(path)
            .and_then(|listener| fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| listener))
            .with_context(|| format!("could not create the control socket {}; set XDG_RUNTIME_DIR to a short path of yours", path.display()))?;
        Ok(Self { tcp, control: Listener::Control(control), addresses, claim })
    }
}

async fn claim(paths: &Paths) -> Result<Claim> {
    paths.create_state_dir()?;
    let lock = File::open(&paths.state)?;
    // The socket can belong to a daemon with another state folder.
    if matches!(lock.try_lock(), Err(TryLockError::WouldBlock))
        || UnixStream::connect(&paths.socket).await.is_ok()
    {
        bail!(
            "toolmux is already running with {} or {}; stop it, or give this one its own XDG_STATE_HOME and XDG_RUNTIME_DIR",
            paths.state.display(),
            paths.socket.display()
        );
    }
    Ok(Claim { socket: paths.socket.clone(), _lock: lock })
}
