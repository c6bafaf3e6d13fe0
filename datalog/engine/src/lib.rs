//! What a translated program needs at run time: values, indices, and relations on disk.

pub mod files;
#[cfg(feature = "solve")]
pub mod index;
pub mod values;
