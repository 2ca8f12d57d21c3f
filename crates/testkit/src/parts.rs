//! Real parts that a test needs and a machine may lack.

use std::io::Write;
use std::path::{Path, PathBuf};

/// Returns `present`. A missing part is named as skipped, or fails under `VOLERY_REQUIRE_PARTS=1`.
pub fn have(part: &str, present: bool) -> bool {
    if !present {
        let required = std::env::var_os("VOLERY_REQUIRE_PARTS").is_some_and(|value| value == "1");
        assert!(!required, "{part} is missing, and VOLERY_REQUIRE_PARTS=1");
        let thread = std::thread::current();
        // Not `eprintln!`, which the harness hides for a passing test.
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED {}: needs {part}",
            thread.name().unwrap_or("a test")
        );
    }
    present
}

/// A program on `PATH`.
pub fn program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file());
    have(name, found.is_some());
    found
}

/// A file or folder of the public test data, which stands beside the checkout in `../shared`.
pub fn shared(path: &str) -> Option<PathBuf> {
    let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    have(&format!("../shared/{path}"), found.exists()).then_some(found)
}
