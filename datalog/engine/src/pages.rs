//! A quarter of a run goes into the page faults of a growing heap. The engine has one thread, so
//! another core can take those faults ahead of it.

use std::{thread, time::Duration};

const PAGE: usize = 4096;
const LEAD: i32 = 16 << 20;
const STEP: usize = 2 << 20;
const PAUSE: Duration = Duration::from_micros(200);

fn end_of_heap() -> usize {
    // SAFETY: an increment of 0 only asks.
    unsafe { libc::sbrk(0) as usize / PAGE * PAGE }
}

pub fn fault_in_ahead() {
    if thread::available_parallelism().is_ok_and(|cores| cores.get() == 1) {
        return;
    }
    // SAFETY: these only tune glibc's allocator: one heap for all blocks, which grows early.
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_TOP_PAD, LEAD);
    }
    let mut ready = end_of_heap();
    // Without the thread the run is only slower.
    let _ = thread::Builder::new().spawn(move || {
        loop {
            let size = end_of_heap().saturating_sub(ready).min(STEP);
            // SAFETY: this advice changes no byte, and fails on what is not mapped.
            unsafe { libc::madvise(ready as *mut _, size, libc::MADV_POPULATE_WRITE) };
            ready += size;
            if size == 0 {
                thread::sleep(PAUSE);
            }
        }
    });
}
