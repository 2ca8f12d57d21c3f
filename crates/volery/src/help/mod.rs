//! Shell completions and man pages, made from the definition of the command line.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory, Subcommand, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use volery_runtime::at;

use crate::args::Cli;
use crate::exit::Failure;

const CLOSING_SECTIONS: &str = include_str!("sections.roff");

#[derive(Debug, Subcommand)]
pub enum HelpVerb {
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Print the man page, or write one for every command
    Man {
        /// Write all the pages here, such as ~/.local/share/man/man1
        #[arg(value_hint = ValueHint::DirPath)]
        folder: Option<PathBuf>,
    },
}

pub fn command(verb: HelpVerb) -> Result<(), Failure> {
    let mut volery = Cli::command().disable_help_subcommand(true);
    volery.build();
    // The generator panics on a closed pipe.
    let mut text = Vec::new();
    match verb {
        HelpVerb::Completions { shell } => {
            clap_complete::generate(shell, &mut volery, "volery", &mut text);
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
    // The closing sections say all that the top's help ends with.
    let command = if is_top { command.clone().after_help(None::<&str>) } else { command.clone() };
    let source = concat!("Volery ", env!("CARGO_PKG_VERSION"));
    let mut page = Vec::new();
    // An empty date would shift the fields after it.
    Man::new(command).date("\\&").source(source).manual("Volery Manual").render(&mut page)?;
    page.extend(if is_top { CLOSING_SECTIONS } else { ".SH SEE ALSO\n.BR volery (1)\n" }.bytes());
    Ok(page)
}
