//! Asks the person at the terminal.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::{fd::AsFd, unix::fs::OpenOptionsExt};

use rustix::fs::OFlags;
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};

use serde_json::{Map, Value};
use tokio::net::unix::pipe;

use super::output;
use crate::toolbox::{Answer, Approval, Caller, Elicitation, argument_lines};
use crate::wording::visible;

/// A handle of our own on the terminal, so that a question can be dropped when it is answered
/// elsewhere, without leaving a blocked read behind.
pub struct Terminal {
    input: pipe::Receiver,
    output: File,
}

impl Terminal {
    /// `None` unless a person is at standard input.
    pub fn open() -> Option<Self> {
        Self::behind(io::stdin())
    }

    /// Also finds the person who has piped something in.
    pub fn nearest() -> Option<Self> {
        Self::open().or_else(|| Self::behind(io::stderr()))
    }

    fn behind(stream: impl AsFd) -> Option<Self> {
        let path = rustix::termios::ttyname(stream, Vec::new()).ok()?.into_string().ok()?;
        let open = |flags: OFlags| {
            let flags = (flags | OFlags::NOCTTY).bits().cast_signed();
            OpenOptions::new().read(true).write(true).custom_flags(flags).open(&path)
        };
        let input = pipe::Receiver::from_file_unchecked(open(OFlags::NONBLOCK).ok()?).ok()?;
        Some(Self { input, output: open(OFlags::empty()).ok()? })
    }

    /// Reading from the background would stop the whole process.
    pub fn is_in_foreground(&self) -> bool {
        tcgetpgrp(&self.output).map_or(true, |group| group == rustix::process::getpgrp())
    }

    /// `None` when the terminal has closed or gone to the background.
    pub async fn ask(&self, approval: &Approval) -> Option<(Answer, Map<String, Value>)> {
        if let Some(question) = &approval.question {
            let choices = [("yes", Answer::Allow), ("no", Answer::Deny)];
            let answer = self
                .choose(
                    &format!("\n{}\n", describe(approval)),
                    "Go along with it? [y]es, [n]o: ",
                    &choices,
                )
                .await?;
            return Some((
                answer,
                if answer == Answer::Allow { self.fill_in(question).await? } else { Map::new() },
            ));
        }
        let choices = [("yes", Answer::Allow), ("always", Answer::Always), ("no", Answer::Deny)];
        self.choose(
            &format!("\n{}\n", describe(approval)),
            "Allow it? [y]es, [a]lways for this tool, [n]o: ",
            &choices,
        )
        .await
        .map(|answer| (answer, Map::new()))
    }

    async fn fill_in(&self, question: &Elicitation) -> Option<Map<String, Value>> {
        let (schema, mut form): (Value, _) = (
            question.schema.as_ref().and_then(|schema| schema.parse().ok()).unwrap_or_default(),
            Map::new(),
        );
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let is_needed = field.get("default").is_none()
                && schema["required"]
                    .as_array()
                    .is_some_and(|names| names.contains(&name.as_str().into()));
            let facts = ["description", "type", "enum", "oneOf", "default"]
                .iter()
                .filter_map(|key| Some(format!("{key}: {}", field.get(key)?)));
            let prompt = visible(&format!("{name} ({}): ", facts.collect::<Vec<_>>().join(", ")));
            loop {
                let typed = self.input(&prompt).await?;
                let value = match field["type"].as_str() {
                    _ if typed.is_empty() => None,
                    Some("boolean") => {
                        Some(["y", "yes", "true"].contains(&typed.to_lowercase().as_str()).into())
                    }
                    Some("number" | "integer") => typed.parse().ok().map(Value::Number),
                    Some("array") => Some(typed.split(',').map(str::trim).collect()),
                    _ => Some(typed.as_str().into()),
                };
                if value.is_some() || typed.is_empty() && !is_needed {
                    form.extend(value.map(|value| (name.clone(), value)));
                    break;
                }
            }
        }
        Some(form)
    }

    /// Enter alone gives `default`, and a closed terminal a no.
    pub async fn confirm(&self, context: &str, question: &str, default: bool) -> bool {
        let question = format!("{question} [{}] ", if default { "Y/n" } else { "y/N" });
        self.choose(context, &question, &[("", default), ("yes", true), ("no", false)]).await
            == Some(true)
    }

    pub async fn input(&self, question: &str) -> Option<String> {
        self.say(question);
        Some(self.read_line().await?.trim().to_owned())
    }

    async fn choose<T: Copy>(
        &self,
        context: &str,
        question: &str,
        choices: &[(&str, T)],
    ) -> Option<T> {
        self.is_in_foreground().then_some(())?;
        // What was typed before the question was shown is not an answer to it.
        tcflush(&self.output, QueueSelector::IFlush).ok()?;
        self.say(context);
        loop {
            let typed = self.input(question).await?.to_lowercase();
            let is_meant =
                |word: &str| word == typed || typed.len() == 1 && word.starts_with(&typed);
            if let Some((_, choice)) = choices.iter().find(|(word, _)| is_meant(word)) {
                return Some(*choice);
            }
        }
    }

    pub fn say_settled(&self) {
        // Half an answer must not become the start of whatever is read next.
        let _ = tcflush(&self.output, QueueSelector::IFlush);
        self.say("\nThat call is no longer waiting.\n");
    }

    fn say(&self, text: &str) {
        let _ = (&self.output).write_all(text.as_bytes());
    }

    async fn read_line(&self) -> Option<String> {
        let mut line = [0; 4096];
        loop {
            self.input.readable().await.ok().filter(|()| self.is_in_foreground())?;
            match self.input.try_read(&mut line) {
                Ok(length @ 1..) => {
                    return Some(String::from_utf8_lossy(&line[..length]).into_owned());
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => return None,
            }
        }
    }
}

/// The whole call, with nothing in it that could steer the terminal.
pub fn describe(approval: &Approval) -> String {
    if let Some(Elicitation { message, url, .. }) = &approval.question {
        let page = url
            .as_ref()
            .map(|url| format!("\n  It wants you to open {}", visible(url)))
            .unwrap_or_default();
        return format!(
            "The server `{}` asks ({}):\n  {}{page}",
            visible(&approval.server),
            approval.id,
            visible(message)
        );
    }
    let lines = argument_lines(&approval.arguments).map(|line| format!("\n  {line}"));
    let whose = if approval.caller == Caller::OWNER {
        String::new()
    } else {
        format!(" of the app `{}`", visible(&approval.caller))
    };
    let changed = approval.changed.as_deref().map_or_else(String::new, |diff| {
        format!("The tool has changed since you allowed it:\n  {}\n", output::lines(diff, "  "))
    });
    format!(
        "{changed}The model{whose} wants to call {} ({}){}",
        approval.tool,
        approval.id,
        lines.collect::<String>()
    )
}
