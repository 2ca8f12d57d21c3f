//! Keeps denied paths from a program that otherwise has all of the user's rights.

use std::io;
use std::path::Path;

use crate::denied::Denied;
use crate::layout::{Access, FileView, Layout};
use crate::local::{BUBBLEWRAP_REMEDY, Local};
use crate::machine::system_program;
use crate::mounts::real_mounts;
use crate::program::Program;

/// The start of a command line that hides the denied paths from the rest of it.
#[derive(Debug, Clone, Default)]
pub struct Masks(Vec<String>);

impl Masks {
    /// For the paths that exist now. Where bubblewrap does not work, it fails if any lies in the
    /// first workspace or fits an absolute pattern. `view` gives the aliases that patterns may use. Blocks.
    pub fn of(denied: &Denied, view: &FileView) -> io::Result<Self> {
        let Some((layout, _)) = close(denied, view)? else { return Ok(Self::default()) };
        let Err(why) = Local::bubblewrap() else { return Self::for_layout(&layout) };
        let workspaces = denied.workspaces.iter().take(1).cloned().collect();
        match close(&Denied { workspaces, ..denied.clone() }, view)? {
            None => Ok(Self::default()),
            Some((_, path)) => Err(io::Error::other(format!(
                "a rule under `deny` covers {path}, and only bubblewrap can keep a coding CLI \
                 from it. That does not work here: {why}. {BUBBLEWRAP_REMEDY} Or move that path \
                 elsewhere, or put the rule under `ask`"
            ))),
        }
    }

    pub fn around(&self, program: &Program) -> Program {
        let mut words = self.0.iter().chain([&program.name]).chain(&program.args).cloned();
        let (cwd, env) = (program.cwd.clone(), program.env.clone());
        Program { name: words.next().unwrap_or_default(), args: words.collect(), cwd, env }
    }

    fn for_layout(layout: &Layout) -> io::Result<Self> {
        let text = |path: &Path| {
            let not_text = || io::Error::other(format!("{} is not valid UTF-8", path.display()));
            path.to_str().map(str::to_owned).ok_or_else(not_text)
        };
        let mut words = vec![text(&system_program("bwrap").unwrap_or_default())?];
        for (path, mount) in real_mounts(layout) {
            let is_tracked = layout.tracked.contains(&path);
            let (is_folder, path) = (path.is_dir(), text(&path)?);
            let option: &[&str] = match mount.access {
                Access::Write => &["--dev-bind", &path],
                Access::Hidden if is_folder && is_tracked => {
                    &["--perms", "0444", "--tmpfs", &path, "--remount-ro"]
                }
                Access::Hidden if is_folder => &["--tmpfs", &path, "--remount-ro"],
                Access::Hidden => &["--ro-bind", "/dev/null"],
                Access::Read | Access::Protected => &["--ro-bind", &path],
            };
            words.extend(option.iter().map(|word| word.to_string()).chain([path.clone()]));
        }
        words.push("--".into());
        Ok(Self(words))
    }
}

/// The layout with the denied paths closed, and the first such path. `None` if there is none.
fn close(denied: &Denied, view: &FileView) -> io::Result<Option<(Layout, String)>> {
    if denied.is_empty() {
        return Ok(None);
    }
    let mut layout = Layout::default();
    layout.aliases = Layout::of(view)?.aliases;
    layout.add("/".into(), Access::Write);
    for workspace in &denied.workspaces {
        layout.add(layout.locate(workspace)?, Access::Write);
    }
    let closed = denied.close(&mut layout)?;
    Ok(closed.paths.first().map(|path| (layout, path.display().to_string())))
}
