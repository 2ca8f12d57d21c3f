//! `volery chat`: a conversation with one agent, in the terminal.
//!
//! One loop takes keys, commits and deltas, so the user can type while a turn runs. With no terminal
//! to draw on, it reads a line whenever the agent is quiet.

mod calls;
mod editor;
mod input;
mod markdown;
mod menu;
mod resume;
mod screen;
mod slash;
mod turn;
mod typed;
mod user_command;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use volery_core::ChatMode;

use self::editor::Editor;
use self::input::{ChatInput, Keys, Lines};
use self::screen::ChatScreen;
use self::turn::TurnState;
use self::user_command::UserCommand;
use crate::exit::{Exit, Failure};
use crate::project::Context;
use crate::prompt::ApprovalPrompt;
use crate::session::{ChatSession, SessionUpdate};
use crate::{live, start};

const FRAME_TIME: Duration = Duration::from_millis(40);

#[derive(Debug, Args)]
pub struct ChatArgs {
    /// The agent to talk to, or with --continue a chat's id [default: the coordinator]
    pub agent: Option<String>,
    /// Continue the latest chat
    #[arg(short = 'c', long = "continue")]
    pub continues: bool,
    /// Pick an earlier chat to continue
    #[arg(short, long, conflicts_with = "continues")]
    pub resume: bool,
    /// Allow sandboxed tool calls without asking
    #[arg(short, long)]
    pub yes: bool,
    /// The project file [default: volery.yaml]
    #[arg(long)]
    pub file: Option<PathBuf>,
}

struct TerminalChat {
    session: ChatSession,
    screen: ChatScreen,
    input: ChatInput,
    editor: Editor,
    turn: TurnState,
    command: Option<UserCommand>,
    yes: bool,
    /// A person is at the terminal.
    can_ask: bool,
    /// The last key was a Ctrl-C with nothing to interrupt.
    quits_next: bool,
}

/// What a step of the chat leads to: the exit code, if the chat is over.
type Ending = Result<Option<Exit>, Failure>;

pub async fn command(context: &Context, args: ChatArgs) -> Result<Exit, Failure> {
    if context.output.json {
        return Err(Failure::usage(
            "`volery chat` cannot print JSON. Use `volery run -m TEXT --json`",
        ));
    }
    let can_ask = ApprovalPrompt::default().can_ask();
    let is_live = live::is_available() && io::stdout().is_terminal();
    let mut session =
        ChatSession::connect(context, args.file.clone(), args.agent.as_deref(), is_live).await?;
    let flag = context.project_flag(&session.dir);
    if !start::confirm_config(&mut session.client, &session.view, &flag).await? {
        return Ok(Exit::NeedsPerson);
    }
    let mut chat = TerminalChat {
        screen: ChatScreen::new(context.output, session.view.last_seq()?, is_live),
        input: match can_ask && is_live {
            true => ChatInput::Keys(Keys::take()?),
            false => ChatInput::Lines(Lines::new()),
        },
        editor: Editor::new(session.dir.typed_lines()),
        turn: TurnState::default(),
        command: None,
        yes: args.yes,
        can_ask,
        quits_next: false,
        session,
    };
    let outcome = chat.converse(&args).await;
    let TerminalChat { mut session, mut screen, input, command, .. } = chat;
    screen.flush();
    drop((input, command));
    session.leave().await;
    let ChatSession { client, id, dir, .. } = session;
    let closed =
        crate::shutdown::close(client, matches!(outcome, Ok(Exit::Done | Exit::Failed))).await;
    outcome.and_then(|exit| closed.map(|()| exit)).map_err(|failure| match id {
        Some(_) => failure.with_resume_command(format!("volery chat --continue -p {}", dir.name())),
        None => failure,
    })
}

impl TerminalChat {
    /// Runs the chat until the user leaves.
    async fn converse(&mut self, args: &ChatArgs) -> Result<Exit, Failure> {
        let [mut interrupts, mut terminations] =
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        let mut frames = tokio::time::interval(FRAME_TIME);
        frames.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        self.begin(args).await?;
        let mut ending = self.refresh().await;
        let mut must_draw = true;
        loop {
            match ending {
                Ok(Some(exit)) => return Ok(exit),
                Ok(None) => {}
                Err(error) if error.is_refusal() => {
                    self.screen.print(&volery_spec::text::printable(&format!("error: {error}")))
                }
                Err(failure) => return Err(failure),
            }
            let is_busy = self.turn.is_followed || self.command.is_some();
            let wants_line = !is_busy || self.turn.question.is_some();
            if std::mem::replace(&mut must_draw, true) && !self.input.has_keys() {
                self.draw(wants_line);
            }
            ending = tokio::select! {
                update = self.session.next() => {
                    must_draw = !matches!(update, Ok(SessionUpdate::Delta(_)));
                    self.take_update(update?).await
                }
                event = self.input.next(wants_line) => self.take_input(event?).await,
                news = UserCommand::next(&mut self.command) => self.take_command_news(news).await,
                _ = frames.tick(), if is_busy && self.turn.question.is_none() && self.screen.is_live() => Ok(None),
                // Between turns, a script is ended by Ctrl-C as any other program is.
                _ = interrupts.recv() => match is_busy || self.can_ask {
                    true => self.interrupt().await,
                    false => Ok(Some(Exit::Interrupted)),
                },
                _ = terminations.recv() => Ok(Some(Exit::Terminated)),
            };
        }
    }

    async fn take_update(&mut self, update: SessionUpdate) -> Ending {
        match update {
            SessionUpdate::Committed => {}
            SessionUpdate::HostLeft => self.session.host_left(self.turn.is_followed).await?,
            SessionUpdate::Delta(delta) => {
                // Output is kept only for a call that is known to be running.
                if delta.call.is_some() {
                    self.screen.catch_up(&self.session.view)?;
                }
                self.screen.stream(delta);
                return Ok(None);
            }
        }
        self.refresh().await
    }

    fn prompt(&self) -> String {
        match (&self.turn.question, self.turn.mode) {
            (Some(question), _) => question.choices(),
            (_, ChatMode::Plan) if self.turn.has_plan => {
                "Accept the plan? y, or say what to change: ".into()
            }
            (_, ChatMode::Plan) => "plan> ".into(),
            (_, ChatMode::Default) => "> ".into(),
        }
    }

    fn draw(&mut self, wants_line: bool) {
        let prompt = self.prompt();
        let status = (!wants_line).then(|| self.turn.status());
        match &mut self.input {
            ChatInput::Keys(_) => self.screen.draw(&self.editor, &prompt, status.as_deref()),
            ChatInput::Lines(_) if self.screen.is_live() && !wants_line => {
                self.screen.draw(&self.editor, "", status.as_deref())
            }
            ChatInput::Lines(lines) => {
                self.screen.flush();
                if wants_line && self.can_ask {
                    lines.prompt(prompt);
                }
            }
        }
    }
}
