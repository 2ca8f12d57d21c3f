//! A coding CLI's permission requests: a rule answers, or a person does.

use volery_spec::Ruling;

use super::activation::RunningAgent;
use crate::{
    CallFacts, CallId, Effect, EventKind, Fingerprint, Grant, PermissionRequest, PermissionState,
    Subject,
};

impl RunningAgent<'_> {
    pub fn request_permission(
        &mut self,
        call: CallId,
        facts: &CallFacts,
        fingerprint: Fingerprint,
    ) {
        let denial = match self.project.spec.judge(facts) {
            _ if self.project.has_reported(&self.id) => {
                Some("Denied: your task has ended. End your turn.".into())
            }
            _ if let Err(reason) = self.project.request_fits_mode(&self.agent, facts) => {
                Some(format!("Denied: {reason}."))
            }
            Ruling::Deny(reason) => {
                self.project.update_task(&self.id, |progress| progress.denied_calls += 1);
                Some(format!("Denied: {reason}."))
            }
            Ruling::Run => None,
            Ruling::Ask { rule, might_be_denied } => {
                let kind = self.kind_of(facts, rule, might_be_denied);
                match self.take_earlier_answer(fingerprint) {
                    Some(PermissionState::Denied(denial)) => Some(denial),
                    Some(_) => None,
                    None if self.is_granted(&kind) => None,
                    None => return self.ask_person(call, kind, fingerprint),
                }
            }
        };
        self.emit(EventKind::CoderRuled { call, denial: denial.clone() });
        self.reply(call, denial);
    }

    /// What a person answered to the same request of a process that is gone.
    fn take_earlier_answer(&mut self, fingerprint: Fingerprint) -> Option<PermissionState> {
        let permission_requests = &mut self.activation.coding.as_mut()?.permission_requests;
        let index = permission_requests.iter().position(|asked| {
            asked.is_orphan
                && asked.fingerprint == fingerprint
                && !matches!(asked.state, PermissionState::Open(_))
        })?;
        Some(permission_requests.remove(index).state)
    }

    fn ask_person(&mut self, call: CallId, kind: Grant, fingerprint: Fingerprint) {
        let approval = self.project.ask(Subject::Call { agent: self.id.clone(), call, kind });
        let state = PermissionState::Open(approval);
        if let Some(coding) = &mut self.activation.coding {
            coding.permission_requests.push(PermissionRequest {
                call,
                fingerprint,
                is_orphan: false,
                state,
            });
        }
    }

    fn reply(&mut self, call: CallId, denial: Option<String>) {
        let (agent, request) = (self.id.clone(), self.agent.last_request);
        self.project.decision.effects.push(Effect::Reply { agent, request, call, denial });
    }

    /// `denial` holds the person's reason, if they gave one.
    pub fn answer_permission_request(&mut self, call: CallId, denial: Option<Option<String>>) {
        let said = |reason: Option<String>| reason.map(|reason| format!(" They said: {reason}"));
        let state = denial.map_or(PermissionState::Allowed, |reason| {
            let reason = said(reason).unwrap_or_default();
            PermissionState::Denied(format!("Denied: the user did not allow this call.{reason}"))
        });
        self.set_permission(call, state);
    }

    pub fn set_permission(&mut self, call: CallId, state: PermissionState) {
        let mut permission_requests =
            self.activation.coding.iter_mut().flat_map(|coding| &mut coding.permission_requests);
        if let Some(asked) = permission_requests.find(|asked| asked.call == call) {
            asked.state = state;
        }
    }

    /// Sends the answers to the CLI. They wait until the activation has a slot, because the CLI
    /// resumes work when it gets them.
    pub fn pass_on_answers(&mut self) {
        let Some(coding) = &mut self.activation.coding else { return };
        let is_due = |asked: &mut PermissionRequest| {
            !asked.is_orphan && !matches!(asked.state, PermissionState::Open(_))
        };
        for asked in coding.permission_requests.extract_if(.., is_due).collect::<Vec<_>>() {
            let denial =
                if let PermissionState::Denied(denial) = asked.state { Some(denial) } else { None };
            self.reply(asked.call, denial);
        }
    }

    pub fn withdraw_permission_requests(&mut self) {
        for asked in self
            .activation
            .coding
            .iter_mut()
            .flat_map(|coding| coding.permission_requests.drain(..))
        {
            if let PermissionState::Open(approval) = asked.state {
                self.project.close_approval(approval, EventKind::ApprovalWithdrawn { approval });
            }
        }
    }
}
