//! How each run went: a summary that can be listed and counted, and its steps as opaque text.

use std::{borrow::Cow, ops::AddAssign};

use rusqlite::types::{FromSql, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Micros, Stamp};

/// A run that is resumed again and again gains no more steps past this.
const MOST_STEP_BYTES: u32 = 1 << 20;
const SUMMARY: &str = "id, api, caller, model, outcome, elapsed_us, rounds, calls, input_tokens, output_tokens, cached_tokens, error";

#[derive(Clone)]
pub struct Summary {
    pub id: Stamp,
    pub api: Cow<'static, str>,
    pub caller: String,
    pub model: String,
    pub outcome: Verdict,
    pub elapsed: Micros,
    pub rounds: u32,
    pub calls: u32,
    pub tokens: Tokens,
    pub error: Option<String>,
}

pub struct TimelineRow {
    pub summary: Summary,
    pub has_text: bool,
    pub steps: String,
}

/// How a run or one of its steps has ended. Only a call can be `denied` or `invalid`.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Running,
    Ok,
    Error,
    /// The client hung up.
    Cancelled,
    Denied,
    Invalid,
}

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub struct Tokens {
    pub input: i64,
    pub output: i64,
    /// The part of `input` that the provider had in its cache.
    pub cached: i64,
}

#[derive(Clone)]
pub struct RunFilter {
    pub before: Stamp,
    pub caller: Option<String>,
    pub model: Option<String>,
    pub outcome: Option<Verdict>,
    pub limit: u32,
}

pub fn write(connection: &Connection, rows: &[TimelineRow]) -> Result<()> {
    let mut upsert = connection.prepare_cached(
        "INSERT INTO timelines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET
            outcome = excluded.outcome, error = excluded.error, has_text = has_text OR excluded.has_text,
            elapsed_us = elapsed_us + excluded.elapsed_us,
            rounds = rounds + excluded.rounds, calls = calls + excluded.calls,
            input_tokens = input_tokens + excluded.input_tokens,
            output_tokens = output_tokens + excluded.output_tokens,
            cached_tokens = cached_tokens + excluded.cached_tokens,
            steps = iif(octet_length(steps) < ?, steps || char(10) || excluded.steps, steps)",
    )?;
    for TimelineRow { summary: run, has_text, steps } in rows {
        upsert.execute(params![
            run.id.0,
            run.api,
            run.caller,
            run.model,
            run.outcome.as_str(),
            run.elapsed.0,
            run.rounds,
            run.calls,
            run.tokens.input,
            run.tokens.output,
            run.tokens.cached,
            has_text,
            run.error,
            steps,
            MOST_STEP_BYTES,
        ])?;
    }
    Ok(())
}

pub fn summaries(connection: &mut Connection, filter: &RunFilter) -> Result<Vec<Summary>> {
    let mut select = connection.prepare_cached(&format!(
        "SELECT {SUMMARY} FROM timelines WHERE id < ?1 AND (?2 IS NULL OR caller = ?2)
         AND (?3 IS NULL OR model = ?3) AND (?4 IS NULL OR outcome = ?4) ORDER BY id DESC LIMIT ?5"
    ))?;
    let RunFilter { before, caller, model, outcome, limit } = filter;
    let wanted = params![before.0, caller, model, outcome.map(Verdict::as_str), limit];
    select.query_map(wanted, Summary::read)?.collect()
}

pub fn find(connection: &mut Connection, id: Stamp) -> Result<Option<(Summary, String)>> {
    let select = format!("SELECT {SUMMARY}, steps FROM timelines WHERE id = ?");
    let read = |row: &Row| Ok((Summary::read(row)?, row.get("steps")?));
    connection.query_one(&select, [id.0], read).optional()
}

impl Summary {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: Stamp(row.get(0)?),
            api: row.get::<_, String>(1)?.into(),
            caller: row.get(2)?,
            model: row.get(3)?,
            outcome: row.get(4)?,
            elapsed: Micros(row.get(5)?),
            rounds: row.get(6)?,
            calls: row.get(7)?,
            tokens: Tokens { input: row.get(8)?, output: row.get(9)?, cached: row.get(10)? },
            error: row.get(11)?,
        })
    }

    /// Adds what earlier requests did for the same run, as writing it will.
    pub fn add_earlier(&mut self, earlier: &Self) {
        self.elapsed.0 += earlier.elapsed.0;
        self.rounds += earlier.rounds;
        self.calls += earlier.calls;
        self.tokens += earlier.tokens;
    }
}

impl RunFilter {
    pub fn takes(&self, run: &Summary) -> bool {
        run.id < self.before
            && self.caller.as_ref().is_none_or(|caller| *caller == run.caller)
            && self.model.as_ref().is_none_or(|model| *model == run.model)
            && self.outcome.is_none_or(|outcome| outcome == run.outcome)
    }
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Cancelled => "cancelled",
            Self::Denied => "denied",
            Self::Invalid => "invalid",
        }
    }
}

impl FromSql for Verdict {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        super::history::variant(value)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.input += more.input;
        self.output += more.output;
        self.cached += more.cached;
    }
}
