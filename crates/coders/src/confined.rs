//! The command that starts a CLI in a sandbox.

use std::path::Path;

use volery_sandbox::{Program, ProxyLink, SandboxCommand};
use volery_spec::NotReady;

use crate::engine::CliKind;
use crate::{CliSandbox, Launch};

/// Linux's limit on one argument, which the script is.
const MAX_SCRIPT_BYTES: usize = (128 << 10) - 1;

impl CliSandbox {
    /// The variables by which the CLI's commands find the proxy, and trust it.
    pub(crate) fn proxy_variables(&self) -> Vec<(String, String)> {
        self.command.proxy.iter().flat_map(ProxyLink::variables).collect()
    }

    /// `program` is one of the launch's command lines.
    pub fn command_for(
        &self,
        program: &Program,
        launch: &Launch,
    ) -> Result<SandboxCommand, NotReady> {
        let kind = CliKind::of(&launch.kind, &launch.adapter)?;
        let mut command = self.command.clone();
        command.env.extend(program.env.clone());
        // No setting may lead it past the proxy, where it would find nothing.
        let usual = self.proxy_variables();
        command.env.retain(|(name, _)| !name.eq_ignore_ascii_case("all_proxy"));
        command.env.extend(usual.clone());

        let folders = launch.server.command.parent().into_iter();
        let folders = folders.chain(self.installation.programs.iter().map(Path::new));
        let mut lines = vec![self.choose_program(program)?];
        for folder in folders {
            lines.push(format!("PATH=\"$PATH\":{}", quote(&folder.to_string_lossy())?));
        }
        // Nothing tells the requests of an unknown program from those of its commands.
        if !matches!(kind, CliKind::Acp | CliKind::Command) {
            let mut undoing = String::new();
            for (name, value) in usual.iter().filter(|(_, value)| value.starts_with("http://")) {
                let quiet = quote(&self.quiet_proxy)?;
                lines.push(format!("export {name}={quiet}"));
                undoing += &format!("[ \"${name}\" != {quiet} ] || export {name}={value}\n");
            }
            // Git would first try without the account, which is what marks the address.
            lines.push("export GIT_HTTP_PROXY_AUTHMETHOD=basic".into());
            let file = quote(&launch.write("commands.sh", &undoing)?)?;
            lines.extend(match kind {
                CliKind::Claude => {
                    Some(format!("export CLAUDE_ENV_FILE={file} CLAUDE_CODE_TMPDIR=\"$TMPDIR\""))
                }
                // It has a setting for this.
                CliKind::Codex => None,
                _ => Some(format!("export BASH_ENV={file}")),
            });
        }
        let args = program.args.iter().map(|arg| quote(arg)).collect::<Result<Vec<_>, _>>()?;
        lines.push(format!("exec \"$program\" {}", args.join(" ")));
        command.script = lines.join("\n");
        match command.script.len() > MAX_SCRIPT_BYTES {
            true => Err("its command line is over 128 KiB: shorten its instructions".into()),
            false => Ok(command),
        }
    }

    /// Shell code that sets `program`.
    fn choose_program(&self, program: &Program) -> Result<String, NotReady> {
        let real = quote(&self.installation.real.to_string_lossy())?;
        let Some(name) = &self.installation.name_in_image else {
            // Its usual name may be a link in a folder that the sandbox does not see.
            let usual = quote(&program.name)?;
            return Ok(format!("program={usual}\n[ -x \"$program\" ] || program={real}"));
        };
        let missing = quote(&format!("neither the image nor this machine has {name}"))?;
        // An agent can write to the folder that is last on the `PATH`.
        let own = format!("$(PATH=${{PATH%:\"$HOME\"/.local/bin}}; command -v {})", quote(name)?);
        let (first, second) = if name.contains('/') { (real, quote(name)?) } else { (own, real) };
        Ok(format!(
            "program={first}\n[ -x \"$program\" ] || program={second}\n\
             [ -x \"$program\" ] || {{ echo {missing} >&2; exit 127; }}"
        ))
    }
}

fn quote(word: &str) -> Result<String, NotReady> {
    shlex::try_quote(word).map(Into::into).map_err(|_| "an argument holds a NUL character".into())
}
