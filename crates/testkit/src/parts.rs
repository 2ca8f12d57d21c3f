//! Programs and data that a test needs and a machine may lack.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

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

/// Finds zellij on `PATH`, or where `.ci/run` installs it.
pub fn zellij() -> Option<PathBuf> {
    let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/zellij/bin");
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain([installed]);
    let found = folders.map(|folder| folder.join("zellij")).find(|file| file.is_file());
    have("zellij", found.is_some());
    found
}

/// A file or folder of the public test data, which stands beside the checkout in `../shared`.
pub fn shared(path: &str) -> Option<PathBuf> {
    let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    have(&format!("../shared/{path}"), found.exists()).then_some(found)
}

/// The Python that `.ci/run` installs packages for, or `$VOLERY_TEST_PYTHON`, if it has these modules.
pub fn python_with(modules: &[&str]) -> Option<PathBuf> {
    let installed =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/bench-venv/bin/python");
    let python = std::env::var_os("VOLERY_TEST_PYTHON").map_or(installed, PathBuf::from);
    let probe =
        "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))";
    let probed = Command::new(&python).args(["-c", probe]).args(modules).output();
    let found = probed.is_ok_and(|it| it.status.success());
    have(&format!("Python with {}", modules.join(", ")), found).then_some(python)
}

/// The program and script of an MCP server that is built on the official Python SDK.
pub fn mcp_server() -> Option<[String; 2]> {
    mcp_script("mcp_server.py")
}

/// The same for any such script beside this file.
pub fn mcp_script(name: &str) -> Option<[String; 2]> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(name);
    Some([python_with(&["mcp"])?, script].map(|path| path.display().to_string()))
}
