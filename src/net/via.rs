//! Recognises a request that has come back to the daemon that sent it.

use std::sync::LazyLock;

use http::{HeaderMap, HeaderName, HeaderValue};

const HEADER: HeaderName = HeaderName::from_static("x-toolmux-via");

/// Its children know it too, from their environment.
pub static THIS_DAEMON: LazyLock<String> = LazyLock::new(|| format!("{:016x}", fastrand::u64(..)));

/// The other toolmux daemons that a request has passed through.
#[derive(Clone, Default)]
pub struct Via(Vec<HeaderValue>);

impl Via {
    pub fn of(headers: &HeaderMap) -> Self {
        Self(headers.get_all(HEADER).iter().cloned().collect())
    }

    /// For a process that the daemon with this id has started.
    pub fn from_daemon(id: &str) -> Self {
        Self(id.parse().into_iter().collect())
    }

    pub fn includes_us(&self) -> bool {
        // A proxy may have joined the lines into one.
        let mut hops = self.0.iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
        hops.any(|hop| hop.trim_ascii() == THIS_DAEMON.as_bytes())
    }

    pub fn stamp(&self, headers: &mut HeaderMap) {
        for hop in self.0.iter().cloned().chain([HeaderValue::from_static(&THIS_DAEMON)]) {
            headers.append(HEADER, hop);
        }
    }
}
