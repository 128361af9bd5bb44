//! A running `toolmux serve`.

use std::io::Write;
use std::net::TcpStream;
use std::process::{Child, Command, ExitStatus};
use std::{fs::File, ops::Deref};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};

use super::{Home, KEY, PATIENCE, Reply, Step, Value, calls, eventually, json, say, server, until};

pub struct Daemon {
    pub url: String,
    process: Process,
    home: Home,
    client: Client,
}

struct Process(Child);

impl Daemon {
    pub fn with(config: &str) -> Self {
        Home::new(config).serve()
    }

    /// The test server as `s`, with every call allowed. `config` comes before it.
    pub fn trusting(config: &str) -> Self {
        Self::with(&format!("features.auto_approve_tools = true\n{config}{}", server("s", &[])))
    }

    pub fn spawn(home: Home, mut command: Command) -> Self {
        let mut process =
            Process(command.stderr(File::create(home.path("log")).unwrap()).spawn().unwrap());
        let url = eventually("the daemon listens", || {
            let log = home.read("log");
            assert!(process.0.try_wait().unwrap().is_none(), "the daemon exited:\n{log}");
            Some(log.split_once("listening on ")?.1.split_once(['\n', ' '])?.0.to_owned())
        });
        Self {
            url,
            process,
            home,
            client: Client::builder().no_proxy().timeout(PATIENCE).build().unwrap(),
        }
    }

    pub fn pid(&self) -> Value {
        self.process.0.id().into()
    }

    pub fn log(&self) -> String {
        self.read("log")
    }

    pub fn exit(&mut self) -> ExitStatus {
        eventually("the daemon exits", || self.process.0.try_wait().unwrap())
    }

    /// Kills this daemon, and starts another in the same home.
    pub fn restart(self) -> Self {
        self.restart_after(|_| {})
    }

    pub fn restart_after(self, meanwhile: impl FnOnce(&Home)) -> Self {
        drop(self.process);
        meanwhile(&self.home);
        self.home.serve()
    }

    /// Stops this daemon in good order, and starts another in the same home.
    pub fn stop_and(mut self, meanwhile: impl FnOnce(&Home)) -> Self {
        super::signal(&self.pid(), rustix::process::Signal::TERM);
        assert!(self.exit().success());
        self.restart_after(meanwhile)
    }

    pub fn add_key(&self, args: &[&str]) -> String {
        self.run(&[&["key", "add"], args].concat()).ok().stdout.trim_end().to_owned()
    }

    /// The audit log, oldest first. Reading it waits for all history to be written.
    pub fn audit(&self, pointer: &str) -> Vec<Value> {
        super::pluck(&self.get("/admin/calls").ok().json["calls"], pointer)
            .into_iter()
            .rev()
            .collect()
    }

    pub fn keyless(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::to(self.keyless(Method::GET, path).bearer_auth(KEY))
    }

    pub fn posting(&self, path: &str, body: impl ToString) -> RequestBuilder {
        self.keyless(Method::POST, path).bearer_auth(KEY).body(body.to_string())
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Reply {
        Reply::to(self.posting(path, body))
    }

    /// A chat of one message, with `extra` as further members.
    pub fn chatting(&self, extra: Value) -> RequestBuilder {
        self.posting("/v1/chat/completions", chat_body(extra))
    }

    pub fn chat(&self, extra: Value) -> Reply {
        Reply::to(self.chatting(extra))
    }

    /// Sends a chat on a connection that the test can hang up by dropping it.
    pub fn open_chat(&self, extra: Value) -> TcpStream {
        self.open_chat_with("", extra)
    }

    pub fn open_chat_with(&self, headers: &str, extra: Value) -> TcpStream {
        let (mut stream, body) = (
            TcpStream::connect(&self.url["http://".len()..]).unwrap(),
            chat_body(extra).to_string(),
        );
        let head = format!(
            "POST /v1/chat/completions HTTP/1.1\r\nhost: t\r\nauthorization: Bearer {KEY}\r\n"
        );
        write!(stream, "{head}{headers}content-length: {}\r\n\r\n{body}", body.len()).unwrap();
        stream
    }

    /// Has the model make these calls in one round, and gives the results that it then reads.
    pub fn model_calls(&self, made: &[(&str, Value)]) -> Vec<String> {
        self.round(calls(made))
    }

    pub fn round(&self, step: Step) -> Vec<String> {
        self.model.script([step, say("done")]);
        assert_eq!(self.chat(json!({})).ok().text(), "done");
        self.model.tool_results()
    }

    /// The owner's own call of a tool of the server `s`.
    pub fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.post(&format!("/admin/tools/mcp__s__{tool}/call"), arguments)
    }

    /// The `env`, `args` and `cwd` that the server `s` runs with.
    pub fn environment(&self) -> Value {
        serde_json::from_str(self.call("act", json!({"environment": true})).ok().text()).unwrap()
    }

    pub fn server(&self, name: &str) -> Value {
        self.get(&format!("/admin/servers/{name}")).ok().json
    }

    pub fn server_in(&self, name: &str, state: &str) -> Value {
        eventually(&format!("`{name}` is {state}"), || {
            Some(self.server(name)).filter(|server| server["state"] == state)
        })
    }

    pub fn tool_names(&self) -> Vec<Value> {
        super::pluck(&self.get("/admin/tools").ok().json["tools"], "/name")
    }

    pub fn waiting_approval(&self) -> Value {
        eventually("a call waits", || {
            self.get("/admin/approvals").json["approvals"].get(0).cloned()
        })
    }

    pub fn answer(&self, approval: &Value, decision: &str) -> Reply {
        self.post(
            &format!("/admin/approvals/{}", approval["id"].as_str().unwrap()),
            json!({"decision": decision}),
        )
    }

    pub fn await_calls(&self, count: usize) {
        until("the server has the call", || self.received("tools/call").len() >= count);
    }
}

fn chat_body(extra: Value) -> Value {
    let mut body = json!({"model": "m", "messages": [{"role": "user", "content": "go"}]});
    body.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    body
}

impl Deref for Daemon {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
