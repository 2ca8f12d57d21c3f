//! The turns that are under way: passes the core's effects down to them, and their news up as inputs.

use std::collections::{BTreeSet, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use volery_coders::{Answer, CliEvent, Ending, Prompt, TurnCommand};
use volery_core::{
    Agent, Amount, CallId, CliSession, CoderEvent, CoderState, Input, RequestId, Signal, SignalId,
    Usd,
};
use volery_panes::{Pane, State};
use volery_project::{Error, wording};
use volery_spec::{AdapterProtocol, AgentId};

use super::launch::{Launcher, has_objective};
use super::pane::PaneTurn;
use super::turn::Turn;
use super::{TurnEvent, TurnReport, WorkspaceLock, settings};
use crate::agent::Resources;
use crate::committer::Committer;
use crate::config_stamp::ConfigStamp;
use crate::sink::Sink;

pub(crate) struct Turns {
    reports: Sink<TurnReport>,
    /// A turn stays until it has ended, also after the core has let go of it.
    open: HashMap<(AgentId, RequestId), Turn>,
    tasks: JoinSet<()>,
}

impl Turns {
    pub fn new(reports: Sink<TurnReport>) -> Self {
        Self { reports, open: HashMap::new(), tasks: JoinSet::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub async fn shutdown(&mut self) {
        self.tasks.shutdown().await;
    }

    pub fn start(
        &mut self,
        resources: &Arc<Resources>,
        committer: &Committer,
        id: &AgentId,
        stamp: ConfigStamp,
        workspace_lock: WorkspaceLock,
    ) -> Result<(), Error> {
        while self.tasks.try_join_next().is_some() {}
        let project = committer.project();
        let Some(agent) = project.agent(id.as_str()) else { return Ok(()) };
        let Some((activation, coding)) =
            agent.activation().and_then(|it| Some((it, it.coding.as_ref()?)))
        else {
            return Ok(());
        };
        let launcher = Launcher { resources, project, id, agent, activation, coding };
        let first = Prompt { id: 0, text: launcher.first_prompt(committer.journal())? };
        let signals: Vec<Signal> = coding.unacked().cloned().collect();
        let root = launcher.resources.root.clone();
        let (launch, place) = match launcher.launch() {
            Ok((launch, folders, context)) => {
                (Ok((launch, folders.tree, context.clone())), Some((folders.kind, context)))
            }
            Err(error) => (Err(error), None),
        };
        let pane = project.task_of(id).and_then(|task| task.definition.pane.clone());
        let (commands, mut inbox) = mpsc::unbounded_channel();
        let own_commands = commands.downgrade();
        let key = (id.clone(), agent.last_request);
        let (reports, from, is_brief, own_lock) =
            (self.reports.clone(), key.clone(), has_objective(&signals), workspace_lock.clone());
        let tell = move |event| reports.send(Box::new((from.0.clone(), from.1, event)));
        let context = place.as_ref().map(|(_, context)| Arc::new(context.clone()));
        self.tasks.spawn(async move {
            let work = async {
                // What its tools print is masked on its way into the journal.
                if let Some(context) = context {
                    context.learn_secrets(false).await;
                }
                let mut latest = own_lock.lock().await;
                let (mut launch, tree, context) = launch?;
                let pane: Option<Pane> = pane
                    .map(serde_json::from_value)
                    .transpose()
                    .map_err(|error| error.to_string())?;
                let is_new = match &pane {
                    Some(pane) => matches!(pane.state().await, State::NotStarted),
                    None => true,
                };
                let place = (root.as_path(), tree.as_ref());
                if is_new
                    && !launch.bypass
                    && launch.adapter.protocol != Some(AdapterProtocol::Command)
                    && let Err(ending) =
                        settings::clear(place, &launch, (&own_commands, &mut inbox), &tell).await
                {
                    return Ok(ending);
                }
                if is_new {
                    launch.paths = super::paths::rules(context).await?;
                }
                if inbox.is_closed() {
                    return Ok(Ending::Interrupted);
                }
                if let Some(pane) = pane {
                    return Ok(PaneTurn { pane, launch, first, is_brief, is_new }
                        .run(inbox, &tell)
                        .await);
                }
                // The turn before may have left a newer one while this waited for it to end.
                launch.bookmark =
                    latest.take().filter(|_| launch.bookmark.is_some()).or(launch.bookmark);
                let on_news = |news: CliEvent| {
                    if let CliEvent::Bookmark(data) = &news {
                        *latest = Some(data.clone());
                    }
                    tell(TurnEvent::Cli(news));
                };
                Ok(volery_coders::run(launch, first, inbox, on_news).await)
            };
            let ending = AssertUnwindSafe(work).catch_unwind().await;
            let ending =
                ending.unwrap_or_else(|_| Err("Volery itself failed while reading the CLI".into()));
            tell(TurnEvent::Ended(ending.unwrap_or_else(Ending::Failed)));
        });
        let turn = Turn {
            commands: Some(commands),
            spec: resources.spec.clone(),
            kind: coding.kind.clone(),
            model: coding.model.clone(),
            label: coding.label(),
            place,
            stamp,
            _seat: workspace_lock,
            prompts: vec![signals.iter().map(|signal| signal.id).collect()],
            is_first_heard: false,
            questions: HashMap::new(),
            calls: HashMap::new(),
            booked: Usd::default(),
            tells_cost: false,
            undecided: Amount::default(),
        };
        self.open.insert(key, turn);
        Ok(())
    }

    pub fn steer(
        &mut self,
        committer: &Committer,
        id: &AgentId,
        request: RequestId,
    ) -> Result<(), Error> {
        let Some(turn) = self.open.get_mut(&(id.clone(), request)) else { return Ok(()) };
        let activation = committer.project().agent(id.as_str()).and_then(Agent::activation);
        let unheard =
            activation.and_then(|it| it.coding.as_ref()).into_iter().flat_map(CoderState::unacked);
        let sent: BTreeSet<&SignalId> = turn.prompts.iter().flatten().collect();
        let signals: Vec<Signal> =
            unheard.filter(|signal| !sent.contains(&signal.id)).cloned().collect();
        if !signals.is_empty() {
            let text = wording::signals(&signals, committer.journal())?.join("\n\n");
            turn.command(TurnCommand::Steer(Prompt { id: turn.prompts.len() as u64, text }));
            turn.prompts.push(signals.iter().map(|signal| signal.id).collect());
        }
        Ok(())
    }

    pub fn reply(
        &mut self,
        id: &AgentId,
        request: RequestId,
        call: CallId,
        denial: Option<String>,
    ) {
        if let Some(turn) = self.open.get_mut(&(id.clone(), request))
            && let Some(question) = turn.questions.remove(&call)
        {
            turn.command(TurnCommand::Answer {
                question,
                answer: denial.map_or(Answer::Allow, Answer::Deny),
            });
        }
    }

    pub fn interrupt(&mut self, id: &AgentId) {
        self.open
            .iter_mut()
            .filter(|((owner, _), _)| owner == id)
            .for_each(|(_, turn)| turn.commands = None);
    }

    /// Returns whether the turn is over. News of a turn that the core has let go of is refused, but
    /// for its spend and its bookmark.
    pub fn hear(
        &mut self,
        committer: &mut Committer,
        agent: AgentId,
        request: RequestId,
        event: TurnEvent,
    ) -> bool {
        let key = (agent.clone(), request);
        let Some(turn) = self.open.get_mut(&key) else { return false };
        let is_over = matches!(event, TurnEvent::Ended(_));
        // A CLI that answers has plainly heard what it was asked.
        if matches!(event, TurnEvent::Ended(Ending::Answered(_))) && !turn.is_first_heard {
            let news = CoderEvent::Acked(turn.signals_of(0));
            let _ = committer.decide(Input::Coder { agent: agent.clone(), request, event: news });
        }
        if is_over && let Some(spent) = turn.untold(agent.clone()) {
            let _ = committer.decide(spent);
        }
        let input = match event {
            TurnEvent::Cli(CliEvent::Notice(text)) => {
                Some(Input::Notice(committer.masked(format!("{agent}: {text}"))))
            }
            TurnEvent::Cli(CliEvent::Bookmark(data)) => Some(Input::CliSessionSaved {
                agent,
                cli_session: CliSession { kind: turn.kind.clone(), data },
            }),
            TurnEvent::Cli(CliEvent::Used { model, tokens }) => {
                let model = model.or(turn.model.clone()).unwrap_or(turn.label.clone());
                let pricing = turn.pricing(&model);
                if !turn.may_tell_cost() {
                    committer.note_price(&model, &pricing);
                }
                turn.used(agent, &pricing, tokens)
            }
            TurnEvent::Cli(CliEvent::Cost(dollars)) => turn.cost(agent, dollars.into()),
            other => {
                turn.news(committer, other).map(|news| Input::Coder { agent, request, event: news })
            }
        };
        let _ = input.map(|input| committer.decide(input).is_ok());
        if is_over {
            self.open.remove(&key);
        }
        is_over
    }
}
