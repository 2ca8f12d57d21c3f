//! An agent team's report. It starts as a claim if the project has checks, or if tasks of the team
//! are at work. The team stays quiet meanwhile, so that the checks see the files that it reported on.

use volery_spec::{AgentId, Priority};

use super::task_end::DEFAULT_TRIES;
use super::{AgentGroup, Project, Refusal};
use crate::{
    Address, Body, Cancellation, Checks, ContentId, Effect, EventKind, MessageKind, Party,
    ReportChecks, ReportClaim, Signal, Status, Task, ToolOutcome,
};

impl Project {
    pub(super) fn claim_report(&mut self, by: &AgentId, report: ContentId) -> ToolOutcome {
        if !self.spec.checks_report() && self.tasks_of_team().next().is_none() {
            self.submit(by, report);
            return ToolOutcome::Submitted;
        }
        let newest_signal = self.head.last_ids.signal;
        self.head.report_checks.claim = Some(ReportClaim { by: by.clone(), report, newest_signal });
        self.emit(Some(by), EventKind::ReportClaimed { report });
        if self.tasks_of_team().next().is_none() {
            self.stop_team();
        }
        ToolOutcome::Claimed
    }

    fn submit(&mut self, by: &AgentId, report: ContentId) {
        (self.head.report, self.head.submitted_at) = (Some(report), self.now);
        self.head.report_checks.send_backs = 0;
        self.emit(Some(by), EventKind::Submitted { report });
        self.set_status(Status::Submitted);
        self.stop_team();
    }

    fn stop_team(&mut self) {
        self.cancel_all(AgentGroup::Configured, Cancellation::Submitted);
        self.stop_team_processes();
    }

    fn tasks_of_team(&self) -> impl Iterator<Item = &Task> {
        self.tasks.started().filter(|task| task.is_of_run() && task.starting_agent().is_some())
    }

    /// Turns down a claim that came while the team's tasks were at work. Returns whether there was
    /// one.
    pub(super) fn turn_down_early_report(&mut self) -> bool {
        let Some(claim) = self.head.report_checks.claim.clone() else { return false };
        let live: Vec<&str> = self.tasks_of_team().map(|task| task.id.as_str()).collect();
        if live.is_empty() {
            return false;
        }
        let why = format!(
            "The team's tasks have not all ended: {}. Wait for them, or have them cancelled.",
            live.join(", ")
        );
        self.turn_down_report(&claim.by, Body::Text(why));
        true
    }

    /// Keeps the checks running exactly while there is a claim and the agent team is live. So they
    /// start again after a pause or a kill.
    pub(super) fn sync_report_checks(&mut self) {
        let is_live = self.is_live(AgentGroup::Configured);
        let state = &mut self.head.report_checks;
        let is_due = is_live && state.claim.is_some();
        match (std::mem::replace(&mut state.is_running, is_due), is_due) {
            (false, true) => {
                state.runs += 1;
                self.decision.effects.push(Effect::CheckReport { run: state.runs });
            }
            (true, false) => {
                // They are killed unobserved, so they may have changed the configuration's files.
                self.head.is_config_suspect = true;
                self.decision.effects.push(Effect::Abort { agent: ReportChecks::runner_id() });
            }
            _ => {}
        }
    }

    pub(super) fn is_checking_report(&self, run: u64) -> bool {
        self.head.report_checks.is_running && self.head.report_checks.runs == run
    }

    pub(super) fn report_checked(&mut self, run: u64, checks: Checks) -> Result<(), Refusal> {
        let claim = self.head.report_checks.claim.clone().filter(|_| self.is_checking_report(run));
        let ReportClaim { by, report, newest_signal } = claim.ok_or(Refusal::Stale)?;
        (self.head.report_checks.claim, self.head.report_checks.is_running) = (None, false);
        self.emit(Some(&by), EventKind::ReportChecked { checks });
        let is_news = |it: &Signal| it.id > newest_signal && it.cause.users_message().is_some();
        let has_news = self.spec.members().any(|member| self.inbox(&member.id).any(is_news));
        if !checks.passed {
            self.turn_down_report(&by, Body::Stored(checks.output));
        } else if has_news {
            let why = "The checks pass, but the user has written to the team since you submitted.";
            self.send_report_back(&by, Body::Text(why.into()));
        } else {
            self.submit(&by, report);
        }
        Ok(())
    }

    /// After the last try the message waits in the inbox, for when a person lets the team go on.
    fn turn_down_report(&mut self, by: &AgentId, why: Body) {
        let state = &mut self.head.report_checks;
        (state.claim, state.send_backs) = (None, state.send_backs + 1);
        if state.send_backs >= DEFAULT_TRIES {
            state.blocked_by = Some(why.clone());
            self.stop_team();
        }
        self.send_report_back(by, why);
    }

    fn send_report_back(&mut self, by: &AgentId, why: Body) {
        let (from, to) = (Party::Monitor("volery".into()), Address::Agent(by.clone()));
        let route = self.provenance_of(by).route;
        self.post(from, to, Priority::P1, MessageKind::SentBack, why, route.into());
    }

    /// Gives a team whose tries are used up new ones.
    pub(super) fn unblock_report(&mut self) {
        let state = &mut self.head.report_checks;
        if state.blocked_by.take().is_some() {
            state.send_backs = 0;
        }
    }

    /// Whether the host must try the checks and record their scripts before a configured agent's
    /// next step.
    pub fn must_prepare_report_checks(&self, agent: &AgentId) -> bool {
        !self.head.report_checks.is_prepared && !agent.is_instance() && self.spec.checks_report()
    }

    /// The scripts count as the user's as they stand when the team next works.
    pub(super) fn renew_report_baseline(&mut self) {
        let state = &mut self.head.report_checks;
        state.baseline += u32::from(std::mem::take(&mut state.is_prepared));
    }
}
