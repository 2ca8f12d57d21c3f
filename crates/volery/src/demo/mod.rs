//! `volery demo`: an ordinary project with a scripted model, written out and run afresh.

use std::fs;

use volery_config::Source;
use volery_project::trust::Trust;
use volery_project::{Home, at};

use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::Context;
use crate::run::RunArgs;

const NAME: &str = "volery-demo";
const FILES: [(&str, &str); 4] = [
    ("team.yaml", include_str!("team.yaml")),
    ("script.yaml", include_str!("script.yaml")),
    ("leap.sh", include_str!("leap.sh")),
    ("test.sh", include_str!("test.sh")),
];

pub async fn command(context: &Context) -> Result<Exit, Failure> {
    let folder = Home::from_env()?.path().join("demo");
    fs::create_dir_all(&folder).map_err(at(&folder))?;
    for (name, text) in FILES {
        fs::write(folder.join(name), text).map_err(at(&folder))?;
    }
    note(format_args!(
        "The model in this demo is scripted: its replies come from a file, and no provider is called.\n\
         The tools, the sandbox and the journal are real. The files are in {}.\n",
        folder.display()
    ));
    // Trust only the demo's own setting, and nothing else that someone may have put in the folder.
    let loaded = context.load(&Source::at(folder.join("team.yaml")))?;
    let own = loaded.risks.iter().filter(|risk| risk.setting == "permissions.ask");
    Trust::of(&loaded.root)?.grant(own)?;
    let context = Context::new(Some(NAME.into()), context.output)?;
    let args = RunArgs { file: Some(folder.join("team.yaml")), new: true, ..RunArgs::default() };
    let exit = crate::run::command(&context, args).await?;
    note(format_args!(
        "\nTo see what happened: `volery status {NAME}`, `volery messages -p {NAME}`, `volery history -p {NAME} developer`."
    ));
    Ok(exit)
}
