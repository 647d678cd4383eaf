use std::sync::{Mutex, MutexGuard, PoisonError};

/// One panicking request must not take its tenant down with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
