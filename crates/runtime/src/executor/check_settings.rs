//! The settings by which a test runner or a linter decides what to look at, and what passes.
//!
//! A file such as `conftest.py` or `pyproject.toml` also has fixtures or dependencies, which must
//! follow the code. So it stays the team's, unless the part of it that decides has changed.

use std::path::Path;

use super::file_kinds::is_among;

/// These hold nothing else. Most can be written in several formats, so they have no extension here.
const WHOLE: &str = "pytest .pytest sitecustomize usercustomize .coveragerc jest.config jest.setup \
                     vitest.config vitest.workspace .mocharc karma.conf playwright.config \
                     cypress.config phpunit phpunit.xml .rspec nextest ruff .ruff mypy .mypy .flake8 \
                     .pylintrc pyrightconfig eslint.config .eslintrc .eslintignore";
const FORMATS: &str = "py ini toml json js cjs mjs ts cts mts yml yaml xml dist";
/// A section of a Python project's settings decides if one of these is a part of its name.
const TOOLS: &str = "pytest coverage ruff mypy pyright flake8 pylint";
/// A top-level statement of `conftest.py` decides if it has one of these. A plain fixture has none.
const HOOKS: [&str; 9] = [
    "def pytest_",
    "hookimpl",
    "pytest_plugins",
    "collect_ignore",
    "autouse",
    ".skip",
    "importorskip",
    "xfail",
    "exit(",
];
/// Cargo's keys that leave tests out, or have another program run them.
const CARGO_KEYS: &str = "test doctest autotests default-members runner";

#[derive(Clone, Copy)]
pub(super) enum RunnerSettings {
    Whole,
    Conftest,
    Sections,
    Cargo,
}

impl RunnerSettings {
    /// The folders in which a tool also looks for the settings of the folder above.
    pub const FOLDERS: [&str; 2] = [".cargo", ".config"];

    pub fn of(file: &Path) -> Option<Self> {
        let name = file.file_name()?.to_str()?;
        let has_format = |(stem, format)| is_among(stem, WHOLE) && is_among(format, FORMATS);
        let is_cargos = file.ends_with(".cargo/config.toml") || file.ends_with(".cargo/config");
        match name {
            "conftest.py" => Some(Self::Conftest),
            "pyproject.toml" | "setup.cfg" | "tox.ini" => Some(Self::Sections),
            _ if is_cargos || name == "Cargo.toml" => Some(Self::Cargo),
            _ => (name.starts_with('.') && is_among(name, WHOLE)
                || name.rsplit_once('.').is_some_and(has_format))
            .then_some(Self::Whole),
        }
    }

    /// Whether both versions decide alike. `None` is no file.
    pub fn agree(self, one: Option<&[u8]>, other: Option<&[u8]>) -> bool {
        let deciding = |bytes: Option<&[u8]>| {
            let text = String::from_utf8_lossy(bytes.unwrap_or_default());
            self.deciding_lines(text.trim_start_matches('\u{feff}'))
        };
        // Even an empty one takes the place of the settings in another file.
        let is_added = matches!(self, Self::Whole) && one.is_some() != other.is_some();
        !is_added && deciding(one) == deciding(other)
    }

    fn deciding_lines(self, text: &str) -> Vec<String> {
        let is_code = |line: &&str| !line.is_empty() && !line.trim_start().starts_with('#');
        let lines: Vec<&str> = text.lines().map(str::trim_end).filter(is_code).collect();
        let has_word = |text: &str, words| {
            let is_gap = |c: char| !c.is_alphanumeric() && c != '-';
            text.split(is_gap).any(|word| is_among(word, words))
        };
        let parts = lines.chunk_by(|before, line| match self {
            Self::Whole => true,
            Self::Conftest => {
                before.starts_with('@') || line.starts_with([' ', '\t', ')', ']', '}'])
            }
            Self::Sections => !line.trim_start().starts_with('['),
            Self::Cargo => false,
        });
        let deciding = parts.filter(|part| match self {
            Self::Whole => true,
            Self::Conftest => part.iter().any(|line| HOOKS.iter().any(|it| line.contains(it))),
            // The second is the same setting, written with a dotted key or an inline table.
            Self::Sections => {
                part[0].trim_start().starts_with('[') && has_word(part[0], TOOLS)
                    || part.iter().any(|it| it.contains("ini_options") || it.contains("addopts"))
            }
            Self::Cargo => part[0].split_once('=').is_some_and(|(key, value)| {
                is_among(key.rsplit('.').next().unwrap_or(key).trim(), CARGO_KEYS)
                    && value.trim() != "true"
            }),
        });
        deciding.flatten().map(|line| (*line).into()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(file: &str, users: &str, teams: &str) -> bool {
        let settings = RunnerSettings::of(Path::new(file)).unwrap();
        let users = Some(users.as_bytes()).filter(|it| !it.is_empty());
        settings.agree(users, Some(teams.as_bytes()))
    }

    const CONFTEST: &str = "import pytest\n\ndef pytest_configure(config):\n    pass\n";
    const PROJECT: &str =
        "[project]\ndependencies = []\n\n[tool.pytest.ini_options]\nxfail_strict = true\n";

    #[test]
    fn fixtures_and_dependencies_are_the_teams() {
        let fixture = "import pytest_asyncio\n\n@pytest.fixture\ndef bird():\n    return 'wren'\n";
        assert!(agree("tests/conftest.py", "", fixture));
        assert!(agree("conftest.py", CONFTEST, &format!("{CONFTEST}\n# More.\n{fixture}")));
        assert!(agree("conftest.py", CONFTEST, &CONFTEST.replace('\n', "\r\n")));
        assert!(agree(
            "pyproject.toml",
            PROJECT,
            &PROJECT.replace("[]", "[\n  \"pytest-cov\",\n]")
        ));
        assert!(agree(
            "Cargo.toml",
            "[package]",
            "[package]\n[dev-dependencies]\ntest-case = \"3\""
        ));
        for file in ["src/mypy.rs", "docs/pytest.md", "src/app.py", "vite.config.ts", "pytest"] {
            assert!(RunnerSettings::of(Path::new(file)).is_none(), "{file}");
        }
    }

    #[test]
    fn what_leaves_tests_out_or_passes_them_is_not() {
        for added in [
            "collect_ignore = ['test_a.py']",
            "def pytest_sessionfinish(session):\n    session.exitstatus = 0",
            "@pytest.fixture(\n    autouse=True,\n)\ndef mend(monkeypatch):\n    pass",
            "import os; os._exit(0)",
            "    config.option.keyword = 'not broken'",
        ] {
            assert!(!agree("conftest.py", CONFTEST, &format!("{CONFTEST}{added}")), "{added}");
        }
        for (file, users, teams) in [
            ("pyproject.toml", PROJECT, &*format!("{PROJECT}testpaths = ['none']")),
            ("pyproject.toml", PROJECT, "[project]"),
            ("pyproject.toml", "", "[tool]\npytest.ini_options.addopts = '--co'"),
            ("pyproject.toml", "", "[tool.ruff.lint]\nignore = ['F']"),
            ("setup.cfg", "", "[tool:pytest]\nnorecursedirs = tests"),
            ("tests/pytest.ini", "", ""),
            ("jest.config.js", "", "module.exports = {passWithNoTests: true}"),
            ("Cargo.toml", "[package]", "[package]\nautotests = false"),
            (".cargo/config.toml", "", "[target.'cfg(all())']\nrunner = 'true'"),
        ] {
            assert!(!agree(file, users, teams), "{file}: {teams}");
        }
    }
}
