//! The Model Context Protocol, revisions 2024-11-05 to 2026-07-28: its messages, and a client.
//!
//! Invariant: this module is handed pipes or a URL, and knows nothing of processes or restarts.
//! Results pass through it as the bytes that the server wrote.

mod about;
mod asker;
pub mod http;
mod lines;
mod lists;
pub mod message;
mod peer;
mod result;
pub mod serving;
mod session;
pub mod stdio;
mod tool;
mod work;

pub use about::About;
pub use asker::{Asker, ClientTraits, Presence, Question};
pub use lines::{Line, Lines};
pub use message::RpcError;
pub use peer::Peer;
pub use result::{Block, ToolResult};
pub use session::{LEGACY, MODERN, Opening, Session, client_info};
pub use tool::Tool;
pub use work::Work;

/// On every transport.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub enum McpError {
    #[error("answered with error {}: {}", .0.code, .0.message)]
    Refused(RpcError),
    /// The server is known not to have read the request, so it is safe to send again.
    #[error("stopped before it read the request")]
    NotSent,
    /// The server went away after it may have begun. Holds how it ended.
    #[error("{0}")]
    Lost(String),
    #[error("{0}")]
    Unusable(String),
}
