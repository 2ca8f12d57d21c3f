//! A confined CLI's private home. It has the user's settings, instructions and skills, and none of
//! their sign-ins or histories. The settings are written anew for each launch, and whatever else the
//! CLI keeps there lasts.

mod claude;
mod codex;
mod imports;
mod plan;
mod table;
mod write;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use self::plan::CliHome;
use self::table::{COMMON_SKILLS, HomeLayout, LEFT_OUT};
use crate::engine::{CliKind, own_vendor};
use crate::{Launch, opencode};
use volery_spec::NotReady;

impl CliHome {
    /// Reads the user's files. `launch` still has the user's environment. `written` are the variables
    /// that the configuration gives the CLI, and `checkout` is the folder that the user works in.
    pub fn gather(
        launch: &Launch,
        written: &BTreeMap<String, String>,
        checkout: &Path,
    ) -> Result<Self, NotReady> {
        let kind = CliKind::of(&launch.kind, &launch.adapter)?;
        let variable = |name: &str| launch.env.get(name).filter(|value| !value.is_empty());
        let user_home = variable("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        let user_home = user_home.ok_or("`HOME` is not set")?;
        let folder_of = |layout: &HomeLayout| match variable("XDG_CONFIG_HOME") {
            Some(top) if let Some(rest) = layout.folder.strip_prefix(".config/") => {
                Path::new(top).join(rest)
            }
            _ => variable(layout.moved_by).map_or(user_home.join(layout.folder), PathBuf::from),
        };
        let mut home = Self::default();
        for layout in table::ALL {
            let others = layout.private.iter().map(|name| user_home.join(name));
            home.private.extend(others.chain([folder_of(layout)]).filter(|it| it.is_absolute()));
        }
        if let Some(layout) = table::of(kind) {
            home.user_folder = folder_of(layout);
            home.take_variables(launch, layout);
            home.take_files(layout)?;
            home.share(&user_home, "".as_ref(), &format!("{COMMON_SKILLS}/*"));
        }
        match kind {
            CliKind::Claude => claude::gather(&mut home, launch, &user_home, checkout)?,
            CliKind::Codex => codex::gather(&mut home, launch, checkout)?,
            _ => {}
        }
        home.env.extend(written.clone());
        home.env.retain(|name, _| !LEFT_OUT.contains(&name.as_str()));
        // A link among the user's skills must not open their home, or a CLI's whole folder.
        let closed: Vec<_> = home.private.iter().chain([&user_home]).cloned().collect();
        let closed: Vec<_> = closed.iter().flat_map(|path| path.canonicalize()).collect();
        let is_narrow = |real: PathBuf| !closed.iter().any(|path| path.starts_with(&real));
        home.shared.retain(|path| path.canonicalize().is_ok_and(is_narrow));
        Ok(home)
    }

    fn take_variables(&mut self, launch: &Launch, layout: &HomeLayout) {
        let vendor = own_vendor(&launch.kind, launch.model.as_deref());
        let of_vendor = vendor.iter().flat_map(|it| [it.key_variables, it.url_variables]).flatten();
        let starts: Vec<_> = layout.variables.iter().chain(of_vendor).collect();
        let is_own = |name: &String| starts.iter().any(|start| name.starts_with(**start));
        self.env.extend(launch.env.clone().into_iter().filter(|(name, _)| is_own(name)));
    }

    fn take_files(&mut self, layout: &HomeLayout) -> Result<(), NotReady> {
        let (from, to) = (self.user_folder.clone(), Path::new(layout.folder));
        layout.shared.iter().for_each(|pattern| self.share(&from, to, pattern));
        for name in layout.settings.iter().filter(|name| from.join(name).exists()) {
            let mut settings = plan::read(&from.join(name), opencode::parse)?;
            for key in ["mcpServers", "mcp"] {
                self.leave_out_credentials(settings.get_mut(key));
            }
            self.files.insert(to.join(name), settings.to_string());
        }
        Ok(())
    }

    /// Whether this entry at the top of a private home holds a CLI's conversations.
    pub fn has_conversations(home: &Path, entry: &Path) -> bool {
        let own = table::ALL.iter().flat_map(|it| it.private.iter().chain([&it.folder]));
        own.map(|path| home.join(path)).any(|path| path.starts_with(entry) && path.exists())
    }

    /// Puts the files and links in the private home. Blocks.
    pub fn write(&mut self, home: &Path) -> Result<(), NotReady> {
        claude::approve_key(self);
        let files = self.files.iter().map(|(path, text)| (path, write::HomeEntry::File(text)));
        let links = self.links.iter().map(|(path, real)| (path, write::HomeEntry::Link(real)));
        let real = home.canonicalize().map_err(|error| format!("{}: {error}", home.display()))?;
        Ok(links.chain(files).try_for_each(|(path, entry)| {
            write::put(&real, path, &entry)
                .map_err(|error| format!("cannot write {}: {error}", home.join(path).display()))
        })?)
    }
}
