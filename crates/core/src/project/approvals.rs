//! What waits for a person: tool calls, and configurations that an agent may have written.

use volery_spec::{AgentId, Ruling, Spec, Workspace, text};

use super::activation::RunningAgent;
use super::{Project, Refusal};
use crate::{
    Activation, Approval, ApprovalId, CallFacts, CallState, ContentId, Escape, EventKind, Intent,
    Phase, Role, RoundCall, Subject, Task, TaskStatus, ToolOutcome, Verdict,
};

const REASON_BYTES: usize = 4_000;

/// Who gave a verdict. The agent is never told that a person denied what nobody has seen.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Decider {
    Person,
    Nobody,
}

impl RoundCall {
    /// Whether it could write to the project's root.
    pub fn may_touch_config(&self, agent: &AgentId, spec: &Spec) -> bool {
        let Intent::Execute(facts) = &self.intent else { return false };
        let own_mounts =
            spec.member(agent.as_str()).into_iter().flat_map(|member| &member.entry.mounts);
        facts.tool.writes()
            && (facts.workspace == Workspace::Project
                || facts.escape == Some(Escape::Unsandboxed)
                || facts.tool.builtin().is_none() && spec.pack_of(&facts.tool).is_none()
                || own_mounts.chain(&spec.backend.docker.mounts).any(|mount| !mount.readonly))
    }
}

impl Project {
    pub(super) fn ask(&mut self, subject: Subject) -> ApprovalId {
        let approval = Approval {
            id: self.head.last_ids.approval.issue(),
            asked_at: self.now,
            subject,
            preview: None,
        };
        self.emit(approval.agent(), EventKind::ApprovalRequested(approval.clone()));
        self.unsaved_approvals.insert(approval.id);
        self.approvals.entry(approval.id).or_insert(approval).id
    }

    pub(super) fn preview(&mut self, id: ApprovalId, diff: ContentId) -> Result<(), Refusal> {
        self.approvals.get_mut(&id).ok_or(Refusal::Stale)?.preview = Some(diff);
        self.unsaved_approvals.insert(id);
        Ok(())
    }

    pub(super) fn close_approval(&mut self, id: ApprovalId, how: EventKind) {
        if let Some(approval) = self.approvals.remove(&id) {
            self.unsaved_approvals.insert(id);
            self.emit(approval.agent(), how);
        }
    }

    pub(super) fn answer(&mut self, id: ApprovalId, verdict: &Verdict) -> Result<(), Refusal> {
        let approval = self.approvals.get(&id).cloned().ok_or(Refusal::NotOpen(id))?;
        if *verdict == Verdict::AllowUnseen && !approval.is_routine() {
            return Err(Refusal::NeedsPerson(id));
        }
        let Some(extent) = verdict.extent() else {
            self.settle(approval, verdict, Decider::Person);
            return Ok(());
        };
        if self.extents(&approval).iter().all(|own| own.verdict() != *verdict) {
            return Err(Refusal::NotOffered(id, extent));
        }
        let covered = self.grant(&approval);
        for open in [approval].into_iter().chain(covered) {
            self.settle(open, verdict, Decider::Person);
        }
        Ok(())
    }

    pub(super) fn settle(&mut self, approval: Approval, verdict: &Verdict, by: Decider) {
        self.close_approval(
            approval.id,
            EventKind::ApprovalAnswered { approval: approval.id, verdict: verdict.clone() },
        );
        match (approval.subject, verdict) {
            (Subject::Config(proposal), Verdict::Deny { .. }) => {
                self.head.declined = Some(proposal)
            }
            (Subject::Config(_), _) => {}
            (Subject::Site { agent, site }, _) => self.answer_site(&agent, site, verdict),
            (Subject::Sender(unknown_sender), _) => {
                self.answer_unknown_sender(*unknown_sender, *verdict == Verdict::Allow)
            }
            (Subject::Call { agent, call, kind }, _) => {
                let denial = if let Verdict::Deny { reason } = verdict {
                    self.update_task(&agent, |progress| progress.denied_calls += 1);
                    Some(reason.as_deref().map(|reason| text::head(reason, REASON_BYTES).into()))
                } else {
                    kind.new_site.into_iter().for_each(|site| self.open_site(&agent, site));
                    None
                };
                let Some(mut running) = self.check_out(&agent) else { return };
                match (denial, verdict) {
                    (Some(Some(reason)), _) if by == Decider::Nobody => {
                        running.refuse_call(call, reason)
                    }
                    (denial, _) if running.activation.coding.is_some() => {
                        running.answer_permission_request(call, denial)
                    }
                    (Some(reason), _) => running.close(call, ToolOutcome::Denied(reason)),
                    (None, Verdict::AllowUnseen) => running.allow(call, None),
                    (None, _) => running.allow(call, approval.preview),
                }
                running.advance();
            }
        }
    }

    /// The chat that the agent is, or is a sub-agent of.
    pub fn chat_above<'a>(&'a self, agent: &'a AgentId) -> Option<&'a AgentId> {
        let top = self.agents.get(agent)?.ancestors().first().unwrap_or(agent);
        matches!(self.agents.get(top)?.role, Role::Chat { .. }).then_some(top)
    }

    pub(super) fn open_site(&mut self, agent: &AgentId, site: String) {
        let top =
            self.agents.get(agent).and_then(|it| it.ancestors().first()).unwrap_or(agent).clone();
        if let Some(row) = self.agents.get_mut(&top).filter(|it| !it.known_sites.contains(&site)) {
            row.known_sites.push(site);
            self.unsaved_agents.insert(top);
        }
    }

    /// Whether a change to the configuration's files may be an agent's doing.
    pub fn is_config_suspect(&self) -> bool {
        self.head.is_config_suspect || self.may_be_writing_config()
    }

    fn may_be_writing_config(&self) -> bool {
        // A pane stays open after its report, until its task is cleaned up.
        let lingers = |Task { definition, progress, .. }: &Task| {
            let is_kept =
                progress.is_reported && definition.options.cleanup_on_terminal_report != Some(true);
            definition.pane.is_some()
                && !definition.worktree
                && (is_kept || progress.status == TaskStatus::Blocked)
        };
        self.tasks.open().any(|task| self.is_being_checked(task))
            || self.tasks().any(lingers)
            || self.head.processes.iter().any(|process| process.may_touch_config)
            || self.agents.iter().any(|(id, agent)| {
                let calls = agent
                    .activation()
                    .and_then(Activation::round)
                    .into_iter()
                    .flat_map(|round| &round.calls);
                let mut running = calls.filter(|call| call.state == CallState::Running);
                agent.activation().is_some_and(|activation| activation.phase == Phase::Turn)
                    || running.any(|call| call.may_touch_config(id, &self.spec))
            })
    }

    /// Whether the files differ from the pinned configuration. If so, the files may be the stricter
    /// of the two.
    pub fn is_config_disputed(&self) -> bool {
        self.proposal().is_some() || self.head.declined.is_some()
    }

    /// The configuration that waits for approval.
    pub fn proposal(&self) -> Option<(ApprovalId, ContentId)> {
        self.approvals.values().find_map(|approval| match approval.subject {
            Subject::Config(proposal) => Some((approval.id, proposal)),
            Subject::Call { .. } | Subject::Site { .. } | Subject::Sender(_) => None,
        })
    }

    pub(super) fn propose_config(&mut self, proposal: ContentId) {
        self.withdraw_proposal();
        self.head.is_config_suspect = true;
        self.ask(Subject::Config(proposal));
    }

    pub(super) fn withdraw_proposal(&mut self) {
        if let Some((approval, _)) = self.proposal() {
            self.close_approval(approval, EventKind::ApprovalWithdrawn { approval });
        }
    }

    /// Clears the suspicion that an agent changed the configuration. Allowing a proposal does not
    /// clear it, because the files may have changed again since.
    pub(super) fn config_verified(&mut self) -> Result<(), Refusal> {
        if !self.head.is_config_suspect {
            return Err(Refusal::Stale);
        }
        self.withdraw_proposal();
        (self.head.is_config_suspect, self.head.declined) = (false, None);
        Ok(())
    }
}

impl Approval {
    pub fn agent(&self) -> Option<&AgentId> {
        match &self.subject {
            Subject::Call { agent, .. } | Subject::Site { agent, .. } => Some(agent),
            Subject::Config(_) | Subject::Sender(_) => None,
        }
    }
}

impl RunningAgent<'_> {
    /// Judges the call by the permission rules, taking into account the network hosts that a person
    /// has allowed.
    pub fn judge(&self, facts: &CallFacts) -> Ruling {
        let top = self.project.top_of(&self.agent);
        // The web tools themselves refuse an upload to a site that is remembered for downloads.
        let is_known = |site: String| {
            top.is_some_and(|top| top.known_sites.contains(&site))
                || self.project.head.sites.contains_key(&site)
        };
        match facts.new_site().is_some_and(is_known) {
            true => self.project.spec.judge(&CallFacts { exposure: None, ..facts.clone() }),
            false => self.project.spec.judge(facts),
        }
    }
}
