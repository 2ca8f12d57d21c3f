//! The grouped help, shell completions and man pages, made from the definition of the command line.

mod groups;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Command, Subcommand, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use volery_project::at;

pub use self::groups::with_groups;
use crate::exit::Failure;

const CLOSING_SECTIONS: &str = include_str!("sections.roff");
const DESCRIPTION: &str = "Volery runs teams of agents that are declared in YAML and Markdown. Their tools run in a sandbox, \
spend is reserved before each model call, and a journal lets the work go on after a crash.";
const BASH_FILES: &str = r#"
# Options only after a dash. With nothing else to offer, bash completes file names.
_volery_or_files() {
    _volery "$@"
    [[ $2 == -* ]] && return 0
    local word words=("${COMPREPLY[@]}")
    COMPREPLY=()
    for word in "${words[@]}"; do
        [[ $word == -* ]] || COMPREPLY+=("$word")
    done
}
complete -F _volery_or_files -o bashdefault -o default volery
"#;

#[derive(Debug, Subcommand)]
pub enum HelpVerb {
    /// Print a shell's completion script
    Completions {
        /// The shell to print it for
        shell: Shell,
    },
    /// Print the man page, or write one for every command
    Man {
        /// Write all the pages into this folder, such as ~/.local/share/man/man1
        #[arg(value_hint = ValueHint::DirPath)]
        folder: Option<PathBuf>,
    },
}

pub fn command(verb: HelpVerb, volery: Command) -> Result<(), Failure> {
    let mut volery = volery.disable_help_subcommand(true);
    volery.build();
    // The text is buffered, because the generator panics if it writes to a closed pipe.
    let mut text = Vec::new();
    match verb {
        HelpVerb::Completions { shell } => {
            clap_complete::generate(shell, &mut volery, "volery", &mut text);
            if shell == Shell::Bash {
                text.extend(BASH_FILES.bytes());
            }
        }
        HelpVerb::Man { folder: None } => text = page(&volery)?,
        HelpVerb::Man { folder: Some(folder) } => {
            fs::create_dir_all(&folder)
                .and_then(|()| write_pages(&volery, &folder))
                .map_err(at(&folder))?;
        }
    }
    Ok(io::stdout().write_all(&text)?)
}

fn write_pages(command: &Command, folder: &Path) -> io::Result<()> {
    fs::write(folder.join(Man::new(command.clone()).get_filename()), page(command)?)?;
    command.get_subcommands().try_for_each(|inner| write_pages(inner, folder))
}

fn page(command: &Command) -> io::Result<Vec<u8>> {
    let is_top = command.get_name() == "volery";
    let mut command = command.clone();
    if is_top {
        // The closing sections replace the text at the end of `volery --help`.
        command = command.after_help(None::<&str>).long_about(DESCRIPTION);
    }
    // The generator's own synopsis shows every option as a flag.
    let usage = command.render_usage().to_string().replacen("Usage: ", "", 1);
    let source = concat!("Volery ", env!("CARGO_PKG_VERSION"));
    // An empty date would shift the fields after it.
    let man = Man::new(command.clone().override_usage(usage))
        .date("\\&")
        .source(source)
        .manual("Volery Manual");
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    // Without a long description, this section would only repeat the NAME line.
    if command.get_long_about().is_some() {
        man.render_description_section(&mut page)?;
    }
    man.render_options_section(&mut page)?;
    if is_top {
        groups::man_section(&command).to_writer(&mut page)?;
    } else if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    if command.get_after_help().or(command.get_after_long_help()).is_some() {
        man.render_extra_section(&mut page)?;
    }
    page.extend(if is_top { CLOSING_SECTIONS } else { ".SH SEE ALSO\n.BR volery (1)\n" }.bytes());
    Ok(page)
}
