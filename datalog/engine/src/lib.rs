//! What a translated program needs at run time: values, and relations on disk.

pub mod files;
pub mod values;
