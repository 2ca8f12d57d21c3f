//! The commands of `worktree.setup`.

use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use volery_sandbox::{Program, Tethered};

use crate::disk::building_lock;
use crate::error::at;
use crate::{Error, Plan};

const TIME_LIMIT: Duration = Duration::from_secs(600);
const KEPT_BYTES: usize = 4000;
/// The tether's last line.
const SUCCESS: &str = "(it exited with code 0)";
const TERMINATED: [&str; 2] = ["(it was ended by signal 15)", "(it exited with code 143)"];

pub(crate) async fn run(command: &str, plan: &Plan) -> Result<(), Error> {
    let program = Program {
        name: "/bin/sh".into(),
        args: vec!["-c".into(), format!("exec 2>&1 </dev/null; {command}")],
        cwd: plan.path.clone(),
        env: plan.env.clone(),
    };
    let Tethered { stdout, mut tether, .. } =
        program.start_alone(&building_lock(&plan.path)).await.map_err(at(&plan.path))?;
    let (mut output, mut ending) = (Vec::new(), Vec::new());
    let reading =
        async { tokio::join!(keep_tail(stdout, &mut output), keep_tail(&mut tether, &mut ending)) };
    let ending = match tokio::time::timeout(TIME_LIMIT, reading).await {
        Ok(_) => String::from_utf8_lossy(&ending).trim().to_owned(),
        Err(_) => "(it was stopped after 10 minutes)".into(),
    };
    if ending == SUCCESS {
        return borrowed_environment(&plan.path).map_or(Ok(()), |it| Err(Error::LinkedVenv(it)));
    }
    if TERMINATED.contains(&&*ending) {
        return Err(Error::Signalled(command.into()));
    }
    let output = String::from_utf8_lossy(&output).trim_end().to_owned();
    Err(Error::Setup { command: command.into(), ending, output })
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

async fn keep_tail(mut source: impl AsyncRead + Unpin, tail: &mut Vec<u8>) {
    tail.reserve(8 * KEPT_BYTES);
    while source.read_buf(tail).await.is_ok_and(|count| count > 0) {
        tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
    }
}
