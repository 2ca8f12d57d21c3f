//! What a process that mostly waits can give back.

/// The allocator keeps what a burst of work has freed, unless it is told otherwise.
pub fn release_free_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    // SAFETY: it takes no pointer, and locks each arena that it works on.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Returns free heap to the system, and unmaps the pages of code that were run once and may never be
/// again. They stay in the system's cache, and come back on their next use.
pub fn release_idle_memory() {
    release_free_heap();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    // SAFETY: the linker puts only read-only segments between these two symbols. They are never
    // written, so what is mapped back from the file is what was there.
    unsafe {
        unsafe extern "C" {
            static __executable_start: u8;
            static etext: u8;
        }
        let (start, end) = (&raw const __executable_start, &raw const etext);
        libc::madvise(start.cast_mut().cast(), end.addr() - start.addr(), libc::MADV_DONTNEED);
    }
}
