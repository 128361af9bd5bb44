//! Locking for data that is only held for a few instructions, never across an `.await`.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic elsewhere must not take a long-lived daemon's other requests with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work that may block, such as a look at the file system, off the thread that serves.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // Cancelled: the runtime is stopping, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}
