//! `toolmux serve`: starts the daemon, runs it until it is told to stop, and stops it.

mod banner;
mod desktop;
mod sockets;
mod systemd;
mod terminal;
mod tidy;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

pub use banner::client_setup;
pub use sockets::{Claim, bind_control};

use crate::cli::client::claim;
use crate::config::{Config, Flags, Paths};
use crate::daemon::{Daemon, Reload, follow_files};
use crate::logging;
use crate::store::StoreError;
use crate::supervisor::{Starting, descriptors};
use crate::wording::visible;
use sockets::Sockets;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    flags: FlagOptions,
    /// Take no servers from the working directory, as befits a service
    #[arg(long)]
    no_project: bool,
}

#[derive(clap::Args)]
pub struct FlagOptions {
    /// The address to listen on; may be repeated [default: 127.0.0.1:8665]
    #[arg(long, value_name = "ADDRESS")]
    listen: Vec<String>,
    /// The base URL of the one upstream to use, with TOOLMUX_UPSTREAM_KEY as its key if it needs one
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
}

impl From<FlagOptions> for Flags {
    fn from(FlagOptions { listen, upstream }: FlagOptions) -> Self {
        Self { listen, upstream }
    }
}

pub async fn run(options: Options, mut paths: Paths) -> Result<()> {
    logging::init();
    descriptors::raise_limit();
    paths.project.take_if(|_| options.no_project);
    let flags = options.flags.into();
    let config = Config::load(&paths, &flags)?;
    let mut stop_signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let hangups = signal(SignalKind::hangup())?;
    let store =
        claim::store(&paths).await?.ok_or_else(|| StoreError::InUse(paths.state.clone()))?;
    let Sockets { tcp, control, addresses, claim: _claim } = Sockets::bind(&config)?;
    let daemon = Daemon::start(config, flags, store, Starting::AsConfigured);

    let (stop, stop_control) = (CancellationToken::new(), CancellationToken::new());
    let mut public: JoinSet<()> = tcp
        .into_iter()
        .map(|listener| listener.serve(daemon.clone(), addresses.clone(), stop.clone()))
        .collect();
    let mut control = JoinSet::from_iter([control.serve(
        daemon.clone(),
        addresses.clone(),
        stop_control.clone(),
    )]);
    let mut chores = JoinSet::new();
    chores.spawn(terminal::attend(daemon.clone()));
    chores.spawn(systemd::feed_watchdog());
    chores.spawn(tidy::after_work(daemon.clone()));
    chores.spawn(warn_once_started(daemon.clone()));
    let stop_desktop = CancellationToken::new();
    let desktop = tokio::spawn(desktop::attend(daemon.clone(), stop_desktop.clone()));
    let mut reloads = JoinSet::new();
    reloads.spawn(reload_on(hangups, daemon.clone()));
    reloads.spawn(follow_files(daemon.clone()));
    eprint!("{}", banner::text(&daemon.snapshot(), &addresses));
    systemd::notify_ready();

    any_of(&mut stop_signals).await;
    tracing::info!("stopping");
    let deadline = daemon.snapshot().config.settings.limits.shutdown_secs.duration();
    systemd::notify_stopping(deadline);
    reloads.abort_all();
    let drain = async {
        // The control socket goes last, so that a request that waits for approval can still get it.
        for (listeners, stop) in [(&mut public, stop), (&mut control, stop_control)] {
            stop.cancel();
            while listeners.join_next().await.is_some() {}
        }
    };

    tokio::select! {
        drained = timeout(deadline, drain) => drained.unwrap_or_else(|_| tracing::warn!("cutting off the requests that are still running")),
        () = any_of(&mut stop_signals) => {}
    }
    public.shutdown().await;
    control.shutdown().await;
    stop_desktop.cancel();
    let _ = tokio::join!(daemon.stop(), timeout(Duration::from_secs(1), desktop));
    Ok(())
}

async fn any_of([first, second]: &mut [Signal; 2]) {
    tokio::select! {
        _ = first.recv() => {}
        _ = second.recv() => {}
    }
}

async fn reload_on(mut hangups: Signal, daemon: Arc<Daemon>) {
    while hangups.recv().await.is_some() {
        // A failure is logged, and shows in `toolmux list`.
        let _ = daemon.reload(Reload::Asked).await;
    }
}

async fn warn_once_started(daemon: Arc<Daemon>) {
    daemon
        .snapshot()
        .config
        .sources
        .faults()
        .for_each(|error| tracing::error!("{}", visible(error)));
    let deadline = Instant::now() + Duration::from_secs(5);
    for server in daemon.toolbox.supervisor.servers().values() {
        server.settled(deadline).await;
    }
    daemon.warnings().iter().for_each(|warning| tracing::warn!("{}", visible(warning)));
    tidy::free_pages();
}
