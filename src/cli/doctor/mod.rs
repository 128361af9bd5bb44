//! `toolmux check` and `toolmux doctor`: what is wrong, and the fix for each.

pub mod hints;
mod machine;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::Format;
use super::exit::Exit;
use super::output::{Tone, lines, print, print_json, texts, with_progress};
use super::target::Target;
use crate::config::{Config, Flags, Paths};
use crate::wording::count;

#[derive(Clone, PartialEq, Serialize)]
pub struct Finding {
    level: Level,
    what: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Note,
    Warning,
    Problem,
}

impl Finding {
    fn plain(level: Level, what: impl Into<String>) -> Self {
        Self { level, what: what.into(), fix: None }
    }

    fn warning(what: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..Self::plain(Level::Warning, what) }
    }

    fn problem(what: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Problem, ..Self::warning(what, fix) }
    }

    fn of_server(self, name: &str) -> Self {
        Self { what: format!("server `{name}`: {}", self.what), ..self }
    }

    /// On one line, and without what `error` has said already.
    pub fn line(&self, error: &str) -> String {
        let what = Some(self.what.as_str()).filter(|what| !error.contains(what));
        what.into_iter().chain(self.fix.as_deref()).collect::<Vec<_>>().join("; ")
    }
}

pub fn check(format: Format, paths: &Paths) -> Result<()> {
    match Config::load(paths, &Flags::default()) {
        Ok(config) => conclude(&of_files(&config), format, Exit::InvalidConfig),
        Err(error) => unreadable(error.into(), format),
    }
}

pub async fn run(format: Format, paths: Paths) -> Result<()> {
    let mut target = Target::find(paths).await?;
    let config = match target.config() {
        Ok(config) => config,
        Err(error) => return unreadable(error, format),
    };
    let running: Value = match &mut target.daemon {
        Some(daemon) => daemon.get("/admin/servers").await?,
        None => Value::Null,
    };
    let mut findings = of_files(&config);
    for name in config.servers.keys() {
        findings.extend(of_server(name, &config, &running));
    }
    let told = [("errors", Level::Problem), ("warnings", Level::Warning)].into_iter();
    let told = told
        .flat_map(|(key, level)| texts(&running[key]).map(move |text| Finding::plain(level, text)));
    let news: Vec<_> = told.filter(|finding| !findings.contains(finding)).collect();
    findings.extend(news);
    findings.extend(with_progress("asking the upstreams", machine::upstreams(&config)).await);
    findings.extend(machine::daemon(&config, target.daemon.is_some()));
    findings.extend(machine::containers(&config));
    findings.extend(machine::service(&config));
    conclude(&findings, format, Exit::Other)
}

/// Without a configuration there is nothing more to check.
fn unreadable(error: anyhow::Error, format: Format) -> Result<()> {
    let finding = Finding::plain(Level::Problem, format!("{error:#}"));
    conclude(&[finding], format, Exit::InvalidConfig)
}

fn of_files(config: &Config) -> Vec<Finding> {
    let mut findings: Vec<_> =
        config.sources.faults().map(|fault| Finding::plain(Level::Problem, fault)).collect();
    findings.extend(
        config.sources.warnings.iter().map(|warning| Finding::plain(Level::Warning, warning)),
    );
    for (name, entry) in &config.upstreams {
        let fault = entry.endpoint.as_ref().err();
        findings
            .extend(fault.map(|fault| {
                Finding::plain(Level::Problem, format!("upstream `{name}`: {fault}"))
            }));
    }
    for (name, entry) in config.servers.iter().filter(|(_, entry)| entry.enabled) {
        let level = if config.sources.untrusted.contains(&entry.source.path) {
            Level::Warning
        } else {
            Level::Problem
        };
        findings.extend(
            entry.launch.as_ref().err().map(|fault| Finding::plain(level, fault).of_server(name)),
        );
        findings.extend(
            entry.notes.iter().map(|note| Finding::plain(Level::Note, note).of_server(name)),
        );
    }
    if findings.iter().all(|finding| finding.level != Level::Problem) {
        findings.insert(
            0,
            Finding::plain(
                Level::Ok,
                format!(
                    "the configuration is valid, with {}",
                    count(config.servers.len(), "server")
                ),
            ),
        );
    }
    findings
}

fn of_server(name: &str, config: &Config, running: &Value) -> Vec<Finding> {
    let server =
        running["servers"].as_array().into_iter().flatten().find(|server| server["name"] == name);
    let error = server.and_then(|server| server["error"].as_str()).unwrap_or_default();
    let mut findings = hints::for_server(name, config, error);
    let is_explained = config.servers[name].launch.is_err()
        || findings.iter().any(|finding| finding.level == Level::Problem);
    if !error.is_empty() && !is_explained {
        findings.insert(
            0,
            Finding::problem(error, format!("`toolmux logs {name}` shows more of what it printed")),
        );
    }
    findings.into_iter().map(|finding| finding.of_server(name)).collect()
}

fn conclude(findings: &[Finding], format: Format, exit: Exit) -> Result<()> {
    let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count();
    if format.json {
        print_json(&json!({"ok": problems == 0, "findings": findings}));
    }
    for Finding { level, what, fix } in findings.iter().filter(|_| !format.json) {
        let label = match level {
            Level::Ok => Tone::Good.paint("ok     "),
            Level::Note => Tone::Faint.paint("note   "),
            Level::Warning => Tone::Doubtful.paint("warning"),
            Level::Problem => Tone::Bad.paint("problem"),
        };
        let fix = fix.as_ref().map(|fix| format!("\nfix: {fix}")).unwrap_or_default();
        print(format_args!("{label}  {}", lines(&format!("{what}{fix}"), &" ".repeat(9))));
    }
    if problems == 0 {
        Ok(())
    } else {
        Err(exit.because(format!("found {}", count(problems, "problem"))))
    }
}
