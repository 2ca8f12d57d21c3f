//! Tells an agent where it is: the date, the system, the state of Git and the project's instructions.
//!
//! These change while a conversation goes on, so they are no part of the system prompt. Before each
//! request, whatever the conversation has not been told is recorded and added to its end.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::sync::oneshot::{self, error::TryRecvError};
use volery_core::{NoteTopic, Role};
use volery_project::wording::enclose;
use volery_spec::text;
use volery_tools::{InstructionFile, ToolContext};

use super::toolbox::Toolbox;
use super::transcript::{Transcript, TranscriptKey};

/// What instructions may fill at once, in bytes for each token of the window: about 15% of it.
const INSTRUCTION_SHARE: f64 = 0.6;
const MOST_INSTRUCTION_BYTES: usize = 96 << 10;
const MOST_CHANGES: usize = 10;
const LINE_CHARS: usize = 100;
/// A request does not wait longer for Git.
const GIT_TIME_LIMIT: Duration = Duration::from_secs(5);

/// Something to tell the agent.
pub(crate) struct News {
    pub topic: NoteTopic,
    pub text: String,
    /// For the user, if the agent does not get the whole of a file.
    pub warning: Option<String>,
}

pub(crate) enum Briefing {
    /// What the next request lacks, which is usually nothing.
    Ready(Vec<News>),
    /// Files must be read first. Run this, and then ask again.
    Survey(BoxFuture<'static, ()>),
}

/// What one activation has looked at.
#[derive(Default)]
pub(super) struct Briefer {
    /// A summary may drop what was told, so all is looked at again when this changes.
    transcript: Option<TranscriptKey>,
    folders: HashSet<PathBuf>,
    survey: Option<oneshot::Receiver<Vec<News>>>,
    surveyed: Option<Vec<News>>,
}

impl Briefer {
    /// Whether a survey is under way.
    pub fn is_waiting(&mut self) -> bool {
        match self.survey.as_mut().map(oneshot::Receiver::try_recv) {
            Some(Err(TryRecvError::Empty)) => return true,
            Some(ended) => (self.survey, self.surveyed) = (None, Some(ended.unwrap_or_default())),
            None => {}
        }
        false
    }

    pub fn next(&mut self, transcript: &Transcript, toolbox: &Toolbox, role: &Role) -> Briefing {
        let today = News { topic: NoteTopic::Environment, text: environment(), warning: None };
        let is_new_day = !transcript.knows(&today.topic, &today.text);
        let found = self.surveyed.take();
        if found.is_none()
            && let Some(survey) = self.survey(transcript, toolbox, role, is_new_day)
        {
            return Briefing::Survey(survey);
        }
        let all = [today].into_iter().chain(found.into_iter().flatten());
        Briefing::Ready(all.filter(|it| !transcript.knows(&it.topic, &it.text)).collect())
    }

    fn survey(
        &mut self,
        transcript: &Transcript,
        toolbox: &Toolbox,
        role: &Role,
        is_new_day: bool,
    ) -> Option<BoxFuture<'static, ()>> {
        let context = toolbox.context.clone();
        let earlier = self.transcript.replace(transcript.key);
        let is_afresh = earlier != Some(transcript.key);
        let mut folders = Vec::new();
        if is_afresh {
            self.folders.clear();
            folders = context.instructed_folders();
        }
        for call in transcript.latest_calls() {
            let call = &call.clone().unwrapped();
            let job = toolbox.resolve(&call.name).and_then(|tool| toolbox.job(tool, call));
            let actions = job.iter().filter_map(|job| job.action());
            folders.extend(actions.flat_map(|action| action.entered_folders(&context)));
        }
        folders.retain(|folder| self.folders.insert(folder.clone()));
        // A team wakes too often to ask Git each time. In a chat, the user works between the turns.
        let is_git_due =
            is_new_day || is_afresh && (earlier.is_some() || matches!(role, Role::Chat { .. }));
        let asks_git = is_git_due && context.git.place().top().is_some();
        if folders.is_empty() && !asks_git {
            return None;
        }
        let room = transcript.share(INSTRUCTION_SHARE).min(MOST_INSTRUCTION_BYTES);
        let (sender, receiver) = oneshot::channel();
        self.survey = Some(receiver);
        let survey = async move {
            let git = async { if asks_git { git(&context).await } else { None } };
            let (git, files) = tokio::join!(git, context.read_instructions(folders));
            let files = instructions(files.unwrap_or_default(), room);
            let _ = sender.send(git.into_iter().chain(files).collect());
        };
        Some(survey.boxed())
    }
}

fn environment() -> String {
    use std::env::consts::{ARCH, OS};
    let now = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system());
    let today = now.strftime("%A, %Y-%m-%d (UTC%:z)");
    format!("Today is {today}. The system is {OS} on {ARCH}.")
}

/// `None` if Git fails or is slow. The agent can still ask Git itself.
async fn git(context: &Arc<ToolContext>) -> Option<News> {
    static AT_ONCE: Semaphore = Semaphore::const_new(4);
    let place = context.git.place();
    let asked = async {
        let _turn = AT_ONCE.acquire().await;
        place.status().await
    };
    let status = tokio::time::timeout(GIT_TIME_LIMIT, asked).await.ok()?.ok()??;
    let mut lines = vec![format!("Branch: {}", status.branch)];
    let is_checkout = status.changes.is_some();
    let top = place.top()?.canonicalize().ok()?;
    let changes = status.changes.into_iter().flatten();
    let changes = changes.map(|(how, path)| (top.join(&path), how + &path)).collect();
    let changes = context.keep_listable(changes).await.ok()?;
    if is_checkout {
        let more = if changes.len() > MOST_CHANGES { ", of which these are the first" } else { "" };
        lines.push(format!("Uncommitted changes: {}{more}", changes.len()));
        lines.extend(changes.into_iter().take(MOST_CHANGES).map(|(_, line)| line));
    }
    if !status.commits.is_empty() {
        lines.push(if is_checkout { "Latest commits:" } else { "It started from:" }.into());
        lines.extend(status.commits);
    }
    // Masking comes first, since a secret that is cut would not be recognised.
    let shown = |line: String| {
        let line = text::printable(&context.secrets.mask(line)).replace('\n', "\\n");
        line.chars().take(LINE_CHARS).collect::<String>()
    };
    let lines: Vec<_> = lines.into_iter().map(shown).collect();
    Some(News { topic: NoteTopic::Git, text: enclose("git", "", &lines.join("\n")), warning: None })
}

/// The files as the agent is told of them, cut to `room` in all.
fn instructions(files: Vec<InstructionFile>, mut room: usize) -> Vec<News> {
    let news = |InstructionFile { name, folder, text }| {
        let (body, fault) = match text {
            Ok(whole) if whole.len() <= room => (whole, None),
            Ok(whole) => {
                let start = text::head(&whole, room).rsplit_once('\n').unwrap_or_default().0;
                let fault = format!("is too long, and is cut after line {}", start.lines().count());
                (format!("{start}\n[The file {fault}. Read the rest from it.]"), Some(fault))
            }
            Err(why) => (format!("[It is not shown: {why}.]"), Some(format!("is left out: {why}"))),
        };
        room = room.saturating_sub(body.len());
        let scope = folder.as_ref().map_or("in this project".into(), |it| format!("in {it:?}"));
        let quoted = enclose("instructions", &format!(" file={name:?}"), &body);
        News {
            text: format!("Follow these {scope}, unless you are told otherwise:\n{quoted}"),
            warning: fault.map(|fault| format!("{name} {fault}")),
            topic: match folder {
                Some(_) => NoteTopic::FolderInstructions(name),
                None => NoteTopic::Instructions(name),
            },
        }
    };
    files.into_iter().map(news).collect()
}
