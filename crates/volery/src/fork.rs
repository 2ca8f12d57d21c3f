//! `volery fork`: makes the fork, and explains what was copied and how to run it.

use std::path::PathBuf;

use clap::Args;
use volery_admin::fork::{ForkRequest, Forked, fork};
use volery_spec::text::one_line;

use crate::exit::Failure;
use crate::project::Context;

const LIST_CHARS: usize = 400;

#[derive(Debug, Args)]
pub struct ForkArgs {
    /// The new project's name
    name: String,
    /// Fork at this event, by its number in `volery events` [default: the last]
    #[arg(long, value_name = "EVENT")]
    at: Option<u64>,
    /// Let the fork connect to the chat platforms too
    #[arg(long)]
    platforms: bool,
}

pub async fn command(context: &Context, args: ForkArgs) -> Result<(), Failure> {
    // A fork has a budget of its own, so an agent could use one to get around its limits.
    if context.agent_token()?.is_some() {
        return Err(Failure::usage("an agent cannot fork its project; only the user can"));
    }
    let request = ForkRequest { name: args.name, at: args.at, platforms: args.platforms };
    let forked = fork(&context.project()?, &request).await?;
    Ok(context.output.one(&forked, |forked| words(forked, request.at))?)
}

fn words(forked: &Forked, wanted: Option<u64>) -> String {
    let Forked { name, parent, at, files_copied, .. } = forked;
    let rounded = wanted.filter(|wanted| wanted != at);
    let rounded =
        rounded.map(|event| format!(", since event {event} was recorded in one step with it"));
    let mut lines = vec![
        format!("Forked {parent} as {name} at event {at}{}.", rounded.unwrap_or_default()),
        format!("Private workspaces and artifacts are copied (files: {files_copied})."),
    ];
    let mut list = |what: &str, items: Vec<String>| {
        let line = format!("{what}: {}", one_line(&items.join(", "), LIST_CHARS));
        lines.extend((!items.is_empty()).then_some(line));
    };
    let named = |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect();
    list("These have their files as they were at that event", named(&forked.rewound));
    list(
        "These are not as they were then, since the checkpoints have no copy",
        named(&forked.not_rewound),
    );
    list("These special or unreadable files were not copied", named(&forked.files_skipped));
    list("Its agents work in a copy of your checkout", named(forked.own_checkout.as_slice()));
    list("Worktrees are copied to new branches", forked.branches.clone());
    list(
        "These coding CLIs start new conversations, with a recap of the old ones",
        forked.recapped_agents.iter().map(ToString::to_string).collect(),
    );
    lines.extend(forked.shared_folder.iter().map(|folder| {
        format!(
            "The project workspace is shared with {parent}, and not copied: {}",
            folder.display()
        )
    }));
    if forked.leaves_platforms {
        lines.push(format!(
            "The fork does not connect to the chat platforms, which stay with {parent}. To change that, fork with --platforms."
        ));
    }

    lines.push("\nThe fork does nothing until you run it:".into());
    let mut step = |command: String, what: &str| {
        lines.push(format!("  volery {command:<0$}  # {what}", name.chars().count() + 26));
    };
    if forked.has_team && forked.has_report {
        step(
            format!("run -p {name} -m TEXT"),
            "its report was submitted, so it needs a new message",
        );
        step(format!("run -p {name} other.yaml -m TEXT"), "with other models or prompts too");
    } else if forked.has_team {
        step(format!("run -p {name}"), "continue");
        step(
            format!("run -p {name} other.yaml"),
            "with another model or prompt, from a file beside those",
        );
        step(format!("run -p {name} -m TEXT"), "with another message");
    }
    if forked.has_chats {
        step(format!("chat -p {name} --continue"), "continue its latest chat");
    }
    if forked.open_tasks > 0 || !forked.has_team {
        step(format!("task resume -p {name}"), "continue its tasks");
    }
    lines.join("\n")
}
