//! The commands that install a project's dependencies and run its tests, found from its files.

use std::path::Path;

use volery_config::Env;
use volery_sandbox::find_program;

/// A file that shows how a project is built, and the command for it. Within a language the first that
/// fits wins, so a lock file comes before the manifest.
const PYTHON: &[(&str, &str)] = &[
    ("uv.lock", "uv sync"),
    ("poetry.lock", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"),
    ("pdm.lock", "pdm install"),
];
const NODE: &[(&str, &str)] = &[
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm ci"),
    ("package.json", "npm install --no-package-lock"),
];
const RUST: &[(&str, &str)] = &[("Cargo.toml", "cargo fetch")];
const GO: &[(&str, &str)] = &[("go.mod", "go mod download")];

/// The test command that goes with each program of a setup.
const TESTS: [(&str, &str); 10] = [
    ("uv", "uv run pytest -q"),
    ("poetry", "poetry run pytest -q"),
    ("pdm", "pdm run pytest -q"),
    ("python3", ".venv/bin/python -m pytest -q"),
    ("pnpm", "pnpm test"),
    ("yarn", "yarn test"),
    ("bun", "bun run test"),
    ("npm", "npm test"),
    ("cargo", "cargo test"),
    ("go", "go test ./..."),
];

const REQUIREMENTS: [&str; 3] =
    ["requirements.txt", "requirements-dev.txt", "requirements-test.txt"];

pub struct FoundSetup {
    pub commands: Vec<String>,
    /// Those that are left out because their program is not installed. A setup that fails would stop
    /// every task.
    pub unusable: Vec<String>,
}

impl FoundSetup {
    /// A guess at the commands that test the project.
    pub fn checks(&self) -> Vec<&'static str> {
        let programs = self.commands.iter().chain(&self.unusable).filter_map(|it| program_of(it));
        let tests = programs.filter_map(|program| TESTS.iter().find(|(it, _)| *it == program));
        tests.map(|(_, command)| *command).collect()
    }
}

fn program_of(command: &str) -> Option<&str> {
    command.split(' ').find(|word| !word.contains('='))
}

pub fn find(root: &Path, env: Env) -> FoundSetup {
    let path = env("PATH").unwrap_or_default();
    let is_installed = |command: &String| {
        program_of(command).is_some_and(|program| find_program(program, path.as_ref()).is_some())
    };
    let first = |choices: &[(&str, &str)]| {
        let fitting = choices.iter().find(|(file, _)| root.join(file).is_file());
        fitting.map(|(_, command)| command.to_string())
    };
    // Pip can stand in for another Python tool, but npm cannot read another tool's workspaces.
    let python = [first(PYTHON), with_pip(root)].into_iter().flatten();
    let python = python.min_by_key(|command| !is_installed(command));
    let all = [python, first(NODE), first(RUST), first(GO)].into_iter().flatten();
    let (commands, unusable) = all.partition(is_installed);
    FoundSetup { commands, unusable }
}

fn with_pip(root: &Path) -> Option<String> {
    // Many a `pyproject.toml` only configures tools, and names nothing to install.
    let manifest = std::fs::read_to_string(root.join("pyproject.toml")).unwrap_or_default();
    let is_package = manifest.contains("[build-system]") || root.join("setup.py").is_file();
    let lists = REQUIREMENTS.into_iter().filter(|name| root.join(name).is_file());
    let targets = lists.map(|name| format!(" -r {name}")).chain(is_package.then(|| " -e .".into()));
    let targets = Some(targets.collect::<String>()).filter(|targets| !targets.is_empty())?;
    Some(format!("python3 -m venv .venv && .venv/bin/pip install{targets}"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn found(files: &[(&str, &str)], programs: &[&str]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files.iter().copied().chain(programs.iter().map(|name| (*name, ""))) {
            std::fs::write(root.path().join(name), text).unwrap();
            std::fs::set_permissions(root.path().join(name), PermissionsExt::from_mode(0o755))
                .unwrap();
        }
        find(root.path(), &|_| Some(root.path().display().to_string())).commands
    }

    #[test]
    fn each_language_gets_the_command_of_its_lock_file_if_that_tool_is_installed() {
        let package = ("pyproject.toml", "[build-system]\n");
        let pip = "python3 -m venv .venv && .venv/bin/pip install";
        assert_eq!(found(&[package, ("uv.lock", "")], &["uv", "python3"]), ["uv sync"]);
        assert_eq!(found(&[package, ("uv.lock", "")], &["python3"]), [format!("{pip} -e .")]);
        let only_tools = ("pyproject.toml", "[tool.ruff]\n");
        assert_eq!(found(&[only_tools], &["python3"]), [""; 0]);
        assert_eq!(
            found(&[only_tools, ("requirements.txt", "")], &["python3"]),
            [format!("{pip} -r requirements.txt")]
        );
        let many = ["package.json", "package-lock.json", "Cargo.toml", "go.mod"].map(|it| (it, ""));
        assert_eq!(
            found(&many, &["npm", "cargo", "go"]),
            ["npm ci", "cargo fetch", "go mod download"]
        );
        assert_eq!(found(&many, &[]), [""; 0]);
        assert_eq!(found(&[many[0], ("pnpm-lock.yaml", "")], &["npm"]), [""; 0]);
    }
}
