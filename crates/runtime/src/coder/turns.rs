//! The turns that are under way: passes the core's effects down to them, and their news up as inputs.

use std::collections::{BTreeSet, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinSet;
use volery_coders::{Answer, Ending, News, Order, Prompt};
use volery_core::*;
use volery_panes::{Pane, State};
use volery_spec::{AdapterProtocol, AgentId};

use super::launch::{Starter, has_objective};
use super::pane::PaneTurn;
use super::settings;
use super::turn::Turn;
use crate::Error;
use crate::agent::{Kit, wording};
use crate::host::{Ledger, Mail, Seal, Seat};

pub(crate) enum Tiding {
    News(News),
    NotHeard(u64, String),
    Dialog(Option<String>),
    Still(Option<String>),
    Ended(Ending),
}

pub(crate) struct Turns {
    mail: UnboundedSender<Mail>,
    /// A turn stays until it has ended, also after the core has let go of it.
    open: HashMap<(AgentId, RequestId), Turn>,
    tasks: JoinSet<()>,
}

impl Turns {
    pub fn new(mail: UnboundedSender<Mail>) -> Self {
        Self { mail, open: HashMap::new(), tasks: JoinSet::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub async fn dismiss(&mut self) {
        self.tasks.shutdown().await;
    }

    pub fn start(
        &mut self,
        kit: &Arc<Kit>,
        ledger: &Ledger,
        id: &AgentId,
        seal: Seal,
        seat: Seat,
    ) -> Result<(), Error> {
        while self.tasks.try_join_next().is_some() {}
        let project = ledger.project();
        let Some(agent) = project.agent(id.as_str()) else { return Ok(()) };
        let Some((activation, coding)) =
            agent.activation().and_then(|it| Some((it, it.coding.as_ref()?)))
        else {
            return Ok(());
        };
        let starter = Starter { kit, project, id, agent, activation, coding };
        let first = Prompt { id: 0, text: starter.first_prompt(ledger.journal())? };
        let signals: Vec<Signal> = coding.unheard().cloned().collect();
        let root = starter.kit.root.clone();
        let (launch, place) = match starter.launch() {
            Ok((launch, site, desk)) => {
                (Ok((launch, site.tree, desk.clone())), Some((site.kind, desk)))
            }
            Err(error) => (Err(error), None),
        };
        let pane = project.task_of(id).and_then(|task| task.order.pane.clone());
        let (orders, mut inbox) = mpsc::unbounded_channel();
        let own_orders = orders.downgrade();
        let key = (id.clone(), agent.last_request);
        let (mail, from, is_brief, own_seat) =
            (self.mail.clone(), key.clone(), has_objective(&signals), seat.clone());
        let tell =
            move |tiding| drop(mail.send(Mail::Coder(Box::new((from.0.clone(), from.1, tiding)))));
        let desk = place.as_ref().map(|(_, desk)| Arc::new(desk.clone()));
        self.tasks.spawn(async move {
            let work = async {
                // What its tools print is masked on its way into the journal.
                if let Some(desk) = desk {
                    desk.learn_secrets(false).await;
                }
                let mut latest = own_seat.lock().await;
                let (mut launch, tree, desk) = launch?;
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
                        settings::clear(place, &launch, (&own_orders, &mut inbox), &tell).await
                {
                    return Ok(ending);
                }
                if is_new {
                    launch.paths = super::paths::rules(desk).await?;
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
                let on_news = |news: News| {
                    if let News::Bookmark(data) = &news {
                        *latest = Some(data.clone());
                    }
                    tell(Tiding::News(news));
                };
                Ok(volery_coders::run(launch, first, inbox, on_news).await)
            };
            let ending = AssertUnwindSafe(work).catch_unwind().await;
            let ending =
                ending.unwrap_or_else(|_| Err("Volery itself failed while reading the CLI".into()));
            tell(Tiding::Ended(ending.unwrap_or_else(Ending::Failed)));
        });
        let turn = Turn {
            orders: Some(orders),
            spec: kit.spec.clone(),
            kind: coding.kind.clone(),
            model: coding.model.clone(),
            label: coding.label(),
            place,
            seal,
            _seat: seat,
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
        ledger: &Ledger,
        id: &AgentId,
        request: RequestId,
    ) -> Result<(), Error> {
        let Some(turn) = self.open.get_mut(&(id.clone(), request)) else { return Ok(()) };
        let activation = ledger.project().agent(id.as_str()).and_then(Agent::activation);
        let unheard =
            activation.and_then(|it| it.coding.as_ref()).into_iter().flat_map(Coding::unheard);
        let sent: BTreeSet<&SignalId> = turn.prompts.iter().flatten().collect();
        let signals: Vec<Signal> =
            unheard.filter(|signal| !sent.contains(&signal.id)).cloned().collect();
        if !signals.is_empty() {
            let text = wording::signals(&signals, ledger.journal())?.join("\n\n");
            turn.order(Order::Steer(Prompt { id: turn.prompts.len() as u64, text }));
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
            turn.order(Order::Answer {
                question,
                answer: denial.map_or(Answer::Allow, Answer::Deny),
            });
        }
    }

    pub fn interrupt(&mut self, id: &AgentId) {
        self.open
            .iter_mut()
            .filter(|((owner, _), _)| owner == id)
            .for_each(|(_, turn)| turn.orders = None);
    }

    /// Returns whether the turn is over. News of a turn that the core has let go of is refused, but
    /// for its spend and its bookmark.
    pub fn hear(
        &mut self,
        ledger: &mut Ledger,
        agent: AgentId,
        request: RequestId,
        tiding: Tiding,
    ) -> bool {
        let key = (agent.clone(), request);
        let Some(turn) = self.open.get_mut(&key) else { return false };
        let is_over = matches!(tiding, Tiding::Ended(_));
        // A CLI that answers has plainly heard what it was asked.
        if matches!(tiding, Tiding::Ended(Ending::Answered(_))) && !turn.is_first_heard {
            let news = CoderNews::Heard(turn.signals_of(0));
            let _ = ledger.decide(Input::Coder { agent: agent.clone(), request, news });
        }
        if is_over && let Some(spent) = turn.untold(agent.clone()) {
            let _ = ledger.decide(spent);
        }
        let input = match tiding {
            Tiding::News(News::Notice(text)) => {
                Some(Input::Notice(ledger.masked(format!("{agent}: {text}"))))
            }
            Tiding::News(News::Bookmark(data)) => Some(Input::Bookmarked {
                agent,
                bookmark: Bookmark { kind: turn.kind.clone(), data },
            }),
            Tiding::News(News::Used { model, tokens }) => {
                let model = model.or(turn.model.clone()).unwrap_or(turn.label.clone());
                let tariff = turn.tariff(&model);
                if !turn.may_tell_cost() {
                    ledger.note_price(&model, &tariff);
                }
                turn.used(agent, &tariff, tokens)
            }
            Tiding::News(News::Cost(dollars)) => turn.cost(agent, dollars.into()),
            other => turn.news(ledger, other).map(|news| Input::Coder { agent, request, news }),
        };
        let _ = input.map(|input| ledger.decide(input).is_ok());
        if is_over {
            self.open.remove(&key);
        }
        is_over
    }
}
