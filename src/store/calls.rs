//! The audit log.

use std::collections::BTreeMap;

use rusqlite::types::{FromSql, FromSqlResult, ValueRef};
use rusqlite::{Connection, Result, params};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Stamp;

#[derive(Clone)]
pub struct CallRow {
    pub id: Stamp,
    pub run: Option<Stamp>,
    pub caller: String,
    pub server: String,
    pub tool: String,
    pub status: AuditStatus,
    pub elapsed_ms: u32,
    pub arguments: Option<String>,
}

/// If the call was sent: `ok`, `error`, `unknown` (no answer came) or `cancelled`. If not: `denied`,
/// `invalid`, `unanswered`, `asked` (in the chat) or `abandoned` (its request ended first).
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuditStatus {
    Ok,
    Error,
    Unknown,
    Cancelled,
    Denied,
    Invalid,
    Unanswered,
    Asked,
    Abandoned,
}

pub struct CallFilter {
    pub before: Stamp,
    pub run: Option<Stamp>,
    pub server: Option<String>,
    pub tool: Option<String>,
    pub caller: Option<String>,
    pub status: Option<AuditStatus>,
    pub limit: u32,
}

pub fn write(connection: &Connection, rows: &BTreeMap<Stamp, CallRow>) -> Result<()> {
    let mut insert = connection
        .prepare_cached("INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
    for CallRow { id, run, caller, server, tool, status, elapsed_ms, arguments } in rows.values() {
        let (run, status) = (run.map(|run| run.0), status.as_str());
        insert.execute(params![id.0, run, caller, server, tool, status, elapsed_ms, arguments])?;
    }
    Ok(())
}

/// No filter has an index, which every call would pay for: SQLite scans millions of rows a second.
pub fn read(connection: &mut Connection, filter: &CallFilter) -> Result<Vec<CallRow>> {
    let mut select = connection.prepare_cached(
        "SELECT * FROM calls WHERE id < ?1 AND (?2 IS NULL OR run = ?2) AND (?3 IS NULL OR server = ?3)
         AND (?4 IS NULL OR tool = ?4) AND (?5 IS NULL OR caller = ?5) AND (?6 IS NULL OR status = ?6)
         ORDER BY id DESC LIMIT ?7",
    )?;
    let CallFilter { before, run, server, tool, caller, status, limit } = filter;
    let (run, status) = (run.map(|run| run.0), status.map(AuditStatus::as_str));
    let rows =
        select.query_map(params![before.0, run, server, tool, caller, status, limit], |row| {
            Ok(CallRow {
                id: Stamp(row.get("id")?),
                run: row.get::<_, Option<i64>>("run")?.map(Stamp),
                caller: row.get("caller")?,
                server: row.get("server")?,
                tool: row.get("tool")?,
                status: row.get("status")?,
                elapsed_ms: row.get("elapsed_ms")?,
                arguments: row.get("arguments")?,
            })
        })?;
    rows.collect()
}

impl AuditStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Unknown => "unknown",
            Self::Cancelled => "cancelled",
            Self::Denied => "denied",
            Self::Invalid => "invalid",
            Self::Unanswered => "unanswered",
            Self::Asked => "asked",
            Self::Abandoned => "abandoned",
        }
    }

    pub fn was_sent(self) -> bool {
        matches!(self, Self::Ok | Self::Error | Self::Unknown | Self::Cancelled)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Error | Self::Unknown)
    }
}

impl FromSql for AuditStatus {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        super::history::variant(value)
    }
}
