//! The runs that memory keeps, and forgetting all kinds of history.

use std::{collections::BTreeMap, time::Duration};

use rusqlite::types::{FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Result, Transaction, params};
use serde::de::{DeserializeOwned, value};

use super::Stamp;
use crate::json::{Raw, utf8};

pub const DAY: Duration = Duration::from_secs(86_400);
/// How long the audit log and the timelines keep what was called, when they may keep no text.
const BARE_DAYS: u32 = 30;
const LARGEST_BATCH: u32 = 4096;
const TABLES: [&str; 3] = ["runs", "calls", "timelines"];

#[derive(Clone, Copy, PartialEq)]
pub struct Retention {
    /// Zero keeps no text, arguments or results.
    pub days: u32,
    pub bytes: u64,
    pub runs: u32,
}

pub struct RunRow {
    pub head: Raw,
    pub body: Option<Raw>,
}

pub fn write(connection: &Connection, runs: &BTreeMap<Stamp, RunRow>) -> Result<()> {
    let mut insert = connection.prepare_cached("INSERT OR REPLACE INTO runs VALUES (?, ?, ?)")?;
    for (id, RunRow { head, body }) in runs {
        let body = body
            .as_ref()
            .map(|body| lz4_flex::block::compress_prepend_size(body.as_str().as_bytes()));
        insert.execute(params![id.0, head.as_str(), body])?;
    }
    Ok(())
}

/// Reads a column that holds the name of one of `T`'s variants.
pub fn variant<T: DeserializeOwned>(column: ValueRef) -> FromSqlResult<T> {
    T::deserialize(value::StrDeserializer::<value::Error>::new(column.as_str()?))
        .map_err(FromSqlError::other)
}

/// Commits with an fsync, which also covers all that was committed before.
pub fn durably(
    connection: &mut Connection,
    work: impl FnOnce(&Transaction) -> Result<()>,
) -> Result<()> {
    connection.pragma_update(None, "synchronous", "FULL")?;
    let committed = connection
        .transaction()
        .and_then(|transaction| work(&transaction).and_then(|()| transaction.commit()));
    connection.pragma_update(None, "synchronous", "NORMAL").and(committed)
}

pub fn sync(connection: &mut Connection) -> Result<()> {
    // Any write will do, and unlike a checkpoint it waits for no reader.
    durably(connection, |transaction| {
        transaction.pragma_update(None, "application_id", 0x746d_7578)
    })
}

pub fn heads<T>(
    connection: &mut Connection,
    read: fn(&str) -> Option<T>,
) -> Result<Vec<(Stamp, T)>> {
    let mut select = connection.prepare("SELECT id, head FROM runs ORDER BY id")?;
    let rows = select
        .query_map([], |row| Ok(Some(Stamp(row.get(0)?)).zip(read(&row.get::<_, String>(1)?))))?;
    rows.filter_map(Result::transpose).collect()
}

/// In the order of `ids`, until `most_bytes` have been read.
pub fn bodies(
    connection: &mut Connection,
    ids: &[Stamp],
    most_bytes: usize,
) -> Result<Vec<(Stamp, Raw)>> {
    let mut select =
        connection.prepare_cached("SELECT body FROM runs WHERE id = ? AND body IS NOT NULL")?;
    let (mut bodies, mut bytes) = (Vec::new(), 0);
    for &id in ids {
        let packed: Option<Vec<u8>> = select.query_one([id.0], |row| row.get(0)).optional()?;
        let unpacked =
            packed.and_then(|packed| lz4_flex::block::decompress_size_prepended(&packed).ok());
        bytes += unpacked.as_ref().map_or(0, Vec::len);
        bodies.extend(
            unpacked.and_then(|json| Raw::checked(&utf8(json.into())).ok()).map(|body| (id, body)),
        );
        if bytes > most_bytes {
            break;
        }
    }
    Ok(bodies)
}

pub fn clear(connection: &mut Connection) -> Result<()> {
    for table in TABLES {
        delete_before(connection, table, i64::MAX)?;
    }
    connection.execute_batch("VACUUM")?;
    empty_log(connection)
}

pub fn prune(
    connection: &mut Connection,
    Retention { days, bytes, runs }: Retention,
) -> Result<()> {
    let oldest = |days| Stamp::now().before(DAY * days).0;
    let mut expired =
        delete_before(connection, "runs", if days == 0 { i64::MAX } else { oldest(days) })?;
    let oldest_bare = oldest(if days == 0 { BARE_DAYS } else { days });
    expired += delete_before(connection, "calls", oldest_bare)?;
    expired += delete_before(connection, "timelines", oldest_bare)?;
    if days == 0 {
        expired += in_batches(
            connection,
            "UPDATE calls SET arguments = NULL",
            "calls",
            "arguments IS NOT NULL",
        )?;
        expired += in_batches(connection, "DELETE FROM timelines", "timelines", "has_text")?;
    }
    let delete_through = |table, last: Option<i64>| {
        last.map_or(Ok(0), |last| delete_before(connection, table, last + 1))
    };
    for table in ["runs", "timelines"] {
        delete_through(table, id_at(connection, table, "DESC", &runs.to_string())?)?;
    }

    let size = |connection: &Connection, pages: &str| {
        let query = format!(
            "SELECT page_size * ({pages}) FROM pragma_page_size, pragma_page_count, pragma_freelist_count"
        );
        connection.query_one(&query, [], |row| row.get(0)).map(i64::cast_unsigned)
    };
    while size(connection, "page_count - freelist_count")? > bytes {
        let removed = TABLES.into_iter().map(|table| {
            let tenth = format!("(SELECT count(*) / 10 FROM {table})");
            delete_through(table, id_at(connection, table, "ASC", &tenth)?)
        });
        if removed.sum::<Result<usize>>()? == 0 {
            break;
        }
    }
    // Freed pages are used again, so the file only has to shrink when the bound has been lowered.
    if size(connection, "page_count")? > bytes + bytes / 2 {
        connection.execute_batch("VACUUM")?;
        expired += 1;
    }
    if expired > 0 { empty_log(connection) } else { Ok(()) }
}

fn delete_before(connection: &Connection, table: &str, id: i64) -> Result<usize> {
    in_batches(connection, &format!("DELETE FROM {table}"), table, &format!("id < {id}"))
}

/// What is deleted is overwritten through the log, so one statement would need as much free disk
/// as it frees. `change` has to take a row out of `rows`.
fn in_batches(connection: &Connection, change: &str, table: &str, rows: &str) -> Result<usize> {
    let mut statement = connection.prepare(&format!(
        "{change} WHERE id IN (SELECT id FROM {table} WHERE {rows} ORDER BY id LIMIT ?)"
    ))?;
    let (mut batch, mut changed) = (LARGEST_BATCH, 0);
    loop {
        match statement.execute([batch]) {
            Ok(0) => return Ok(changed),
            Ok(rows) => changed += rows,
            Err(error) if batch > 1 && error.sqlite_error_code() == Some(ErrorCode::DiskFull) => {
                batch /= 8
            }
            Err(error) => return Err(error),
        }
    }
}

/// The id at this place in the table, as ordered by `order`.
fn id_at(connection: &Connection, table: &str, order: &str, place: &str) -> Result<Option<i64>> {
    let query = format!("SELECT id FROM {table} ORDER BY id {order} LIMIT 1 OFFSET {place}");
    connection.query_one(&query, [], |row| row.get(0)).optional()
}

/// The write-ahead log holds old copies of pages, and so of what has been deleted.
fn empty_log(connection: &Connection) -> Result<()> {
    match connection.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        true => Err(rusqlite::Error::SqliteFailure(
            rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_BUSY),
            None,
        )),
        false => Ok(()),
    }
}
