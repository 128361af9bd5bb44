//! A session bus of the test's own, and a notification service to put on it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};

use futures_util::StreamExt;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use zbus::{Connection, Message, MessageStream, OwnedVariant, Variant, message::Type};

use crate::support::eventually;

const NAME: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
const BUS: &str = "org.freedesktop.DBus";

static RUNTIME: LazyLock<Arc<Runtime>> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = Arc::new(runtime.unwrap());
    let driver = runtime.clone();
    std::thread::spawn(move || driver.block_on(std::future::pending::<()>()));
    runtime
});

pub struct Bus {
    pub address: String,
    /// It holds the socket, as `XDG_RUNTIME_DIR` does.
    pub folder: TempDir,
    process: Child,
}

pub struct Service {
    connection: Connection,
    pub state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub shown: Vec<Shown>,
    pub closed: Vec<u32>,
    pub is_inhibited: bool,
}

#[derive(Clone, Debug)]
pub struct Shown {
    pub number: u32,
    pub sender: String,
    pub summary: String,
    pub body: String,
    pub keys: Vec<String>,
}

impl Bus {
    /// Its configuration names no services, so it can start none of the machine's.
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let (config, socket) = (folder.path().join("bus.conf"), folder.path().join("bus"));
        let policy = r#"<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>"#;
        let text = format!(
            r#"<busconfig><listen>unix:path={}</listen><policy context="default">{policy}</policy></busconfig>"#,
            socket.display()
        );
        std::fs::write(&config, text).unwrap();
        let mut command = Command::new("dbus-daemon");
        command.args(["--nofork", "--print-address", "--config-file"]).arg(config);
        let started = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut process = started.expect("the tests need dbus-daemon");
        let address = BufReader::new(process.stdout.take().unwrap()).lines().next();
        Self { address: address.unwrap().unwrap(), folder, process }
    }

    /// A program on the bus that is not the notification service.
    pub fn bystander(&self) -> Service {
        let connect = async { zbus::connection::Builder::address(&*self.address).build().await };
        Service { connection: RUNTIME.block_on(connect).unwrap(), state: Arc::default() }
    }

    pub fn service(&self, capabilities: &'static [&'static str]) -> Service {
        let service = self.bystander();
        let (connection, state) = (service.connection.clone(), service.state.clone());
        let mut messages = MessageStream::from(&connection);
        RUNTIME.spawn(async move {
            while let Some(Ok(message)) = messages.next().await {
                if message.message_type() == Type::MethodCall {
                    let _ = connection.send(&answer(&message, capabilities, &state)).await;
                }
            }
        });
        service.ask_bus("RequestName", &(NAME, 0_u32));
        service
    }
}

impl Drop for Bus {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn answer(call: &Message, capabilities: &[&str], state: &Mutex<State>) -> Message {
    type Hints = HashMap<String, OwnedVariant>;
    type Notify = (String, u32, String, String, String, Vec<String>, Hints, i32);
    let (header, mut state) = (call.header(), state.lock().unwrap());
    let reply = Message::method_return(&header);
    let reply = match header.member().unwrap().as_str() {
        "GetCapabilities" => reply.build(&capabilities),
        "Notify" => {
            let (_, _, _, summary, body, actions, ..): Notify = call.body().deserialize().unwrap();
            let number = u32::try_from(state.shown.len()).unwrap() + 1;
            let (sender, keys) = (header.sender().unwrap(), actions.into_iter().step_by(2));
            let (sender, keys) = (sender.to_string(), keys.collect());
            state.shown.push(Shown { number, sender, summary, body, keys });
            reply.build(&number)
        }
        "CloseNotification" => {
            state.closed.push(call.body().deserialize().unwrap());
            reply.build(&())
        }
        "Get" if state.is_inhibited => reply.build(&Variant::Bool(true)),
        _ => Message::error(&header, "org.freedesktop.DBus.Error.UnknownMethod").build(&"no"),
    };
    reply.unwrap()
}

impl Service {
    /// Waits for the notification with this number. They count from 1.
    pub fn shown(&self, number: usize) -> Shown {
        eventually("a notification shows", || {
            self.state.lock().unwrap().shown.get(number - 1).cloned()
        })
    }

    pub fn has_closed(&self, shown: &Shown) -> bool {
        self.state.lock().unwrap().closed.contains(&shown.number)
    }

    /// Returns once the bus has passed the signal on.
    pub fn press(&self, Shown { number, sender, .. }: &Shown, key: &str) {
        let body = (number, key);
        let signal =
            self.connection.emit_signal(Some(&**sender), PATH, NAME, "ActionInvoked", &body);
        RUNTIME.block_on(signal).unwrap();
        self.ask_bus("GetId", &());
    }

    /// Every connection that the bus has now.
    pub fn clients(&self) -> usize {
        let names: Vec<String> = self.ask_bus("ListNames", &()).body().deserialize().unwrap();
        names.iter().filter(|name| name.starts_with(':')).count()
    }

    fn ask_bus(&self, method: &str, body: &(impl serde::Serialize + zbus::DynamicType)) -> Message {
        let path = "/org/freedesktop/DBus";
        let call = self.connection.call_method(Some(BUS), path, Some(BUS), method, body);
        RUNTIME.block_on(call).unwrap()
    }
}
