//! Returns unused memory to the system.

/// The allocator keeps what a burst of work has freed, unless it is told otherwise.
pub fn release_free_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    // SAFETY: it takes no pointer, and locks each arena that it works on.
    unsafe {
        libc::malloc_trim(0);
    }
}
