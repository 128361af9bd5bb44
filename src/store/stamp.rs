//! A moment that doubles as an id, and a length of time.

use std::sync::atomic::{AtomicI64, Ordering};
use std::{fmt, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use crate::json::encode_by_serde;

/// Microseconds since 1970.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize,
)]
pub struct Stamp(pub i64);

encode_by_serde!(Stamp);

impl Stamp {
    pub const MAX: Self = Self(i64::MAX);

    pub fn now() -> Self {
        Self(Timestamp::now().as_microsecond())
    }

    /// Now, or just after the last one that was given out.
    pub fn unique() -> Self {
        static LAST: AtomicI64 = AtomicI64::new(0);
        let now = Self::now().0;
        let next = |last: i64| now.max(last + 1);
        Self(next(LAST.update(Ordering::Relaxed, Ordering::Relaxed, next)))
    }

    pub fn after(self, span: Duration) -> Self {
        Self(self.0.saturating_add(Micros::from(span).0))
    }

    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(Micros::from(span).0))
    }

    pub fn time(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or_default()
    }
}

/// Milliseconds.
// It holds whole microseconds, which are cheaper to write down.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(as = Milliseconds, value_type = f64)]
pub struct Micros(pub i64);

impl Micros {
    pub fn as_secs(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

impl From<Duration> for Micros {
    fn from(span: Duration) -> Self {
        Self(span.as_micros().try_into().unwrap_or(i64::MAX))
    }
}

impl Serialize for Micros {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0 as f64 / 1e3)
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
