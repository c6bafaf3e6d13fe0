//! What a translated program needs at run time: values, indices, memory, and relations on disk.

pub mod files;
#[cfg(feature = "solve")]
pub mod index;
#[cfg(feature = "solve")]
pub mod pages;
pub mod steps;
pub mod store;
pub mod values;
