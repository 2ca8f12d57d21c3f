//! `volery init` with no file: writes a config folder and defaults for tasks that work without
//! editing.
//!
//! Nothing is written unless the whole project would load. The files name the variable that holds
//! an API key, and never its value.

mod choice;
mod dry_load;
mod ignore;
mod plan;
mod setup;
mod tasks;

use std::path::Path;

use volery_config::{Env, Source};
use volery_project::trust::Trust;
use volery_spec::Spec;

use self::choice::{ModelChoice, is_set};
use self::plan::{FileAction, PlannedFile};
use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;

const AGENTS: [(&str, &str); 3] = [
    ("main", include_str!("files/main.md")),
    ("explorer", include_str!("files/explorer.md")),
    ("implementer", include_str!("files/implementer.md")),
];

const TOOLS: [(&str, &str); 4] = [
    ("http", include_str!("files/http.yaml")),
    ("web_search", include_str!("files/web_search.yaml")),
    ("wikipedia", include_str!("files/wikipedia.yaml")),
    ("kb", include_str!("files/kb.yaml")),
];

#[derive(Debug, clap::Args)]
pub struct StarterArgs {
    /// A built-in provider, or a name for the server at --base-url [default: the first whose key is
    /// set]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The model for every agent, as ID or PROVIDER/ID [default: one for the assistant, and a
    /// cheaper one for sub-agents]
    #[arg(long)]
    model: Option<String>,
    /// The URL of an OpenAI-compatible server, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The environment variable that holds the provider's API key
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
    /// Leave .gitignore as it is
    #[arg(long)]
    no_gitignore: bool,
    /// Let coding CLIs act without asking. Use it only if you trust everyone who writes to the
    /// repository
    #[arg(long)]
    unsafe_bypass: bool,
}

const BYPASS_WARNING: &str = "warning: with `permissions: bypass`, a coding CLI runs any command in \
    your checkout without asking, and text in this repository can tell it what to run. \
That applies to agents that use that CLI, and to tasks that you submit with --agent.";

pub fn command(context: &Context, args: StarterArgs) -> Result<(), Failure> {
    let env: Env = &volery_config::variable;
    let root = &context.cwd.canonicalize()?;
    let installed = tasks::installed(root, env);
    let choice = match ModelChoice::make(&args, env).map_err(Failure::usage)? {
        None if installed.is_empty() => return Err(Failure::usage(choice::nothing_to_run())),
        choice => choice,
    };
    let source = Source { file: None, cwd: root.clone(), name: None };
    let existing = volery_config::load_or_default(&source, env).ok();
    let existing = existing.as_ref().filter(|it| it.root == *root).map(|it| &it.spec);

    let mut plan = folder_plan(root, &args, choice.as_ref(), existing);
    let old_agents = existing.into_iter().flat_map(|spec| spec.agents.keys().map(|id| id.as_str()));
    let new_agents = AGENTS.into_iter().filter(|_| choice.is_some()).map(|(id, _)| id);
    let setup = setup::find(root, env);
    let defaults = tasks::TaskDefaults {
        root,
        existing,
        installed: &installed,
        model: choice.as_ref().map(|it| format!("{}/{}", it.provider, it.model)),
        agents: old_agents.chain(new_agents).collect(),
        bypass: args.unsafe_bypass,
        checks: setup.checks(),
        setup: setup.commands,
    };
    let defaults = defaults.plan(args.force);
    let has_new_defaults = defaults.is_change();
    if args.unsafe_bypass && !has_new_defaults {
        return Err(Failure::usage(format!(
            "{} is kept, so --unsafe-bypass would do nothing. Set `adapters.KIND.permissions` in it yourself.",
            defaults.path.display()
        )));
    }
    plan.push(defaults);
    let state = dry_load::load(root, &plan, env).inspect_err(|_| {
        note("Nothing was written, since the project would not load:\n");
    })?;
    let mut risks = dry_load::risks(&plan, env)?;
    if !args.no_gitignore {
        plan.extend(ignore::plan(root, state.as_deref())?);
    }

    if !args.dry_run {
        plan.iter().filter(|file| file.is_change()).try_for_each(|file| file.write(root))?;
        // A file that was kept may differ from the starter's, so trust only the settings that are
        // really there.
        let now =
            volery_config::load_or_default(&source, env).map(|it| it.risks).unwrap_or_default();
        risks.retain(|risk| now.contains(risk));
        if !risks.is_empty() {
            Trust::of(root)?.grant(&risks)?;
        }
    }
    context.output.list(&plan, |file| file.describe(args.dry_run))?;
    if plan.iter().any(|file| file.action == FileAction::Keep) {
        note("Existing files were kept. --force replaces them.");
    }
    for command in setup.unusable {
        note(format_args!(
            "Worktrees need `{command}`, whose program is not on PATH. Install it, and add that \
             command to `backend.setup`."
        ));
    }
    if args.unsafe_bypass {
        note(BYPASS_WARNING);
    }
    if args.dry_run {
        return Ok(());
    }
    if let Some(choice) = &choice {
        let now = volery_config::load_or_default(&source, env);
        let is_apart = now.is_ok_and(|it| it.spec.standby.contains_key("main"));
        note(chat_advice(choice, &plan, env) + if is_apart { " main" } else { "" });
    }
    if let Some(cli) = installed.first() {
        if has_new_defaults {
            note(format_args!("Tasks run on {cli}."));
        }
        note("Next: volery task submit \"Explain this repository\"");
    }
    Ok(())
}

fn chat_advice(choice: &ModelChoice, plan: &[PlannedFile], env: Env) -> String {
    if !plan.iter().any(|file| file.is_change() && file.path.ends_with("agents/main.md")) {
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

fn folder_plan(
    root: &Path,
    args: &StarterArgs,
    choice: Option<&ModelChoice>,
    existing: Option<&Spec>,
) -> Vec<PlannedFile> {
    let is_openheron = root.join(".openheron").is_dir() && !root.join(".volery").is_dir();
    let folder = Path::new(if is_openheron { ".openheron" } else { ".volery" });
    let planned = |(name, text): (String, String)| {
        let path = folder.join(name);
        let action = match root.join(&path).symlink_metadata() {
            Ok(_) => FileAction::over_existing(args.force),
            Err(_) => FileAction::Create,
        };
        PlannedFile { path, action, text }
    };
    // A second definition of an agent would clash with the first.
    let is_defined_elsewhere = |file: &PlannedFile| {
        let id = file.path.file_stem().unwrap_or_default().to_string_lossy();
        file.action == FileAction::Create
            && file.path.starts_with(folder.join("agents"))
            && existing.is_some_and(|spec| spec.agents.contains_key(&*id))
    };
    let files = choice.into_iter().flat_map(model_files).chain(other_files(root, args));
    files.map(planned).filter(|file| !is_defined_elsewhere(file)).collect()
}

/// The agent files and the provider file, each as its path in the config folder and its text.
fn model_files(choice: &ModelChoice) -> Vec<(String, String)> {
    let ModelChoice { provider, model, helper_model, .. } = choice;
    let reasoning = if choice.reasons { "reasoning: medium" } else { "# reasoning: medium" };
    let mut files = Vec::from(AGENTS.map(|(id, text)| {
        let text = text
            .replace("{reasoning}", reasoning)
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
    files
}

fn other_files(root: &Path, args: &StarterArgs) -> Vec<(String, String)> {
    let permissions = include_str!("files/permissions.yaml");
    let mut files = vec![("policy/permissions.yaml".into(), permissions.into())];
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
    let is_null = text.eq_ignore_ascii_case("null");
    if is_plain && !is_null && !text.ends_with(':') {
        text.into()
    } else {
        serde_json::json!(text).to_string()
    }
}
