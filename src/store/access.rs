//! App keys and standing grants. They are few, so all are held in memory and written as a whole.

use indexmap::IndexMap;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Stamp, history::durably};
use crate::config::Approver;
use crate::json::Raw;

#[derive(Clone, Default)]
pub struct Access {
    /// By the hash of the key, which is all that is kept of it.
    pub keys: IndexMap<String, AppKey>,
    pub grants: Vec<Grant>,
}

#[derive(Clone)]
pub struct AppKey {
    pub created: Stamp,
    pub settings: KeySettings,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeySettings {
    pub name: String,
    /// The one model that the key may use.
    pub profile: Option<String>,
    /// Who answers its calls' questions. The default is the profile's, else `owner`.
    pub approvals: Option<Approver>,
    /// Whether tool activity shows as reasoning. The default is the profile's, else on with `chat`.
    pub activity: Option<bool>,
}

/// An `always`: one holder may call one tool unasked, while the tool is described as it was.
#[derive(Clone)]
pub struct Grant {
    pub id: Stamp,
    pub holder: String,
    pub server: String,
    pub tool: String,
    pub definition: String,
}

impl Access {
    pub(super) fn read(connection: &Connection) -> rusqlite::Result<Self> {
        let mut keys =
            connection.prepare("SELECT hash, created, settings FROM keys ORDER BY created")?;
        let keys = keys.query_map([], |row| {
            // A key whose limits cannot be read lets nobody in.
            let (hash, created, settings) =
                (row.get(0)?, Stamp(row.get(1)?), serde_json::from_str(&row.get::<_, String>(2)?));
            Ok(settings.ok().map(|settings| (hash, AppKey { created, settings })))
        })?;
        let mut grants =
            connection.prepare("SELECT id, holder, server, tool, definition FROM grants")?;
        let grants = grants.query_map([], |row| {
            Ok(Grant {
                id: Stamp(row.get(0)?),
                holder: row.get(1)?,
                server: row.get(2)?,
                tool: row.get(3)?,
                definition: row.get(4)?,
            })
        })?;
        Ok(Self {
            keys: keys.filter_map(Result::transpose).collect::<Result<_, _>>()?,
            grants: grants.collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn write(&self, connection: &mut Connection) -> rusqlite::Result<()> {
        durably(connection, |transaction| {
            transaction.execute_batch("DELETE FROM keys; DELETE FROM grants;")?;
            for (hash, key) in &self.keys {
                transaction.execute(
                    "INSERT INTO keys VALUES (?, ?, ?)",
                    params![hash, key.created.0, Raw::of(&key.settings).as_str()],
                )?;
            }
            for Grant { id, holder, server, tool, definition } in &self.grants {
                transaction.execute(
                    "INSERT INTO grants VALUES (?, ?, ?, ?, ?)",
                    params![id.0, holder, server, tool, definition],
                )?;
            }
            Ok(())
        })
    }
}
