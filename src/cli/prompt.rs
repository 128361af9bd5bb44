//! Asks the person at the terminal.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::{fd::AsFd, unix::fs::OpenOptionsExt};

use rustix::fs::OFlags;
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use tokio::net::unix::pipe;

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

    /// `None` when the terminal has closed or gone to the background.
    pub async fn choose<T: Copy>(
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

/// An argument as it was given, or for `-` all of standard input.
pub fn given_or_piped(argument: String) -> io::Result<String> {
    if argument == "-" { io::read_to_string(io::stdin()) } else { Ok(argument) }
}
