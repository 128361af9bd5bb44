//! Accounts for every call that comes to the door: in the audit log, the metrics and the traces.
//!
//! Invariant: the line is written when the value is dropped, so no way out of a call misses it.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Caller, Denial, Entry, Kind};
use crate::json::Raw;
use crate::metrics;
use crate::store::{AuditStatus, CallRow, Stamp, Store};
use crate::supervisor::CallError;
use crate::trace::{self, Span, SpanKind};
use crate::wording::excerpt;

const ARGUMENT_BYTES: usize = 8192;

pub struct Audit {
    store: Arc<Store>,
    row: Option<CallRow>,
    dispatched_at: Option<Instant>,
    span: Option<Span>,
}

impl Audit {
    pub fn open(store: &Arc<Store>, entry: &Entry, arguments: &Raw, caller: &Caller) -> Self {
        let masked = entry.launch.secrets.mask(excerpt(arguments.as_str(), 2 * ARGUMENT_BYTES));
        let row = CallRow {
            id: Stamp::unique(),
            run: caller.run,
            caller: caller.name.clone(),
            server: entry.server.name.clone(),
            tool: entry.tool.name.clone(),
            status: AuditStatus::Abandoned,
            elapsed_ms: 0,
            arguments: Some(excerpt(&masked, ARGUMENT_BYTES).into()),
        };
        Self {
            store: store.clone(),
            row: Some(row),
            dispatched_at: None,
            span: span(entry, caller),
        }
    }

    pub fn set(&mut self, status: AuditStatus) {
        self.row.iter_mut().for_each(|row| row.status = status);
    }

    /// The line is written now as well, for when the daemon does not live to see the end.
    pub fn dispatch(&mut self) {
        self.row.iter().for_each(|row| {
            self.store.log_call(CallRow { status: AuditStatus::Unknown, ..row.clone() })
        });
        self.dispatched_at = Some(Instant::now());
        self.set(AuditStatus::Cancelled);
        self.span.iter_mut().for_each(Span::restart);
    }

    pub fn refuse(&mut self, denial: Denial) -> Denial {
        self.set(match denial {
            Denial::BadArguments(_) => AuditStatus::Invalid,
            Denial::Unanswered { .. } => AuditStatus::Unanswered,
            Denial::Failed(CallError::Lost { .. } | CallError::TimedOut { .. }) => {
                AuditStatus::Unknown
            }
            Denial::Failed(_) => AuditStatus::Error,
            _ => AuditStatus::Denied,
        });
        denial
    }
}

impl Drop for Audit {
    fn drop(&mut self) {
        let Some(mut row) = self.row.take() else { return };
        let elapsed = self.dispatched_at.map(|at| at.elapsed());
        row.elapsed_ms = elapsed.unwrap_or_default().as_millis().try_into().unwrap_or(u32::MAX);
        let status = row.status.as_str();
        tracing::debug!(
            server = row.server,
            tool = row.tool,
            status,
            elapsed_ms = row.elapsed_ms,
            "call"
        );
        metrics::count_call(&row.server, &row.tool, status, elapsed);
        if let Some(mut span) = self.span.take() {
            match row.status {
                AuditStatus::Ok | AuditStatus::Asked => {}
                AuditStatus::Error => span.fail("tool_error"),
                _ => span.fail(status),
            }
            span.end();
        }
        self.store.log_call(row);
    }
}

/// After OpenTelemetry's conventions for MCP clients.
fn span(entry: &Entry, caller: &Caller) -> Option<Span> {
    let mut span = Span::start(trace::scope().parent, SpanKind::Client)?;
    let (method, tool) =
        (entry.kind.method(), Some(&*entry.tool.name).filter(|_| entry.kind == Kind::Tool));
    span.name(method, tool);
    span.set("mcp.method.name", method);
    if let Some(tool) = tool {
        span.set("gen_ai.operation.name", "execute_tool");
        span.set("gen_ai.tool.name", tool);
    }
    span.set("network.transport", if entry.launch.remote.is_some() { "tcp" } else { "pipe" });
    span.set("toolmux.server", &*entry.server.name);
    span.set("toolmux.caller", &*caller.name);
    Some(span)
}
