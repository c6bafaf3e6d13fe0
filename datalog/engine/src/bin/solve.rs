//! The embedded engine: one translated program, compiled.

include!(env!("KEYMOAT_PROGRAM"));
