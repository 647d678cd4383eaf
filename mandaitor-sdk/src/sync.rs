use std::sync::{Mutex, MutexGuard, PoisonError};

/// Each mutex here guards a value that is replaced whole, so a panic elsewhere leaves it valid.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
