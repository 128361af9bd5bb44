//! Puts waiting calls to the person at the desktop, as notifications with buttons.
//!
//! Invariant: there is a connection to the session bus only while a call waits, and a call counts
//! as watched only once its own notification is up.

mod bus;
mod card;

use std::{future::pending, sync::Arc};

use indexmap::IndexMap;
use serde_json::Map;
use tokio_util::sync::CancellationToken;

use crate::daemon::Daemon;
use crate::toolbox::Approval;
use bus::{Bus, News, Notification};
use card::Card;

/// The rest take their turn, or a runaway model would fill the screen.
const MOST_AT_ONCE: usize = 5;

struct Desktop {
    daemon: Arc<Daemon>,
    bus: Option<Bus>,
    /// By approval. Each gets one try; `None` if that failed, or the notification has gone.
    tried: IndexMap<String, Option<(Notification, Card)>>,
}

/// Takes its notifications down before it returns.
pub async fn attend(daemon: Arc<Daemon>, stop: CancellationToken) {
    let mut changes = daemon.toolbox.approvals.follow();
    let mut desktop = Desktop { daemon, bus: None, tried: IndexMap::new() };
    loop {
        desktop.take_down_settled().await;
        if stop.is_cancelled() {
            return;
        }
        desktop.show_new().await;
        let news = async {
            match &mut desktop.bus {
                Some(bus) => bus.next().await,
                None => pending().await,
            }
        };
        tokio::select! {
            news = news => desktop.hear(news).await,
            _ = changes.changed() => {}
            () = stop.cancelled() => {}
        }
    }
}

impl Desktop {
    async fn take_down_settled(&mut self) {
        let approvals = &self.daemon.toolbox.approvals;
        let settled: Vec<_> =
            self.tried.extract_if(.., |id, _| !approvals.is_waiting(id)).collect();
        for (notification, _) in settled.into_iter().filter_map(|(_, shown)| shown) {
            if let Some(bus) = &self.bus {
                bus.close(&notification).await;
            }
        }
    }

    async fn show_new(&mut self) {
        let daemon = self.daemon.clone();
        let (approvals, snapshot) = (&daemon.toolbox.approvals, daemon.snapshot());
        let is_on = snapshot.config.settings.features.desktop_notifications;
        for approval in if is_on { approvals.waiting() } else { Vec::new() } {
            if self.tried.values().flatten().count() >= MOST_AT_ONCE {
                break;
            }
            if self.tried.contains_key(&approval.id) || !approvals.is_waiting(&approval.id) {
                continue;
            }
            let shown = self.show(&approval).await;
            let shown = shown.inspect_err(|error| tracing::debug!("no notification: {error:#}"));
            self.tried.insert(approval.id, shown.ok());
        }
        if self.tried.values().all(Option::is_none) {
            self.bus = None;
        }
    }

    async fn show(&mut self, approval: &Approval) -> anyhow::Result<(Notification, Card)> {
        let config = self.daemon.snapshot().config.clone();
        let bus = match &mut self.bus {
            Some(bus) => bus,
            none => none.insert(Bus::connect(&config).await?),
        };
        let service = bus.service().await?;
        // A server that had taken the service's place could press the buttons itself.
        if let Some(pid) = bus.process_of(&service).await {
            let toolbox = self.daemon.toolbox.clone();
            let is_ours = crate::sync::unblock(move || toolbox.supervisor.started(pid)).await;
            anyhow::ensure!(!is_ours, "the notification service was started by an MCP server");
        }
        let card = Card::new(approval, &service.capabilities);
        let lifetime = config.settings.permissions.timeout_secs.duration();
        let notification = bus.notify(&service, &card, lifetime).await?;
        if !bus.is_holding_back(&service).await {
            self.daemon.toolbox.approvals.note_shown(&approval.id);
        }
        Ok((notification, card))
    }

    async fn hear(&mut self, news: Option<News>) {
        let Some(News { about, pressed }) = news else {
            self.bus = None;
            return self.tried.values_mut().for_each(|shown| *shown = None);
        };
        let ours = self.tried.iter_mut().find(|(_, shown)| {
            shown.as_ref().is_some_and(|(notification, _)| *notification == about)
        });
        let Some((id, shown)) = ours else { return };
        let Some(key) = pressed else { return *shown = None };
        if let Some(answer) = shown.as_ref().and_then(|(_, card)| card.answer_for(&key))
            && let Err(error) = self.daemon.toolbox.answer(id, answer, Map::new()).await
        {
            tracing::error!("allowed this call only: {error}");
        }
    }
}
