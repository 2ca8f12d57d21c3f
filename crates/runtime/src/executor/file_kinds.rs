//! What a file is to a project's tests, going by its path.

use std::path::Path;

/// File names without their extensions, since most can be written in several formats.
const SETTINGS: &str = "conftest pytest .pytest unittest sitecustomize usercustomize .coveragerc \
                        jest.config jest.setup vitest.config vitest.workspace vite.config .mocharc \
                        karma.conf playwright.config cypress.config phpunit phpunit.xml .rspec nextest";
/// These hold a test runner's settings among others.
const MANIFESTS: &str = "pyproject.toml setup.cfg tox.ini tox.toml package.json .npmrc Cargo.toml \
                         pom.xml build.gradle build.gradle.kts";

/// By the names that test runners look for, with their settings and their stored results.
pub(super) fn is_test(path: &str) -> bool {
    let name = name_of(path);
    let stem = name.split('.').next().unwrap_or(name);
    has_word(path, "test tests testdata conftest pytest e2e snapshots snap")
        || ["_spec.", ".spec."].iter().any(|part| name.contains(part))
        || ["Test", "Tests", "Spec"].iter().any(|end| stem.ends_with(end))
        || steers_tests(path)
}

/// Whether a test runner reads it unasked, so that even a new one can leave tests out or pass them.
pub(super) fn steers_tests(path: &str) -> bool {
    let name = name_of(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    is_among(name, MANIFESTS)
        || is_among(name, SETTINGS)
        || is_among(stem, SETTINGS) && !is_new_output(path)
        || path.ends_with(".cargo/config.toml")
}

pub(super) fn is_named_as_check(file: &Path) -> bool {
    has_word(&file.to_string_lossy(), "test tests check checks spec lint verify ci mk")
}

/// Whether the file lies among a project's own tooling, apart from its product.
pub(super) fn is_tooling(file: &Path) -> bool {
    let top = file.parent().and_then(|folder| folder.iter().next());
    top.is_some_and(|top| is_among(&top.to_string_lossy(), "scripts script hack .github"))
}

/// What a test runner writes anew on each run, such as `coverage.xml`.
pub(super) fn is_report(path: &str) -> bool {
    let is_named_so = has_word(path, "coverage cover cobertura lcov junit")
        || has_word(path, "test pytest") && has_word(name_of(path), "report results");
    is_named_so && has_ending(path, "xml json info lcov out")
}

/// Whether a new file of this name is a command's output, and no work.
pub(super) fn is_new_output(path: &str) -> bool {
    is_report(path) || has_ending(path, "log out tmp prof profraw gcda gcno")
}

pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn has_word(path: &str, words: &str) -> bool {
    path.to_lowercase().split(['/', '_', '.', '-']).any(|word| is_among(word, words))
}

fn has_ending(path: &str, endings: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, ending)| is_among(ending, endings))
}

/// Whether a package manager reads the file to learn what to install.
pub(super) fn names_dependencies(file: &Path) -> bool {
    const MANIFESTS: [&str; 9] = [
        "Cargo.toml",
        "Gemfile",
        "Pipfile",
        "composer.json",
        "go.mod",
        "package.json",
        "pyproject.toml",
        "setup.cfg",
        "setup.py",
    ];
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    MANIFESTS.contains(&&*name)
        || name.split(['.', '-']).any(|word| word == "lock")
        || name.ends_with(".txt") && file.to_string_lossy().contains("requirements")
}
