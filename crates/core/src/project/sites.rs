//! A site that a command wants, and that nobody has decided on, becomes one approval.

use volery_spec::{AgentId, SiteAccess, split_port, text};

use super::activation::RunningAgent;
use super::{Project, Refusal};
use crate::{
    Activation, Agent, ApprovalId, CallState, Effect, EventKind, Phase, SiteAnswer, SiteOp,
    SiteStanding, Subject, Verdict,
};

/// While an agent waits for this many, it is refused further sites.
const MOST_ASKED: usize = 8;
/// An activation that has had this many answers is not asked about again.
const MOST_ANSWERS: usize = 64;
const MOST_REMEMBERED: usize = 1000;
const REASON_BYTES: usize = 1000;

impl Project {
    pub fn site_standing(&self, id: &AgentId, site: &str) -> SiteStanding {
        let agent = self.agents.get(id);
        let answer = agent.and_then(Agent::activation).and_then(|open| open.sites.get(site));
        let top = agent.and_then(|agent| self.top_of(agent));
        let is_known = top.is_some_and(|top| top.known_sites.iter().any(|known| known == site));
        match (answer, self.head.sites.get(site)) {
            _ if is_known => SiteStanding::Open(SiteAccess::Allow),
            (Some(SiteAnswer::Once { .. }), _) => SiteStanding::Open(SiteAccess::Allow),
            (Some(SiteAnswer::Listed(access)), _) | (_, Some(access)) => {
                SiteStanding::Open(*access)
            }
            (Some(SiteAnswer::Denied(why)), _) => SiteStanding::Refused(why.clone()),
            _ if self.asked_sites(id).any(|(_, asked)| asked == site) => SiteStanding::Asked,
            _ => SiteStanding::Undecided,
        }
    }

    fn asked_sites(&self, id: &AgentId) -> impl Iterator<Item = (ApprovalId, &str)> {
        self.approvals.values().filter_map(move |approval| match &approval.subject {
            Subject::Site { agent, site } if agent == id => Some((approval.id, site.as_str())),
            _ => None,
        })
    }

    pub(super) fn has_asked_for_site(&self, id: &AgentId) -> bool {
        self.asked_sites(id).next().is_some()
    }

    /// Whether a command of the agent's stands still until a person answers.
    pub(super) fn waits_for_site(&self, id: &AgentId, activation: &Activation) -> bool {
        let runs_command = match &activation.phase {
            Phase::Round(round) => round.calls.iter().any(|call| call.state == CallState::Running),
            Phase::Ready => activation.coding.is_some(),
            phase => matches!(phase, Phase::Turn | Phase::Preparing),
        };
        runs_command && self.has_asked_for_site(id)
    }

    pub(super) fn site_op(&mut self, op: &SiteOp) -> Result<(), Refusal> {
        match op.clone() {
            SiteOp::Ask { agent, site } => {
                let activation = self.agents.get(&agent).and_then(Agent::activation);
                if activation.is_none_or(|open| open.sites.len() >= MOST_ANSWERS)
                    || self.has_reported(&agent)
                    || self.site_standing(&agent, &site) != SiteStanding::Undecided
                    || self.asked_sites(&agent).count() >= MOST_ASKED
                {
                    return Err(Refusal::Stale);
                }
                self.touched.insert(agent.clone());
                self.ask(Subject::Site { agent, site });
            }
            SiteOp::Use { agent, site } => {
                let activation = self.agents.get(&agent).and_then(Agent::activation);
                let answer = activation.and_then(|open| open.sites.get(&site));
                if answer != Some(&SiteAnswer::Once { is_used: false }) {
                    return Err(Refusal::Stale);
                }
                self.keep_site_answer(&agent, site, SiteAnswer::Once { is_used: true });
            }
            SiteOp::Record { agent, site: host, outcome } => {
                let event = match outcome {
                    Ok(access) => EventKind::SiteReached { host, access },
                    Err(reason) => EventKind::SiteRefused { host, reason: reason.to_string() },
                };
                self.emit(Some(&agent), event);
            }
            SiteOp::Remember { site, access } => {
                let sites = &self.head.sites;
                if sites.get(&site) >= Some(&access) || sites.len() >= MOST_REMEMBERED {
                    return Err(Refusal::Stale);
                }
                self.remember_site(site, access);
            }
            SiteOp::Forget { site } => {
                self.head.sites.remove(&site).ok_or_else(|| {
                    Refusal::Invalid(format!(
                        "`{site}` is not a remembered host; `volery hosts` lists those. The hosts in \
                         `backend.network` are changed in the configuration"
                    ))
                })?;
                self.emit(None, EventKind::SiteRemembered { host: site, access: None });
            }
        }
        Ok(())
    }

    fn remember_site(&mut self, site: String, access: SiteAccess) {
        self.head.sites.insert(site.clone(), access);
        self.emit(None, EventKind::SiteRemembered { host: site, access: Some(access) });
        self.withdraw_needless_site_approvals();
    }

    pub(super) fn answer_site(&mut self, agent: &AgentId, site: String, verdict: &Verdict) {
        self.touched.insert(agent.clone());
        match verdict {
            Verdict::Allow | Verdict::AllowUnseen => {
                self.keep_site_answer(agent, site, SiteAnswer::Once { is_used: false })
            }
            Verdict::AllowForChat | Verdict::AllowForTask => self.open_site(agent, site),
            Verdict::AllowForProject => self.remember_site(site, SiteAccess::Allow),
            Verdict::Deny { reason } => {
                self.update_task(agent, |progress| progress.denied_calls += 1);
                let said =
                    reason.iter().map(|it| format!(": {}", text::one_line(it, REASON_BYTES)));
                let why = format!("it was not allowed{}", said.collect::<String>());
                self.keep_site_answer(agent, site, SiteAnswer::Denied(why));
            }
        }
        self.withdraw_needless_site_approvals();
    }

    /// Answers the open approvals whose site the configuration now lists.
    pub(super) fn answer_listed_sites(&mut self) {
        let listed = self.approvals.values().filter_map(|approval| {
            let Subject::Site { agent, site } = &approval.subject else { return None };
            let (name, port) = split_port(site);
            let mut entries = self.spec.backend.network.listed();
            let (access, _) =
                entries.find(|(_, entry)| entry.host().matches(name, port.unwrap_or(443)))?;
            Some((agent.clone(), site.clone(), access))
        });
        for (agent, site, access) in listed.collect::<Vec<_>>() {
            self.keep_site_answer(&agent, site, SiteAnswer::Listed(access));
        }
        self.withdraw_needless_site_approvals();
    }

    fn keep_site_answer(&mut self, agent: &AgentId, site: String, answer: SiteAnswer) {
        if let Some(mut running) = self.check_out(agent) {
            running.activation.sites.insert(site, answer);
            running.check_in();
        }
    }

    /// One answer may open a site to other agents that have asked for it.
    fn withdraw_needless_site_approvals(&mut self) {
        let needless = self.approvals.values().filter_map(|approval| match &approval.subject {
            Subject::Site { agent, site } => {
                let is_open = matches!(self.site_standing(agent, site), SiteStanding::Open(_));
                is_open.then(|| (approval.id, agent.clone()))
            }
            _ => None,
        });
        for (approval, agent) in needless.collect::<Vec<_>>() {
            self.close_approval(approval, EventKind::ApprovalWithdrawn { approval });
            self.touched.insert(agent);
        }
    }
}

impl RunningAgent<'_> {
    /// A call has ended, and with it what was allowed once for it.
    pub fn expire_sites(&mut self) {
        self.activation.sites.retain(|_, answer| *answer != SiteAnswer::Once { is_used: true });
    }

    /// A CLI's command has given up on a site. Its model must not act on that failure, so the turn
    /// ends, and the next one starts with the answer.
    pub fn halt_for_sites(&mut self) {
        let sites: Vec<_> = self.project.asked_sites(&self.id).map(|(_, it)| it.into()).collect();
        let Some(coding) = &mut self.activation.coding else { return };
        if !sites.is_empty() && !coding.in_pane && self.project.can_resume(coding) {
            coding.awaited_sites = sites;
            let (agent, request) = (self.id.clone(), self.agent.last_request);
            self.project.decision.effects.push(Effect::Halt { agent, request });
        }
    }

    pub fn withdraw_site_approvals(&mut self) {
        let asked = self.project.asked_sites(&self.id).map(|(approval, _)| approval);
        for approval in asked.collect::<Vec<_>>() {
            self.project.close_approval(approval, EventKind::ApprovalWithdrawn { approval });
        }
    }
}
