//! The embedded engine: one translated program, compiled.

// An index holds a small vector for each key.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

include!(env!("KEYMOAT_PROGRAM"));
