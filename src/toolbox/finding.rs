//! Searches the catalog, for its owner and for `toolmux_search_tools`.

use std::sync::Arc;

use super::deferred::{self, CALL_TOOL, SEARCH_TOOL};
use super::{Catalog, Entry, Selection, Shelf, Toolbox};
use crate::json::{Raw, Text};
use crate::script::{self, Detail};
use crate::wording::excerpt;

/// How many of a query's matches are described, and how many more are named.
const DESCRIBED: usize = 5;
const NAMED: usize = 10;
const MOST_NAMES: usize = 20;
/// Of a description, where the whole does not fit.
const SUMMARY_BYTES: usize = 300;

/// How a search's answer gives a tool's parameters.
#[derive(Clone, Copy, PartialEq)]
pub enum Notation {
    JsonSchema,
    /// For code mode.
    Signature,
}

impl Toolbox {
    /// The best matches among the chosen tools. The owner sees those that are denied too.
    pub async fn search<'a>(
        &self,
        catalog: &'a Catalog,
        selection: &Selection,
        query: &str,
        limit: usize,
    ) -> Vec<&'a Arc<Entry>> {
        let chosen = (0..).zip(catalog.entries()).filter(|(_, entry)| selection.takes(entry));
        let among: Vec<_> = chosen.map(|(at, _)| at).collect();
        self.rank(catalog, query, &among, limit).await
    }

    /// Answers a call of `toolmux_search_tools` in at most `bytes`, or says what is wrong with it.
    pub async fn answer_search(
        &self,
        catalog: &Catalog,
        selection: &Selection,
        arguments: &Raw,
        notation: Notation,
        bytes: usize,
    ) -> Result<String, String> {
        let (shelf, arguments) = (catalog.shelf(selection), arguments.object().unwrap_or_default());
        let query: String = arguments.read("query").unwrap_or_default();
        let names = arguments.get("names").map(read_names).unwrap_or_default();
        if query.trim().is_empty() && names.is_empty() {
            return Err(format!("{SEARCH_TOOL} takes a `query` of keywords or a list of `names`."));
        }
        let mut answer = Answer::default();
        names.iter().take(MOST_NAMES).for_each(|name| answer.look_up(&shelf, name, bytes));
        if names.len() > MOST_NAMES {
            answer.notes.push(format!("Only the first {MOST_NAMES} names were looked up."));
        }
        if !query.trim().is_empty() {
            let found = self.rank(catalog, &query, &shelf.positions, DESCRIBED + NAMED).await;
            if found.is_empty() {
                answer.notes.push("No tool matches. Try other words, or a listed name.".into());
            }
            let (best, others) = found.split_at(found.len().min(DESCRIBED));
            best.iter().for_each(|entry| answer.describe(entry));
            answer.named = others.iter().map(|entry| entry.definition.name.as_str()).collect();
        }
        Ok(answer.write(notation, bytes))
    }

    async fn rank<'a>(
        &self,
        catalog: &'a Catalog,
        query: &str,
        among: &[usize],
        limit: usize,
    ) -> Vec<&'a Arc<Entry>> {
        let ranked = catalog.corpus().rank(&self.meaning, query, among, limit).await;
        ranked.into_iter().map(|at| catalog.at(at)).collect()
    }
}

/// Small models write a list as one string, with or without its brackets.
fn read_names(names: &Raw) -> Vec<String> {
    let in_one = |text: String| {
        serde_json::from_str(&text).unwrap_or_else(|_| text.split(',').map(Into::into).collect())
    };
    let names: Vec<String> =
        names.parse().or_else(|_| names.parse().map(in_one)).unwrap_or_default();
    names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}

#[derive(Default)]
struct Answer<'a> {
    described: Vec<&'a Entry>,
    named: Vec<&'a str>,
    notes: Vec<String>,
}

impl<'a> Answer<'a> {
    fn look_up(&mut self, shelf: &'a Shelf, name: &str, bytes: usize) {
        let server = shelf.by_server().find(|tools| tools[0].server.name == name);
        self.notes.extend(server.map(|tools| deferred::index(tools, bytes / 2).trim_end().into()));
        match shelf.resolve(name) {
            Ok(entry) => self.describe(entry),
            Err(why) => self.notes.extend(server.is_none().then(|| why.to_string())),
        }
    }

    fn describe(&mut self, entry: &'a Entry) {
        if !self.described.iter().any(|other| std::ptr::eq(*other, entry)) {
            self.described.push(entry);
        }
    }

    /// The best tools whole and the next in brief, as far as `bytes` goes; the rest by name.
    fn write(self, notation: Notation, bytes: usize) -> String {
        let Self { described, named, notes: mut paragraphs } = self;
        let usage = match notation {
            Notation::JsonSchema => format!("Run a tool with {CALL_TOOL}."),
            Notation::Signature => format!("Run these in a script, or one with {CALL_TOOL}."),
        };
        let used = usage.len() + paragraphs.iter().map(|text| text.len() + 2).sum::<usize>();
        let (mut room, mut left_out) = (bytes.saturating_sub(used + bytes / 8), Vec::new());
        for (place, entry) in described.iter().enumerate() {
            // One long description must not crowd out all the others.
            let share = if place + 1 < described.len() { room / 2 } else { room };
            let forms = [(entry.in_full(notation), share), (entry.in_brief(), room)];
            let fitting = forms.into_iter().find(|(text, most)| text.len() + 2 <= *most);
            match fitting.map(|(text, _)| text).or_else(|| (place == 0).then(|| entry.manual(room)))
            {
                Some(text) => {
                    room = room.saturating_sub(text.len() + 2);
                    paragraphs.push(text);
                }
                None => left_out.push(entry.definition.name.as_str()),
            }
        }
        paragraphs.extend((!described.is_empty()).then_some(usage));
        let mut text = excerpt(&paragraphs.join("\n\n"), bytes).to_owned();
        let separators = [" Ask by name for: "].into_iter().chain(std::iter::repeat(", "));
        for (separator, name) in separators.zip(left_out.into_iter().chain(named)) {
            if text.len() + separator.len() + name.len() > bytes {
                break;
            }
            text.extend([separator, name]);
        }
        text
    }
}

impl Entry {
    /// How to call it, as fully as `bytes` allows.
    pub fn manual(&self, bytes: usize) -> String {
        let full = Some(self.in_full(Notation::JsonSchema)).filter(|full| full.len() <= bytes);
        full.unwrap_or_else(|| excerpt(&self.in_brief(), bytes).into())
    }

    fn in_full(&self, notation: Notation) -> String {
        let parameters = match notation {
            Notation::JsonSchema => {
                format!("Parameters: {}", self.definition.parameters.on_one_line().as_str())
            }
            Notation::Signature => script::signature(&self.server.name, &self.tool, Detail::Full),
        };
        let description = self.tool.description.as_ref().map(Text::decode).unwrap_or_default();
        format!("{}: {}\n{parameters}", self.definition.name, unindented(&description))
    }

    /// The parameters come first, because the end may be cut.
    fn in_brief(&self) -> String {
        let description = self.tool.description.as_ref().map(|text| text.start(SUMMARY_BYTES));
        let description = description.unwrap_or_default();
        format!(
            "{}({})\n{}",
            self.definition.name,
            script::type_of(&self.tool.input_schema, Detail::Types),
            excerpt(&unindented(&description), SUMMARY_BYTES)
        )
    }
}

/// Descriptions often carry the layout of their source code, which a model would pay for.
fn unindented(text: &str) -> String {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}
