//! The files that a CLI's program needs in order to run.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use volery_sandbox::{Program, find_program};

/// Linux reads no more of a script's first line.
const SHEBANG_BYTES: u64 = 256;
/// The folder that has one of these is a whole program.
const PACKAGE_MARKS: [&str; 2] = ["codex-package.json", "pyvenv.cfg"];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Installation {
    /// The program, with no link in its path.
    pub real: PathBuf,
    /// The files and folders that a sandbox must be able to read. Some may not exist.
    pub paths: Vec<PathBuf>,
    /// The folder of its interpreter, for `PATH`.
    pub programs: Vec<PathBuf>,
    /// With no link in its path.
    pub interpreter: Option<PathBuf>,
    /// In a container, the program as it was configured. The image may have it.
    pub name_in_image: Option<String>,
}

impl Installation {
    pub(crate) fn of(program: &Program) -> Self {
        let variable = |name: &str| program.env.get(name).map_or("", String::as_str);
        let mut found = Self::of_program(program.name.as_ref(), variable("PATH").as_ref());
        // A script or a file of settings that the adapter's arguments name.
        let values = program.args.iter().filter_map(|arg| arg.rsplit('=').next()).map(Path::new);
        for file in values.filter(|path| path.is_absolute() && path.is_file()) {
            found.add(file);
        }
        let home = Path::new(variable("HOME"));
        let too_wide = [home.to_owned(), home.join(".local/share"), "/usr/local".into()];
        found.paths.retain(|path| !too_wide.iter().any(|folder| folder.starts_with(path)));
        found
    }

    fn of_program(program: &Path, path: &OsStr) -> Self {
        // Only an image can have it.
        if program.is_relative() {
            return Self::default();
        }
        let real = program.canonicalize().unwrap_or(program.into());
        let mut found = Self { real: real.clone(), ..Self::default() };
        found.add(program);
        if let Some(interpreter) = interpreter(&real, path) {
            found.add(&interpreter);
            let interpreter = interpreter.canonicalize().unwrap_or(interpreter);
            let folder = interpreter.parent().unwrap_or(&interpreter);
            let prefix = folder.parent().filter(|_| folder.ends_with("bin"));
            found.paths.extend(prefix.iter().flat_map(|it| [it.join("bin"), it.join("lib")]));
            found.programs.push(folder.into());
            found.interpreter = Some(interpreter.clone());
            // Some installers put a script beside the packages that it starts.
            found.paths.push(real.with_file_name("node_modules"));
        }
        found
    }

    fn add(&mut self, file: &Path) {
        let Ok(real) = file.canonicalize() else { return };
        // A package's dependencies may lie beside it, so this takes the outermost such folder.
        let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        let is_marked = |folder: &&Path| PACKAGE_MARKS.iter().any(|it| folder.join(it).is_file());
        let marked = [file, &real].into_iter().filter_map(|it| it.ancestors().nth(2));
        self.paths.extend(marked.filter(is_marked).chain(packages).map(PathBuf::from));
        self.paths.push(real);
    }
}

/// The program that a script's first line names.
fn interpreter(script: &Path, path: &OsStr) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(SHEBANG_BYTES).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let mut words = start.lines().next()?.split_whitespace();
    match words.next()? {
        first if first.ends_with("/env") => {
            find_program(words.find(|word| !word.starts_with('-') && !word.contains('='))?, path)
        }
        first => Some(first.into()),
    }
}
