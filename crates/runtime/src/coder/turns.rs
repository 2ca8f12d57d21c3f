//! The turns that are under way: passes the core's effects down to them, and their events up as
//! inputs.

use std::collections::{BTreeSet, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use volery_coders::{CliEvent, PermissionAnswer, Prompt, TurnCommand, TurnOutcome};
use volery_core::{
    Agent, Amount, CallId, CliSession, CoderEvent, CoderState, Input, RequestId, Signal, SignalId,
    Usd,
};
use volery_panes::{Pane, PaneState};
use volery_project::{Error, wording};
use volery_spec::{AdapterProtocol, AgentId, NotReady, Workspace};

use super::confinement::{self, Confined};
use super::launch::{Launcher, has_objective, is_confined};
use super::pane::PaneTurn;
use super::proxied_calls::ProxiedCalls;
use super::turn::OpenTurn;
use super::{TurnEvent, TurnReport, WorkspaceLock, relay, settings};
use crate::agent::Resources;
use crate::checkpoints::Checkpoints;
use crate::committer::Committer;
use crate::config_stamp::ConfigStamp;
use crate::sink::Sink;

pub(crate) struct Turns {
    reports: Sink<TurnReport>,
    checkpoints: Arc<Checkpoints>,
    /// A turn stays until it has ended, even if the core no longer waits for it.
    open: HashMap<(AgentId, RequestId), OpenTurn>,
    pub calls: ProxiedCalls,
    tasks: JoinSet<()>,
}

impl Turns {
    pub fn new(reports: Sink<TurnReport>, checkpoints: Arc<Checkpoints>) -> Self {
        Self {
            reports,
            checkpoints,
            open: HashMap::new(),
            calls: ProxiedCalls::default(),
            tasks: JoinSet::new(),
        }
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
        let plan = launcher.plan();
        let place = plan.as_ref().ok().map(|plan| (plan.folders.kind, plan.context.clone()));
        let mut changing =
            place.as_ref().map(|(_, it)| self.checkpoints.before(project, id, it.clone()));
        let proxy = Arc::new(OnceLock::new());
        let (own_resources, own_id, own_proxy) = (resources.clone(), id.clone(), proxy.clone());
        let pane = project.task_of(id).and_then(|task| task.definition.pane.clone());
        let (commands, mut inbox) = mpsc::unbounded_channel();
        let own_commands = commands.downgrade();
        let key = (id.clone(), agent.last_request);
        let (reports, from, is_brief, own_lock) =
            (self.reports.clone(), key.clone(), has_objective(&signals), workspace_lock.clone());
        let emit = move |event| reports.send(Box::new((from.0.clone(), from.1, event)));
        self.tasks.spawn(async move {
            let work = async {
                let mut plan = plan?;
                // What its tools print is masked on its way into the journal.
                plan.context.learn_secrets(false).await;
                let mut latest = own_lock.lock().await;
                let pane: Option<Pane> = pane
                    .map(serde_json::from_value)
                    .transpose()
                    .map_err(|error| error.to_string())?;
                let is_new = match &pane {
                    Some(pane) => matches!(pane.state().await, PaneState::NotStarted),
                    None => true,
                };
                let is_confined = is_confined(&plan.context);
                // Its settings can do no more than its commands.
                let runs_commands_unasked = plan.launch.bypass
                    || plan.launch.adapter.protocol == Some(AdapterProtocol::Command)
                    || (is_confined && plan.folders.kind != Workspace::Project);
                let place = (own_resources.root.as_path(), plan.folders.tree.as_ref());
                let channel = (&own_commands, &mut inbox);
                if is_new
                    && !runs_commands_unasked
                    && let Err(outcome) =
                        settings::confirm(place, &mut plan.launch, channel, &emit).await
                {
                    return Ok(outcome);
                }
                if let Some(changing) = &mut changing {
                    changing.begin().await;
                }
                if is_new {
                    plan.launch.paths = super::paths::rules(plan.context.clone()).await?;
                }
                let (mut launch, confined) = match is_confined {
                    true => {
                        let confining =
                            confinement::confine(own_resources, own_id, plan, is_new, emit.clone());
                        confining.await.map(|(launch, confined)| (launch, Some(confined)))?
                    }
                    false => (plan.launch, None),
                };
                if let Some(confined) = &confined {
                    own_proxy.get_or_init(|| confined.proxy.clone());
                    let notices = confined.notices.iter().filter(|_| launch.bookmark.is_none());
                    notices.for_each(|text| emit(TurnEvent::Cli(CliEvent::Notice(text.clone()))));
                }
                if inbox.is_closed() {
                    return Ok(TurnOutcome::Interrupted);
                }
                if let Some(pane) = pane {
                    return Ok(PaneTurn { pane, launch, confined, first, is_brief, is_new }
                        .run(inbox, &emit)
                        .await);
                }
                // The previous turn may have saved a newer bookmark while this one waited for the
                // lock.
                launch.bookmark =
                    latest.take().filter(|_| launch.bookmark.is_some()).or(launch.bookmark);
                let (events, queue) = mpsc::unbounded_channel();
                let (latest, confined) = (&mut *latest, &confined);
                let on_event = move |event: CliEvent| {
                    match &event {
                        CliEvent::Bookmark(data) => *latest = Some(data.clone()),
                        CliEvent::Returned { .. } => confined.iter().for_each(Confined::check_soon),
                        _ => {}
                    }
                    let _ = events.send(event);
                };
                let run = volery_coders::run(launch, first, inbox, on_event);
                Ok(tokio::join!(run, relay::pass_on(queue, changing.as_mut(), &emit)).0)
            };
            let outcome = AssertUnwindSafe(work).catch_unwind().await;
            if let Some(changing) = changing {
                changing.finish().await;
            }
            let outcome = outcome
                .unwrap_or_else(|_| Err("Volery itself failed while reading the CLI".into()));
            emit(TurnEvent::Ended(
                outcome.unwrap_or_else(|why: NotReady| TurnOutcome::Failed(why.into())),
            ));
        });
        let turn = OpenTurn {
            commands: Some(commands),
            spec: resources.spec.clone(),
            kind: coding.kind.clone(),
            model: coding.model.clone(),
            label: coding.label(),
            place,
            proxy,
            stamp,
            _workspace_lock: workspace_lock,
            prompts: vec![signals.iter().map(|signal| signal.id).collect()],
            notes: BTreeSet::new(),
            is_first_acked: false,
            questions: HashMap::new(),
            calls: HashMap::new(),
            is_proxied: false,
            advice: None,
            booked: Usd::default(),
            reports_cost: false,
            unbooked_guess: Amount::default(),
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

    /// Gives the agent's CLI a note, once in a turn. Unlike a signal, it is lost if the turn ends first.
    pub fn tell(&mut self, id: &AgentId, note: String) {
        for (_, turn) in self.open.iter_mut().filter(|((owner, _), _)| owner == id) {
            if turn.notes.insert(note.clone()) {
                let prompt = Prompt { id: turn.prompts.len() as u64, text: note.clone() };
                turn.command(TurnCommand::Steer(prompt));
                turn.prompts.push(Vec::new());
            }
        }
    }

    pub fn reply(
        &mut self,
        id: &AgentId,
        request: RequestId,
        call: CallId,
        denial: Option<String>,
    ) {
        if let Some(turn) = self.open.get_mut(&(id.clone(), request))
            && let Some((question, fetched)) = turn.questions.remove(&call)
        {
            if let (None, Some(server), Some(proxy)) = (&denial, fetched, turn.proxy.get()) {
                proxy.allow_download(server);
            }
            turn.command(TurnCommand::Answer {
                question,
                answer: denial.map_or(PermissionAnswer::Allow, PermissionAnswer::Deny),
            });
        }
    }

    pub fn interrupt(&mut self, id: &AgentId) {
        self.open
            .iter_mut()
            .filter(|((owner, _), _)| owner == id)
            .for_each(|(_, turn)| turn.commands = None);
    }

    /// Returns whether the turn is over. If the core no longer waits for the turn, it accepts only
    /// the turn's spend and bookmark.
    pub fn hear(
        &mut self,
        committer: &mut Committer,
        agent: AgentId,
        request: RequestId,
        event: TurnEvent,
    ) -> bool {
        let key = (agent.clone(), request);
        if let TurnEvent::Budget(message) = event {
            self.open.entry(key).and_modify(|turn| turn.is_proxied = true);
            self.calls.hear(committer, agent, message);
            return false;
        }
        let Some(turn) = self.open.get_mut(&key) else { return false };
        let is_over = matches!(event, TurnEvent::Ended(_));
        // An answer proves that the CLI received its first prompt.
        if matches!(event, TurnEvent::Ended(TurnOutcome::Answered(_))) && !turn.is_first_acked {
            let event = CoderEvent::Acked(turn.signals_of(0));
            let _ = committer.decide(Input::Coder { agent: agent.clone(), request, event });
        }
        if is_over && let Some(spent) = turn.book_guess(agent.clone()) {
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
            TurnEvent::Gateway { meters_all, advice } => {
                (turn.is_proxied, turn.advice) = (meters_all, advice);
                None
            }
            TurnEvent::Cli(CliEvent::Used { .. } | CliEvent::Cost(_)) if turn.is_proxied => None,
            TurnEvent::Cli(CliEvent::Used { model, tokens }) => {
                let model = model.or(turn.model.clone()).unwrap_or(turn.label.clone());
                let pricing = turn.pricing(&model);
                if !turn.may_report_cost() {
                    committer.note_price(&model, &pricing);
                }
                turn.used(agent, &pricing, tokens)
            }
            TurnEvent::Cli(CliEvent::Cost(dollars)) => turn.cost(agent, dollars.into()),
            other => {
                turn.translate(committer, other).map(|event| Input::Coder { agent, request, event })
            }
        };
        let _ = input.map(|input| committer.decide(input).is_ok());
        if is_over {
            self.open.remove(&key);
        }
        is_over
    }
}
