//! The commands of `worktree.setup`.

use std::path::Path;
use std::time::Duration;

use volery_sandbox::{ExitStatus, ProcessOutput, Program, SpawnOptions, exit_note};
use volery_spec::text::tail;

use crate::disk::building_lock;
use crate::error::at;
use crate::{CreateOptions, Error};

const TIME_LIMIT: Duration = Duration::from_secs(600);
const KEPT_BYTES: usize = 4000;
const SIGTERM: i32 = 15;

pub(crate) async fn run(command: &str, plan: &CreateOptions) -> Result<(), Error> {
    let program = Program {
        name: "/bin/sh".into(),
        args: vec!["-c".into(), format!("exec 2>&1 </dev/null; {command}")],
        cwd: plan.path.clone(),
        env: plan.env.clone(),
    };
    let options = SpawnOptions::captured(KEPT_BYTES).with_timeout(TIME_LIMIT);
    let child = program.spawn_exclusive(&building_lock(&plan.path), options);
    let (exit, stdout, stderr) = match child.map_err(at(&plan.path))?.wait_with_output().await {
        Ok(ProcessOutput { status, stdout, stderr, .. }) => (Ok(status), stdout, stderr),
        Err(error) => (Err(error), Default::default(), Default::default()),
    };
    let how = match exit {
        Ok(status) if status.is_success() => {
            return borrowed_environment(&plan.path)
                .map_or(Ok(()), |it| Err(Error::LinkedVenv(it)));
        }
        Ok(status) if status.shell_code() == Some(128 + SIGTERM) => {
            return Err(Error::Signalled(command.into()));
        }
        Ok(ExitStatus::TimedOut) => "(it was stopped after 10 minutes)".into(),
        // Only the shell's own complaints, such as a syntax error, reach standard error.
        _ => format!("{}\n{}", tail(stderr.end(), KEPT_BYTES), exit_note(&exit)).trim().into(),
    };
    let output = tail(stdout.end(), KEPT_BYTES).trim_end().to_owned();
    Err(Error::Setup { command: command.into(), how, output })
}

/// A link to a Python environment elsewhere. With an editable install it imports the code of the
/// checkout that it was made in, so the tests would pass whatever the worktree holds.
fn borrowed_environment(top: &Path) -> Option<String> {
    let top = top.canonicalize().ok()?;
    let mut entries = std::fs::read_dir(&top).ok()?.flatten().map(|entry| entry.path());
    let link = entries.find(|path| {
        path.join("pyvenv.cfg").is_file()
            && path.canonicalize().is_ok_and(|real| !real.starts_with(&top))
    })?;
    Some(link.file_name()?.to_string_lossy().into())
}
