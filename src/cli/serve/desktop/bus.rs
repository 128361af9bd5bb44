//! Speaks to `org.freedesktop.Notifications` on the session bus.
//!
//! Invariant: a notification is known by its number and the unique name of the service that gave
//! it out. The bus vouches for that name, so no other program's signal can be about one of ours.

use std::{collections::HashMap, os::unix::net::UnixStream, path::Path, time::Duration};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use serde::Serialize;
use tokio::time::timeout;
use zbus::connection::Builder;
use zbus::message::Type;
use zbus::{Connection, DynamicType, MatchRule, Message, MessageStream, Variant};

use super::card::Card;
use crate::config::Config;
use crate::sync::unblock;

/// Both the service's well-known name and its interface.
const NOTIFICATIONS: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
const BUS: &str = "org.freedesktop.DBus";
/// Long enough for the bus to start the service.
const PATIENCE: Duration = Duration::from_secs(5);
/// "Do not disturb" is not in the specification. These are Plasma's and dunst's properties for it.
const HOLDING_BACK: [(&str, &str); 2] =
    [(NOTIFICATIONS, "Inhibited"), ("org.dunstproject.cmd0", "paused")];

pub struct Bus {
    connection: Connection,
    signals: MessageStream,
}

/// The program that shows notifications at present.
pub struct Service {
    unique_name: String,
    pub capabilities: Vec<String>,
}

#[derive(PartialEq)]
pub struct Notification {
    service: String,
    number: u32,
}

pub struct News {
    pub about: Notification,
    /// The key of a button. Without one, the notification has closed.
    pub pressed: Option<String>,
}

impl Bus {
    /// Only to a bus that the environment names: a guess could be some other session's.
    pub async fn connect(config: &Config) -> Result<Self> {
        let variable = |name| config.variables.get(name).filter(|value| !value.is_empty());
        let connect = async {
            let builder = match variable("DBUS_SESSION_BUS_ADDRESS") {
                Some(address) => Builder::address(address),
                None => {
                    let folder = variable("XDG_RUNTIME_DIR").context("there is no session bus")?;
                    let socket = Path::new(folder).join("bus");
                    Builder::unix_stream(unblock(|| UnixStream::connect(socket)).await?)
                }
            };
            let connection = builder.method_timeout(PATIENCE).build().await?;
            let rule = MatchRule::builder().msg_type(Type::Signal).interface(NOTIFICATIONS);
            let signals = MessageStream::for_match_rule(rule.build()?, &connection, None).await?;
            Ok(Self { connection, signals })
        };
        timeout(PATIENCE, connect).await?
    }

    pub async fn service(&self) -> Result<Service> {
        let reply = self.call(NOTIFICATIONS, NOTIFICATIONS, "GetCapabilities", &()).await?;
        let unique_name = sender(&reply).context("the reply has no sender")?;
        Ok(Service { unique_name, capabilities: reply.body().deserialize()? })
    }

    pub async fn process_of(&self, service: &Service) -> Option<i32> {
        let (path, method) = ("/org/freedesktop/DBus", "GetConnectionUnixProcessID");
        let reply =
            self.connection.call_method(Some(BUS), path, Some(BUS), method, &service.unique_name);
        Some(reply.await.ok()?.body().deserialize::<u32>().ok()?.cast_signed())
    }

    /// With a `lifetime`, it goes away even if we are killed.
    pub async fn notify(
        &self,
        Service { unique_name, .. }: &Service,
        card: &Card,
        lifetime: Duration,
    ) -> Result<Notification> {
        let buttons: Vec<_> =
            card.buttons.iter().flat_map(|button| [button.key, button.label]).collect();
        let (replaces, hints) = (0_u32, HashMap::<&str, Variant>::new());
        let expiry = i32::try_from(lifetime.as_millis()).unwrap_or(i32::MAX);
        let Card { summary, body, .. } = card;
        let arguments =
            ("toolmux", replaces, "dialog-question", summary, body, buttons, hints, expiry);
        let reply = self.call(unique_name, NOTIFICATIONS, "Notify", &arguments).await?;
        Ok(Notification { service: unique_name.clone(), number: reply.body().deserialize()? })
    }

    /// Whether it takes notifications without showing them.
    pub async fn is_holding_back(&self, service: &Service) -> bool {
        for property in HOLDING_BACK {
            let reply = self.call(
                &service.unique_name,
                "org.freedesktop.DBus.Properties",
                "Get",
                &property,
            );
            if let Ok(reply) = reply.await
                && matches!(reply.body().deserialize(), Ok(Variant::Bool(true)))
            {
                return true;
            }
        }
        false
    }

    /// It may have gone already, which is as good.
    pub async fn close(&self, Notification { service, number }: &Notification) {
        let _ = self.call(service, NOTIFICATIONS, "CloseNotification", number).await;
    }

    /// `None` once the bus has gone.
    pub async fn next(&mut self) -> Option<News> {
        loop {
            if let Some(news) = read(&self.signals.next().await?.ok()?) {
                return Some(news);
            }
        }
    }

    async fn call(
        &self,
        to: &str,
        interface: &str,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> zbus::Result<Message> {
        self.connection.call_method(Some(to), PATH, Some(interface), method, arguments).await
    }
}

fn read(signal: &Message) -> Option<News> {
    let body = signal.body();
    let (number, pressed) = match signal.header().member()?.as_str() {
        "ActionInvoked" => body.deserialize().map(|(number, key)| (number, Some(key))).ok()?,
        "NotificationClosed" => (body.deserialize::<(u32, u32)>().ok()?.0, None),
        _ => return None,
    };
    Some(News { about: Notification { service: sender(signal)?, number }, pressed })
}

fn sender(message: &Message) -> Option<String> {
    message.header().sender().map(ToString::to_string)
}
