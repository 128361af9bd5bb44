//! `toolmux serve`: starts the daemon, runs it until it is told to stop, and stops it.

mod banner;
mod sockets;
mod systemd;
mod terminal;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::config::{Config, Flags, Paths};
use crate::daemon::Daemon;
use crate::logging;
use crate::wording::{visible, with_causes};
use sockets::Sockets;

#[derive(clap::Args)]
pub struct Options {
    /// The address to listen on; may be repeated [default: 127.0.0.1:8665]
    #[arg(long, value_name = "ADDRESS")]
    listen: Vec<String>,
    /// The base URL of the one upstream to use, with TOOLMUX_UPSTREAM_KEY as its key if it needs one
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
}

pub async fn run(Options { listen, upstream }: Options, paths: &Paths) -> Result<()> {
    logging::init();
    let flags = Flags { listen, upstream };
    let config = Config::load(paths, &flags)?;
    let mut stop_signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let hangups = signal(SignalKind::hangup())?;
    let Sockets { tcp, control, addresses, claim: _claim } = Sockets::bind(&config).await?;
    let daemon = Daemon::start(config, flags);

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
    chores.spawn(terminal::ask_for_approvals(daemon.clone()));
    chores.spawn(systemd::feed_watchdog());
    chores.spawn(warn_once_started(daemon.clone()));
    let reloads = chores.spawn(reload_on(hangups, daemon.clone()));
    eprint!("{}", banner::text(&daemon.snapshot(), &addresses));
    systemd::notify_ready();

    any_of(&mut stop_signals).await;
    tracing::info!("stopping");
    systemd::notify_stopping();
    reloads.abort();
    let drain = async {
        // The control socket goes last, so that a request that waits for approval can still get it.
        for (listeners, stop) in [(&mut public, stop), (&mut control, stop_control)] {
            stop.cancel();
            while listeners.join_next().await.is_some() {}
        }
    };
    let deadline = daemon.snapshot().config.settings.limits.shutdown_secs.duration();
    tokio::select! {
        drained = timeout(deadline, drain) => drained.unwrap_or_else(|_| tracing::warn!("cutting off the requests that are still running")),
        () = any_of(&mut stop_signals) => {}
    }
    public.shutdown().await;
    control.shutdown().await;
    daemon.toolbox.supervisor.shutdown().await;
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
        match daemon.reload(false).await {
            Ok(_) => tracing::info!("reloaded"),
            Err(error) => {
                tracing::error!("kept the old configuration: {}", visible(&with_causes(&error)))
            }
        }
    }
}

async fn warn_once_started(daemon: Arc<Daemon>) {
    for warning in daemon.warnings(Instant::now() + Duration::from_secs(300)).await {
        tracing::warn!("{}", visible(&warning));
    }
}
