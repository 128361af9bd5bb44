//! Recognises a request that has come back to the daemon that sent it.

use std::sync::LazyLock;

use http::{HeaderMap, HeaderName, HeaderValue};

const HEADER: HeaderName = HeaderName::from_static("x-toolmux-via");

static THIS_DAEMON: LazyLock<HeaderValue> = LazyLock::new(|| fastrand::u64(..).into());

/// The other toolmux daemons that a request has passed through.
#[derive(Clone, Default)]
pub struct Via(Vec<HeaderValue>);

impl Via {
    pub fn of(headers: &HeaderMap) -> Self {
        Self(headers.get_all(HEADER).iter().cloned().collect())
    }

    pub fn includes_us(&self) -> bool {
        // A proxy may have joined the lines into one.
        let mut hops = self.0.iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
        hops.any(|hop| hop.trim_ascii() == THIS_DAEMON.as_bytes())
    }

    pub(super) fn stamp(&self, headers: &mut HeaderMap) {
        for hop in self.0.iter().chain([&*THIS_DAEMON]) {
            headers.append(HEADER, hop.clone());
        }
    }
}
