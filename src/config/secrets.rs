//! The values of an entry that must not show in logs, errors or replies.

use std::{cmp::Reverse, fmt};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use url::Url;

/// Masking anything shorter would garble ordinary words.
const SHORTEST: usize = 4;
/// From this length on a value is masked whatever it is called.
const LONG: usize = 8;
const SECRET_WORDS: [&str; 7] = ["key", "token", "secret", "pass", "auth", "credential", "cookie"];
const SCHEMES: [&str; 6] = ["bearer", "basic", "token", "apikey", "api-key", "bot"];

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn mask(&self, text: &str) -> String {
        let present = self.0.iter().filter(|secret| text.contains(*secret));
        present.fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    pub fn contains(&self, value: &str) -> bool {
        self.0.iter().any(|secret| secret == value)
    }

    pub(super) fn add(&mut self, secret: &str) {
        // By lines, because stderr is masked a line at a time; escaped, as JSON would quote it.
        let forms =
            secret.lines().flat_map(|line| [line.to_owned(), line.escape_debug().to_string()]);
        for form in forms {
            if form.len() >= SHORTEST && !self.contains(&form) {
                self.0.push(form);
            }
        }
        // Longest first, so that a secret inside another does not uncover the rest of it.
        self.0.sort_by_key(|secret| Reverse(secret.len()));
    }

    /// Adds the value of a variable or header, unless it is plainly harmless.
    pub(super) fn add_named(&mut self, name: &str, value: &str) {
        let is_path = value.starts_with('/')
            && value.split(':').any(|p| std::fs::exists(p).is_ok_and(|it| it));
        if !is_path && (sounds_secret(name) || value.len() >= LONG) {
            self.add(value);
            // Whoever refuses it names it without its scheme.
            let is_scheme =
                |word: &str| SCHEMES.iter().any(|scheme| word.eq_ignore_ascii_case(scheme));
            self.add(
                value.split_once(' ').filter(|(word, _)| is_scheme(word)).unwrap_or_default().1,
            );
        }
        self.add_from_url(value);
        for (name, member) in serde_json::from_str::<Map<_, _>>(value).iter().flatten() {
            self.add_from_json(name, member);
        }
    }

    /// Some servers take all their headers or settings as one JSON value.
    fn add_from_json(&mut self, name: &str, value: &Value) {
        match value {
            Value::String(text) => self.add_named(name, text),
            Value::Number(number) => self.add_named(name, &number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_from_json(name, item)),
            Value::Object(members) => members.iter().for_each(|(inner, member)| {
                self.add_from_json(if sounds_secret(name) { name } else { inner }, member)
            }),
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// Unlike a variable, an argument holds mostly ordinary words, which tools' descriptions use too.
    fn add_from_settings(&mut self, text: &str) {
        for (name, value) in serde_json::from_str::<Map<_, _>>(text).iter().flatten() {
            match value {
                _ if sounds_secret(name) => self.add_from_json(name, value),
                Value::String(value) => self.add_from_url(value),
                Value::Object(_) => self.add_from_settings(&value.to_string()),
                _ => {}
            }
        }
    }

    /// A shell's command, or a connection string such as `Host=db;Password=VALUE`.
    pub(super) fn add_from_parts(&mut self, text: &str) {
        if text.contains([' ', ';']) {
            let parts = text.split([' ', ';']).map(|part| part.replace(['"', '\''], ""));
            self.add_from_arguments(&parts.collect::<Vec<_>>());
        }
    }

    /// Adds what `--token VALUE`, `--token=VALUE`, `Name: VALUE` and URLs carry in a command line.
    pub fn add_from_arguments(&mut self, arguments: &[String]) {
        let mut after_secret_flag = false;
        for argument in arguments {
            match argument.split_once(['=', ':']) {
                _ if after_secret_flag => self.add_named("key", argument),
                Some((name, value)) if sounds_secret(name) => self.add_named(name, value.trim()),
                Some((_, value)) => {
                    self.add_from_url(value);
                    self.add_from_settings(value);
                }
                None => {}
            }
            self.add_from_url(argument);
            self.add_from_settings(argument);
            self.add_from_parts(argument);
            after_secret_flag =
                argument.starts_with('-') && !argument.contains('=') && sounds_secret(argument);
        }
    }

    pub(super) fn add_from_url(&mut self, text: &str) {
        let Some(url) = Url::parse(text).ok().filter(Url::has_host) else { return };
        let is_long = |part: &&str| part.len() >= 2 * LONG;
        let query =
            url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let values = query.filter(|(name, value)| sounds_secret(name) || is_long(value));
        let tokens = url.path().split('/').chain([url.username()]).filter(is_long);
        for part in values.map(|(_, value)| value).chain(tokens).chain(url.password()) {
            self.add(part);
            self.add(&percent_decode_str(part).decode_utf8_lossy());
        }
    }
}

pub fn sounds_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Secrets(..)")
    }
}
