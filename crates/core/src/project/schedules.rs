//! Messages that are sent later, or again and again, with the rights of whoever asked for them.

use volery_spec::{AgentId, Cadence, ScheduleRequest, Tool, USER, text};

use super::mail::Provenance;
use super::{AgentGroup, Project, Refusal};
use crate::{
    Address, AgendaAnswer, Agent, AgentState, Body, Cause, ContentId, EventKind, MessageId,
    MessageKind, Party, Route, Schedule, ScheduleChange, ScheduleId, ScheduleSender,
    ScheduleStatus, ScheduledTask, Timestamp, UnroutedMessage, calendar,
};

const DEFAULT_SENDER: &str = "scheduler";
const LONGEST_SENDER: usize = 40;
/// The most active schedules of one agent with its chats. The next limit applies to all agents
/// together, and separately to the user.
const MAX_OF_ONE_AGENT: usize = 20;
const MAX_ACTIVE: usize = 100;
const ENDED_KEPT: usize = 50;
/// The hop guard treats an agent's schedule with a shorter wait than this as part of a loop.
const SHORT_WAIT_MS: u64 = 60_000;
/// After this many of a recipient's failures in a row, the next firing is not worth waiting for.
const HOPELESS_FAILURES: u64 = 3;
const RESERVED_SENDERS: [&str; 3] = [USER, "system", "volery"];

impl Project {
    /// Oldest first, with the latest that have ended.
    pub fn schedules(&self) -> impl Iterator<Item = &Schedule> {
        self.agenda.schedules.all()
    }

    fn active_schedules(&self) -> impl Iterator<Item = &Schedule> {
        self.schedules().filter(|schedule| schedule.status == ScheduleStatus::Active)
    }

    pub(super) fn live_schedules(&self) -> impl Iterator<Item = &Schedule> {
        self.active_schedules().filter(|schedule| schedule.suspended.is_none())
    }

    pub(super) fn list_schedules(&self, by: &Party, with_inactive: bool) -> AgendaAnswer {
        let restricted = by.agent().filter(|id| self.spec.communication.restricts(id));
        let concerns = |it: &Schedule, id: &AgentId| {
            it.created_by.agent().map(AgentId::base) == Some(id.base())
                || self.readers(it).contains(id)
        };
        let shown = |it: &&Schedule| {
            (with_inactive || it.status == ScheduleStatus::Active)
                && restricted.is_none_or(|id| concerns(it, id))
        };
        let schedules = self.schedules().filter(shown).cloned().collect();
        AgendaAnswer::Schedules { now: self.now, schedules }
    }

    pub(super) fn add_schedule(
        &mut self,
        by: &Party,
        route: &Route,
        request: &ScheduleRequest<ContentId>,
    ) -> Result<AgendaAnswer, Refusal> {
        let message = UnroutedMessage {
            to: request.to.clone(),
            priority: request.priority,
            body: request.body,
        };
        let to = match request.task {
            Some(_) if *by == Party::User => Address::User,
            Some(_) => return Err(Refusal::Forbidden("only the user may schedule a task".into())),
            None => self.scheduled_address(by, &message)?,
        };
        let sender = self.sender_name(by, request.sender.as_deref())?;
        self.has_room_for_schedule(by)?;
        let timezone = request.timezone.as_deref().unwrap_or("UTC");
        let zone = calendar::zone(timezone).map_err(|why| Refusal::Invalid(why.into()))?;
        let timezone = zone.iana_name().unwrap_or(timezone).into();
        let due = calendar::first_due(&request.cadence, request.start.as_ref(), zone, self.now)
            .map_err(|why| Refusal::Invalid(why.into()))?;
        let schedule = Schedule {
            id: self.head.last_ids.schedule.issue(),
            body: request.body,
            to,
            sender,
            created_by: by.clone(),
            created_at: self.now,
            priority: request.priority,
            waits_for_quiet: request.waits_for_quiet,
            cadence: request.cadence.clone(),
            timezone,
            status: ScheduleStatus::Active,
            due,
            suspended: None,
            firings: 0,
            last_fired: None,
            ended_at: None,
            route: route.clone(),
            task: request.task.map(|request| ScheduledTask { request, is_due: false, last: None }),
        };
        Ok(self.save_schedule(by.agent(), schedule, ScheduleChange::Created))
    }

    pub(super) fn cancel_schedule(
        &mut self,
        by: &Party,
        id: ScheduleId,
    ) -> Result<AgendaAnswer, Refusal> {
        let unknown = || Refusal::Invalid(format!("there is no schedule {id}; list them first"));
        let schedule = self.agenda.schedules.get(id).ok_or_else(unknown)?.clone();
        let creator = schedule.created_by.agent().map(AgentId::base);
        let policy = &self.spec.communication;
        if by.agent().is_some_and(|it| policy.restricts(it) && Some(it.base()) != creator) {
            return Err(Refusal::Forbidden(
                "the communication policy lets you cancel only your own schedules".into(),
            ));
        }
        if schedule.created_by == Party::User && *by != Party::User {
            return Err(Refusal::Forbidden(format!(
                "the user made this schedule, and can end it with `volery schedule cancel {id}`"
            )));
        }
        self.withdraw_unread(&schedule);
        if schedule.status != ScheduleStatus::Active {
            return Ok(AgendaAnswer::Schedules { now: self.now, schedules: vec![schedule] });
        }
        let schedule = Schedule {
            status: ScheduleStatus::Cancelled,
            suspended: None,
            ended_at: Some(self.now),
            ..schedule
        };
        Ok(self.save_schedule(by.agent(), schedule, ScheduleChange::Cancelled))
    }

    /// Applies the communication policy. An agent may always send itself a reminder, since that
    /// tells nobody anything.
    fn scheduled_address(&self, by: &Party, message: &UnroutedMessage) -> Result<Address, Refusal> {
        match by.agent().filter(|id| message.to.as_deref() == Some(id.as_str())) {
            Some(_) if message.priority < self.most_urgent(by) => {
                Err(Refusal::TooUrgent(self.most_urgent(by)))
            }
            Some(id) => Ok(Address::Agent(id.clone())),
            None => self.address(by, message),
        }
    }

    fn sender_name(&self, by: &Party, name: Option<&str>) -> Result<String, Refusal> {
        let Some(name) = name.filter(|name| *name != DEFAULT_SENDER) else {
            return Ok(DEFAULT_SENDER.into());
        };
        // Letters of other scripts can look just like a name that is taken.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let is_taken = || {
            let names = |it: &str| it.eq_ignore_ascii_case(name);
            RESERVED_SENDERS.into_iter().any(names)
                || self.spec.members().any(|it| names(it.id.as_str()) || names(it.display_name()))
        };
        match name {
            _ if name == by.to_string() => Ok(name.into()),
            _ if name.len() > LONGEST_SENDER || !name.chars().all(is_plain) => {
                Err(Refusal::Invalid(format!(
                    "`sender` is a label of at most {LONGEST_SENDER} ASCII letters, digits, `.`, `_` and `-`"
                )))
            }
            _ if is_taken() => Err(Refusal::Forbidden(format!(
                "a schedule cannot send as `{name}`; leave `sender` out, or give a label that is nobody's name"
            ))),
            _ => Ok(name.into()),
        }
    }

    fn has_room_for_schedule(&self, by: &Party) -> Result<(), Refusal> {
        let own = by.agent().map(AgentId::base);
        let creators =
            || self.active_schedules().map(|it| it.created_by.agent().map(AgentId::base));
        let full = match own {
            Some(_) if creators().filter(|it| *it == own).count() >= MAX_OF_ONE_AGENT => {
                format!("you have {MAX_OF_ONE_AGENT}")
            }
            _ if creators().filter(|it| it.is_some() == own.is_some()).count() >= MAX_ACTIVE => {
                format!("there are {MAX_ACTIVE}")
            }
            _ => return Ok(()),
        };
        Err(Refusal::NotNow(format!(
            "{full} active schedules, which is the limit; cancel one first"
        )))
    }

    /// Suspends or resumes schedules after a new configuration. Rights depend only on the
    /// configuration, so no check is needed at each firing.
    pub(super) fn review_schedules(&mut self) {
        for schedule in self.active_schedules().cloned().collect::<Vec<_>>() {
            let suspended = self.obstacle(&schedule);
            let change = match &suspended {
                same if *same == schedule.suspended => continue,
                Some(_) => ScheduleChange::Suspended,
                None => ScheduleChange::Resumed,
            };
            self.save_schedule(None, Schedule { suspended, ..schedule }, change);
        }
    }

    fn obstacle(&self, schedule: &Schedule) -> Option<String> {
        let Schedule { created_by: by, to, priority, body, task: None, .. } = schedule else {
            return None;
        };
        let is_once = schedule.cadence == Cadence::Once;
        let tool = if is_once { Tool::ScheduleOnce } else { Tool::ScheduleRecurring };
        let holds = |id: &AgentId| {
            self.spec.member(id.as_str()).is_some_and(|it| self.spec.grants(it.entry, tool))
        };
        if by.agent().is_some_and(|id| !holds(id)) {
            return Some(format!("`{by}` no longer holds `{tool}`"));
        }
        let message =
            UnroutedMessage { to: Some(to.to_string()), priority: *priority, body: *body };
        match self.scheduled_address(by, &message) {
            Err(Refusal::UnknownRecipient { .. }) => {
                Some(format!("`{to}` is no longer in the configuration"))
            }
            Err(_) => Some(format!("the communication policy no longer lets `{by}` send it")),
            Ok(_) => self.sender_name(by, Some(&schedule.sender)).err().map(|_| {
                format!("its sender, `{}`, is now an agent", text::one_line(&schedule.sender, 60))
            }),
        }
    }

    fn readers(&self, schedule: &Schedule) -> Vec<AgentId> {
        match &schedule.to {
            Address::User => Vec::new(),
            Address::Agent(id) => vec![id.clone()],
            Address::Channel(_) => self.spec.members().map(|member| member.id).collect(),
        }
    }

    fn has_busy_recipient(&self, schedule: &Schedule) -> bool {
        let Address::Agent(id) = &schedule.to else { return false };
        self.agents.get(id).and_then(Agent::activation).is_some()
    }

    /// Whether a schedule will give a recipient work. This is asked when nobody is working, so a
    /// recipient with an open activation is waiting for a person, and a schedule will not help it.
    /// Nor will it help one that keeps failing.
    pub(super) fn awaits_schedule(&self) -> bool {
        let is_stuck = |agent: &Agent| match agent.state {
            AgentState::Failed { .. } => agent.failures >= HOPELESS_FAILURES,
            _ => agent.activation().is_some(),
        };
        let is_free = |id: &AgentId| !self.agents.get(id).is_some_and(is_stuck);
        self.live_schedules()
            .any(|it| it.to == Address::User || self.readers(it).iter().any(is_free))
    }

    /// The schedule that fires next, and when.
    pub(super) fn next_firing(&self) -> Option<(Timestamp, ScheduleId)> {
        let allowed = self.next_paced_turn();
        let is_held = |it: &Schedule| it.waits_for_quiet && self.has_busy_recipient(it);
        let ready = self.live_schedules().filter(|it| !is_held(it));
        let turn = |it: &Schedule| match it.created_by {
            Party::User => (it.due, it.due, it.id),
            _ => (it.due.max(allowed), it.due, it.id),
        };
        let first = ready.take_while(|_| self.may_start(AgentGroup::Configured)).map(turn).min();
        first.map(|(time, _, id)| (time, id))
    }

    pub(super) fn fire_due_schedules(&mut self) {
        while let Some((_, id)) = self.next_firing().filter(|(time, _)| *time <= self.now)
            && let Some(schedule) = self.agenda.schedules.get(id)
        {
            self.fire(schedule.clone());
        }
    }

    fn fire(&mut self, mut schedule: Schedule) {
        if schedule.created_by != Party::User {
            self.take_paced_turn();
        }
        let has_fired = match &mut schedule.task {
            Some(task) => self.fire_task(schedule.id, task),
            None => {
                self.send_scheduled(&schedule);
                true
            }
        };
        match calendar::next_due(&schedule.cadence, &schedule.timezone, schedule.due, self.now) {
            Some(due) => schedule.due = due,
            None => (schedule.status, schedule.ended_at) = (ScheduleStatus::Done, Some(self.now)),
        }
        if has_fired {
            (schedule.firings, schedule.last_fired) = (schedule.firings + 1, Some(self.now));
        }
        self.save_schedule(None, schedule, ScheduleChange::Fired);
    }

    fn send_scheduled(&mut self, schedule: &Schedule) {
        self.withdraw_unread(schedule);
        let from = Party::Schedule(Box::new(ScheduleSender {
            name: schedule.sender.clone(),
            schedule: schedule.id,
            created_by: schedule.created_by.clone(),
        }));
        let (to, body) = (schedule.to.clone(), Body::Stored(schedule.body));
        self.post(
            from,
            to,
            schedule.priority,
            MessageKind::Scheduled,
            body,
            Provenance { hops: self.firing_hops(schedule), route: schedule.route.clone() },
        );
    }

    /// The hop count of a firing. 0 counts as progress. A firing after a short wait continues its
    /// readers' chain instead.
    fn firing_hops(&self, schedule: &Schedule) -> u32 {
        let wait = match schedule.cadence {
            Cadence::Once => schedule.due.since(schedule.created_at),
            Cadence::EveryMs(interval) => interval,
            Cadence::Cron(_) => SHORT_WAIT_MS,
        };
        if schedule.created_by == Party::User || wait >= SHORT_WAIT_MS {
            return 0;
        }
        let hops = |id: &AgentId| self.agent_hops(id);
        self.readers(schedule).iter().map(hops).fold(1, u32::max)
    }

    /// Withdraws a schedule's unread messages, so that an inbox never holds more than one of them.
    fn withdraw_unread(&mut self, of: &Schedule) {
        let is_its = |cause: &Cause| matches!(cause, Cause::Scheduled { schedule, .. } if *schedule == of.id);
        for id in self.readers(of) {
            self.withdraw_signals(&id, is_its);
        }
    }

    fn save_schedule(
        &mut self,
        by: Option<&AgentId>,
        schedule: Schedule,
        change: ScheduleChange,
    ) -> AgendaAnswer {
        self.emit(by, EventKind::ScheduleChanged { schedule: Box::new(schedule.clone()), change });
        self.agenda.schedules.put(schedule.id, schedule.clone());
        let end = |it: &Schedule| (it.status != ScheduleStatus::Active).then_some(it.ended_at);
        self.agenda.schedules.prune(ENDED_KEPT, end);
        AgendaAnswer::Schedules { now: self.now, schedules: vec![schedule] }
    }
}

impl ScheduleSender {
    /// The answer goes to whoever made the schedule. If an agent reminded itself, the answer goes
    /// to the user.
    pub(super) fn cause(&self, message: MessageId, to: &Address) -> Cause {
        let creator = self.created_by.agent().filter(|id| !id.is_instance());
        let requester = creator.cloned().map(Address::Agent).filter(|creator| creator != to);
        Cause::Scheduled {
            message,
            schedule: self.schedule,
            requester: requester.unwrap_or(Address::User),
        }
    }
}
