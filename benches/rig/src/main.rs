//! A load rig for gateways that run an MCP tool loop behind `/v1/chat/completions`.
//!
//! Every subcommand is single-threaded, so that the rig leaves the other cores to the gateway.

mod anthropic;
mod floor;
mod load;
mod model;
mod procs;
mod prose;
mod responses;
mod tools;

use std::{fmt::Display, process::ExitCode, str::FromStr, time::Duration};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USAGE: &str = "usage:
  rig model --port P
  rig tools [--count N] [--linger SECONDS]
  rig floor --port P --model-port P [--tools N]
  rig load --url U --body-file F --expect TEXT [--concurrency 1] [--seconds 5]
           [--warmup 1] [--timeout 30] [--max-requests 5000000] [--header 'K: V']...
           [--pid PID] [--tools N]";

/// The `--name value` pairs that follow the subcommand.
struct Flags(Vec<(String, String)>);

impl Flags {
    fn parse(mut args: impl Iterator<Item = String>, known: &[&str]) -> Result<Self> {
        let mut pairs = Vec::new();
        while let Some(name) = args.next() {
            if !known.contains(&name.as_str()) {
                return Err(format!("unknown flag {name}\n{USAGE}").into());
            }
            let value = args.next().ok_or(format!("{name} needs a value"))?;
            pairs.push((name, value));
        }
        Ok(Self(pairs))
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self.0.iter().filter(move |(n, _)| n == name);
        named.map(|(_, value)| value.as_str())
    }

    fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.all(name).last().map(str::parse).transpose();
        Ok(parsed.map_err(|e| format!("{name}: {e}"))?)
    }

    fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        Ok(self.optional(name)?.ok_or(format!("{name} is required"))?)
    }
}

fn run() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match args.next().as_deref() {
        Some("model") => {
            let port = Flags::parse(args, &["--port"])?.required("--port")?;
            runtime()?.block_on(model::serve(port))
        }
        Some("tools") => {
            let flags = Flags::parse(args, &["--count", "--linger"])?;
            let linger = flags.optional("--linger")?.unwrap_or(0);
            let outcome = tools::serve(flags.optional("--count")?.unwrap_or(1));
            // Plays a server that outlives its stdin, to see whether a gateway leaves orphans.
            std::thread::sleep(Duration::from_secs(linger));
            outcome
        }
        Some("floor") => runtime()?.block_on(floor::serve(Flags::parse(args, floor::FLAGS)?)),
        Some("load") => runtime()?.block_on(load::run(Flags::parse(args, load::FLAGS)?)),
        _ => Err(USAGE.into()),
    }
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rig: {error}");
            ExitCode::FAILURE
        }
    }
}
