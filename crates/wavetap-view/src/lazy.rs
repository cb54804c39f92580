//! Analyses that are made once, when they are first asked for.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::{Error, Result};

pub struct Lazy<T>(OnceLock<std::result::Result<T, String>>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> Lazy<T> {
    pub fn get<E: ToString>(&self, make: impl FnOnce() -> std::result::Result<T, E>) -> Result<&T> {
        let made = self.0.get_or_init(|| make().map_err(|error| error.to_string()));
        made.as_ref().map_err(|problem| Error::Analysis(problem.clone()))
    }
}

/// One for each key. Making one does not hold up the others.
pub struct LazyMap<K, T>(Mutex<BTreeMap<K, Arc<Lazy<T>>>>);

impl<K, T> Default for LazyMap<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Ord, T> LazyMap<K, T> {
    pub fn at(&self, key: K) -> Arc<Lazy<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone()
    }
}
