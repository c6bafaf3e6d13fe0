//! Counts the engine's work. Unlike time, the count is the same on every run and every machine, so
//! the choice of an analysis can depend on it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, process};

/// How the engine ends once it has taken as many steps as `KEYMOAT_MOST_STEPS` allows.
const TOO_MANY: i32 = 3;

static LEFT: AtomicU64 = AtomicU64::new(u64::MAX);

pub fn limit_from_environment() {
    if let Some(most) = env::var("KEYMOAT_MOST_STEPS").ok().and_then(|text| text.parse().ok()) {
        LEFT.store(most, Relaxed);
    }
}

/// Only one thread solves, so this needs no atomic update.
#[inline]
pub fn take(steps: u64) {
    match LEFT.load(Relaxed).checked_sub(steps) {
        Some(left) => LEFT.store(left, Relaxed),
        None => process::exit(TOO_MANY),
    }
}
