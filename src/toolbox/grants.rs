//! The standing answers: `always`, for one caller and one tool as it was described.

use super::{Caller, Entry, Toolbox};
use crate::store::{Grant, Stamp, StoreError};

impl Toolbox {
    pub(super) fn has_grant(&self, caller: &Caller, entry: &Entry) -> bool {
        let access = self.store.access();
        access
            .grants
            .iter()
            .any(|grant| is_for(grant, &caller.id, entry) && grant.definition == entry.described())
    }

    /// Resolves once the grant is on disk.
    pub async fn grant(
        &self,
        caller: &Caller,
        entry: &std::sync::Arc<Entry>,
    ) -> Result<(), StoreError> {
        let (holder, entry) = (caller.id.clone(), entry.clone());
        let granted = self.store.change_access(move |access| {
            access.grants.retain(|grant| !is_for(grant, &holder, &entry));
            let (server, tool) = (entry.server.name.clone(), entry.tool.name.clone());
            access.grants.push(Grant {
                id: Stamp::unique(),
                holder,
                server,
                tool,
                definition: entry.described(),
            });
        });
        granted.await.inspect(|()| self.approvals.reconsider())
    }
}

fn is_for(grant: &Grant, holder: &str, entry: &Entry) -> bool {
    grant.holder == holder && grant.server == entry.server.name && grant.tool == entry.tool.name
}
