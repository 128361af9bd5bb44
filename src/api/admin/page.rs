//! Paging through a list that is newest first.

use serde::Deserialize;
use utoipa::IntoParams;

use crate::store::Stamp;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Page {
    /// The default is 100, and the most 1000.
    limit: Option<u32>,
    /// The `next` of the page before.
    before: Option<i64>,
}

impl Page {
    pub fn limit(&self) -> u32 {
        self.limit.unwrap_or(100).min(1000)
    }

    pub fn before(&self) -> Stamp {
        self.before.map_or(Stamp::MAX, Stamp)
    }

    /// The `before` for the next page, if these ids fill this one.
    pub fn next(&self, mut ids: impl Iterator<Item = Stamp>) -> Option<String> {
        ids.nth(self.limit().checked_sub(1)? as usize).map(|last| last.to_string())
    }
}
