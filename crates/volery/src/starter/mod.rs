//! `volery init` with no file: writes a config folder that works as it is.
//!
//! Nothing is written unless the whole project loads with it. A key's variable is named, and its
//! value is only tested for being set.

mod choice;
mod trial;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use volery_config::{Env, Source};

use self::choice::{Choice, is_set};
use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;

const AGENTS: [(&str, &str); 3] = [
    ("main", include_str!("files/main.md")),
    ("explorer", include_str!("files/explorer.md")),
    ("worker", include_str!("files/worker.md")),
];

const TOOLS: [(&str, &str); 4] = [
    ("http", include_str!("files/http.yaml")),
    ("web_search", include_str!("files/web_search.yaml")),
    ("wikipedia", include_str!("files/wikipedia.yaml")),
    ("kb", include_str!("files/kb.yaml")),
];

#[derive(Debug, clap::Args)]
pub struct StarterArgs {
    /// A built-in vendor, or a name for --base-url [default: the one whose key is set]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The model of every agent, as ID or VENDOR/ID [default: the vendor's, cheaper for sub-agents]
    #[arg(long)]
    model: Option<String>,
    /// An OpenAI-compatible server, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The environment variable that holds the key
    #[arg(long, value_name = "VARIABLE")]
    env: Option<String>,
    /// Also enable HTTP requests, web search, Wikipedia and the knowledge base
    #[arg(long)]
    tools: bool,
    /// List the files without writing them
    #[arg(long)]
    dry_run: bool,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

#[derive(Serialize)]
struct Planned {
    /// From the root.
    path: PathBuf,
    action: Action,
    #[serde(skip)]
    text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    Replace,
    Keep,
}

pub fn command(context: &Context, args: StarterArgs) -> Result<(), Failure> {
    let env: Env = &|name| std::env::var(name).ok();
    let choice = Choice::make(&args, env).map_err(Failure::usage)?;
    let plan = plan(context, &args, &choice);
    let changes: Vec<_> = plan.iter().filter(|file| file.action != Action::Keep).collect();
    trial::load(&context.cwd, &changes, env).inspect_err(|_| {
        note("Nothing was written, since the project would not load:\n");
    })?;
    if !args.dry_run {
        changes.iter().try_for_each(|file| file.write(&context.cwd))?;
    }
    context.output.list(&plan, |file| {
        let verb = match (file.action, args.dry_run) {
            (Action::Create, false) => "created",
            (Action::Create, true) => "would create",
            (Action::Replace, false) => "replaced",
            (Action::Replace, true) => "would replace",
            (Action::Keep, _) => "kept",
        };
        format!("{verb} {}", file.path.display())
    })?;
    if changes.len() < plan.len() {
        note("What was there is kept. --force replaces it.");
    }
    if !args.dry_run {
        note(next_step(&choice, &changes, env));
    }
    Ok(())
}

fn next_step(choice: &Choice, changes: &[&Planned], env: Env) -> String {
    if !changes.iter().any(|file| file.path.ends_with("agents/main.md")) {
        return "Next: volery chat".into();
    }
    let uses = format!("The assistant uses {}/{}", choice.provider, choice.model);
    match &choice.key_variable {
        Some(name) if is_set(name, env) => {
            format!("{uses}, with the key in {name}.\nNext: volery chat")
        }
        Some(name) => format!("{uses}.\nNext: set {name}, then run volery chat"),
        None => format!("{uses}.\nNext: volery chat"),
    }
}

fn plan(context: &Context, args: &StarterArgs, choice: &Choice) -> Vec<Planned> {
    let root = &context.cwd;
    let is_openheron = root.join(".openheron").is_dir() && !root.join(".volery").is_dir();
    let folder = Path::new(if is_openheron { ".openheron" } else { ".volery" });
    let existing = context.load(&Source { file: None, cwd: root.clone(), name: None }).ok();
    let existing = existing.filter(|loaded| root.canonicalize().is_ok_and(|it| it == loaded.root));
    let planned = |(name, text): (String, String)| {
        let path = folder.join(name);
        let action = match root.join(&path).symlink_metadata() {
            Ok(_) if args.force => Action::Replace,
            Ok(_) => Action::Keep,
            Err(_) => Action::Create,
        };
        Planned { path, action, text }
    };
    // A second definition of an agent would clash with the first.
    let is_defined_elsewhere = |file: &Planned| {
        let id = file.path.file_stem().unwrap_or_default().to_string_lossy();
        file.action == Action::Create
            && file.path.starts_with(folder.join("agents"))
            && existing.as_ref().is_some_and(|loaded| loaded.spec.agents.contains_key(&*id))
    };
    let files = files(root, args, choice).into_iter().map(planned);
    files.filter(|file| !is_defined_elsewhere(file)).collect()
}

/// Each with its path in the config folder.
fn files(root: &Path, args: &StarterArgs, choice: &Choice) -> Vec<(String, String)> {
    let Choice { provider, model, helper_model, .. } = choice;
    let mut files = Vec::from(AGENTS.map(|(id, text)| {
        let text = text
            .replace("{model}", &scalar(&format!("{provider}/{model}")))
            .replace("{helper_model}", &scalar(&format!("{provider}/{helper_model}")));
        (format!("agents/{id}.md"), text)
    }));
    if let Some(profile) = &choice.profile {
        let key = choice.key_variable.as_ref().map(|name| format!("api_key: ${{{name}}}"));
        let text = include_str!("files/profile.yaml")
            .replace("{provider}", provider)
            .replace("{type}", profile.label)
            .replace("{api_key}", key.as_deref().unwrap_or("# api_key: ${MY_KEY}"))
            .replace("{id}", &scalar(model))
            .replace("{base_url}", &scalar(&profile.base_url));
        files.push((format!("llm/{provider}.yaml"), text));
    }
    files.push(("policy/permissions.yaml".into(), include_str!("files/permissions.yaml").into()));
    if args.tools {
        let corpus = ["docs", "doc", "notes"].into_iter().find(|name| root.join(name).is_dir());
        files.extend(TOOLS.map(|(name, text)| {
            (format!("tools/{name}.yaml"), text.replace("{corpus}", corpus.unwrap_or("\"\"")))
        }));
    }
    files
}

/// `text` as a YAML value.
fn scalar(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "./-_:".contains(c));
    if is_plain && !text.ends_with(':') { text.into() } else { serde_json::json!(text).to_string() }
}

impl Planned {
    fn write(&self, root: &Path) -> io::Result<()> {
        let path = root.join(&self.path);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            // A link is replaced, not written through.
            if self.action == Action::Replace && path.symlink_metadata().is_ok() {
                fs::remove_file(&path)?;
            }
            File::create_new(&path)?.write_all(self.text.as_bytes())
        };
        write().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display()))
        })
    }
}
