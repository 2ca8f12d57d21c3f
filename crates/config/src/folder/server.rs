//! `server/config.yaml`, and the environment variables that override it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::json;
use volery_spec::Spec;

use super::FolderReader;
use super::policy::PolicyLimit;
use super::search_paths::{config_folders, path_in};
use crate::report::{ProblemSubject, Reporter};
use crate::root::{real, resolve};
use crate::settings::{Cursor, Setting};
use crate::shape::Shape;
use crate::{DiagnosticLevel, Diagnostics, Env};

pub(crate) const FILE: &str = "config.yaml";
pub(crate) const DEFAULT_DATA_DIR: &str = "state";
const DEFAULT_RETRIES: u32 = 5;
pub(crate) const DEFAULT_STATIC_DIR: &str = "web/dist";
const ADDRESS_FORM: &str = "an address such as `127.0.0.1:8080` or `:8080`";

static SERVER: LazyLock<Shape> = LazyLock::new(|| {
    let keys = [
        ("listen_addr", Shape::Parsed(listen_address)),
        ("data_dir", Shape::Text),
        ("frontend_mode", Shape::Choice(vec!["embed".into(), "dir".into()])),
        ("static_dir", Shape::Text),
        ("start_timeout", Shape::SPAN),
        ("lease_ttl", Shape::SPAN),
        ("watch", Shape::of_spec().child("watch").clone()),
    ];
    Shape::section(keys.into_iter().chain(PolicyLimit::ALL.map(PolicyLimit::field)), &[])
});

/// The host, if one is written, and the port.
pub(crate) fn split_address(text: &str) -> Option<(Option<String>, u16)> {
    let (host, port) = text.rsplit_once(':')?;
    let bare = Some(host.trim_matches(['[', ']']).to_owned()).filter(|host| !host.is_empty());
    (host.is_empty() || url::Host::parse(host).is_ok()).then_some((bare, port.parse().ok()?))
}

fn listen_address(text: &str) -> Result<String, &'static str> {
    split_address(text).map(|_| text.into()).ok_or(ADDRESS_FORM)
}

/// What `server/config.yaml` and its variables say about serving. No journal pins these.
#[derive(Debug, Default, PartialEq)]
pub struct Serving {
    /// `:8080` gives only a port.
    pub host: Option<String>,
    pub port: Option<u16>,
    /// Set by `frontend_mode: dir`.
    pub static_dir: Option<PathBuf>,
}

pub(crate) fn read(root: &Path, env: Env, report: &mut Reporter) -> Vec<Setting> {
    let files = config_folders(root, env).into_iter().map(|it| it.join("server").join(FILE));
    files
        .filter(|file| file.symlink_metadata().is_ok())
        .filter_map(|file| FolderReader::new(env, report).yaml(&file, &SERVER, FILE))
        .collect()
}

/// The variables apply also to a root with no config folder.
pub fn serving(root: &Path, env: Env) -> Result<Serving, Diagnostics> {
    let mut report = Reporter::new(root);
    let files = read(root, env, &mut report);
    let setting = |key: &str, variable: &str| {
        let written =
            || files.iter().find_map(|it| Some(Cursor::top(Some(it)).get(key).text()?.into()));
        env(variable).filter(|value| !value.trim().is_empty()).or_else(written)
    };
    let mut serving = Serving::default();
    match setting("listen_addr", "LISTEN_ADDR").as_deref().map(split_address) {
        Some(Some((host, port))) => (serving.host, serving.port) = (host, Some(port)),
        Some(None) => {
            report.error(ProblemSubject::Project, format!("LISTEN_ADDR must be {ADDRESS_FORM}"));
        }
        None => {}
    }
    match setting("frontend_mode", "FRONTEND_MODE").as_deref() {
        None | Some("embed") => {}
        Some("dir") => {
            let folder = setting("static_dir", "STATIC_DIR").unwrap_or(DEFAULT_STATIC_DIR.into());
            let base = path_in("PROJECT_ROOT", root, env).unwrap_or(root.into());
            serving.static_dir = Some(real(&resolve(&base, folder.as_ref(), env)));
        }
        Some(_) => {
            report.error(ProblemSubject::Project, "FRONTEND_MODE must be `embed` or `dir`");
        }
    }
    if report.has_errors() { Err(report.finish(DiagnosticLevel::Error)) } else { Ok(serving) }
}

/// Where the project at `root` keeps its state, if its config folder or `DATA_DIR` says so.
pub fn state_home(root: &Path, env: Env) -> Option<PathBuf> {
    config_folders(root, env).iter().find_map(|folder| data_dir(folder, env))
}

pub(super) fn data_dir(config: &Path, env: Env) -> Option<PathBuf> {
    let file = config.join("server").join(FILE);
    let server = FolderReader::new(env, &mut Reporter::default()).yaml(&file, &SERVER, FILE);
    let (folder, _) = written_data_dir(config, Cursor::top(server.as_ref()), env)?;
    (folder != real(config).join(DEFAULT_DATA_DIR)).then_some(folder)
}

fn written_data_dir(config: &Path, server: Cursor, env: Env) -> Option<(PathBuf, ProblemSubject)> {
    let at = server.get("data_dir");
    let in_file = || Some((real(&resolve(config, at.text()?.as_ref(), env)), at.into()));
    path_in("DATA_DIR", config, env)
        .map(|folder| (folder, ProblemSubject::Project))
        .or_else(in_file)
}

/// Lets `PROJECT_ROOT` move the workspace of a project that has a config folder.
pub fn move_workspace(spec: &mut Spec, root: &Path, env: Env) {
    if spec.project_root.is_none() {
        spec.project_root = path_in("PROJECT_ROOT", root, env);
    }
}

impl FolderReader<'_> {
    pub(super) fn server(&mut self, config: &Path) {
        let mut server = None;
        for (name, file) in self.unread(&config.join("server")) {
            if name == FILE {
                server = self.yaml(&file, &SERVER, FILE);
            } else {
                self.report.notice(&*file, "this file is not read").suggest(&name, [FILE]);
            }
        }
        self.unused_settings(Cursor::top(server.as_ref()));
        self.state_notice(config, Cursor::top(server.as_ref()));
        if let Some(server) = server {
            self.process_settings(server);
        }
    }

    fn unused_settings(&mut self, server: Cursor) {
        for (key, reason) in [
            ("start_timeout", "a turn waits for as long as it must"),
            ("lease_ttl", "work is recovered from the journal, and holds no lease"),
        ] {
            if server.get(key).is_written() {
                self.report
                    .notice(server.get(key).key(), format!("`{key}` has no effect: {reason}"));
            }
        }
    }

    fn state_notice(&mut self, config: &Path, server: Cursor) {
        let Some((folder, subject)) = written_data_dir(config, server, self.env) else { return };
        let help = "not every sandbox can hide a part of the workspace from commands";
        if folder == real(config).join(DEFAULT_DATA_DIR) {
            let message =
                "the data folder `state` is not used: state is kept outside the workspace";
            self.report.notice(subject, message).help(help);
        } else if config.parent().is_some_and(|root| folder.starts_with(root)) {
            let message = "the data folder lies in the workspace, where agents may reach it";
            self.report.notice(subject, message).help(help);
        }
    }

    fn process_settings(&mut self, mut server: Setting) {
        for limit in PolicyLimit::ALL {
            let (section, key) = limit.keys();
            let Some(mut section) = server.take(section) else { continue };
            let value = match (section.take_if_zero(key), limit) {
                (Some(zero), PolicyLimit::Retries) => Some(zero.with_value(json!(DEFAULT_RETRIES))),
                _ => section.take(key),
            };
            if let Some(value) = value {
                self.add(&["limits", key], value);
            }
        }
        let Some(mut watch) = server.take("watch") else { return };
        for key in ["enabled", "debounce"] {
            if let Some(value) = watch.take(key) {
                self.add(&["watch", key], value);
            }
        }
    }
}
