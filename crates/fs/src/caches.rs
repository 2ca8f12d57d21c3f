//! The files and folders that tools fill by themselves.

use std::path::Path;

/// Tools make these again by themselves. Not `build`, `dist` or `out`, which may be the product,
/// nor `.cache`, where scripts keep results that were dear to get.
const CACHE_NAMES: [&str; 23] = [
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".tox",
    ".nox",
    ".venv",
    ".coverage",
    "node_modules",
    ".eslintcache",
    ".nyc_output",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".gradle",
    ".dart_tool",
    ".zig-cache",
    ".ccache",
    ".DS_Store",
    ".volery-tasks",
];
const CACHE_EXTENSIONS: [&str; 6] = ["pyc", "pyo", "egg-info", "o", "class", "tsbuildinfo"];
/// Marks a Python environment.
pub const ENVIRONMENT_MARK: &str = "pyvenv.cfg";
/// A folder with one of these is a cache, such as Cargo's `target`, or a Python environment.
pub const CACHE_MARKS: [&str; 2] = ["CACHEDIR.TAG", ENVIRONMENT_MARK];

/// Whether the file or folder is a well-known cache, or holds installed dependencies.
pub fn is_cache(path: &Path, is_folder: bool) -> bool {
    path.file_name().is_some_and(|name| CACHE_NAMES.iter().any(|known| name == *known))
        || path.extension().is_some_and(|end| CACHE_EXTENSIONS.iter().any(|known| end == *known))
        || is_folder && CACHE_MARKS.iter().any(|mark| path.join(mark).is_file())
}

/// Whether a folder of this name holds only other people's code. Any other cache may hold a copy of
/// the user's own files, as `.next` does of `.env`.
pub fn holds_packages(name: &str) -> bool {
    matches!(name, "node_modules" | "site-packages" | "__pycache__")
}
