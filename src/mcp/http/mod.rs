//! MCP over HTTP: Streamable HTTP in both eras, and the older HTTP+SSE.

mod authorized;
mod endpoint;
pub mod headers;
mod link;
mod old_sse;

pub use authorized::Authorized;
pub use endpoint::{Endpoint, Messages};
pub use link::{Ended, Link};
