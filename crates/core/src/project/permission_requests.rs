//! A coding CLI's permission requests: a rule answers, or a person does.

use volery_spec::Ruling;

use super::activation::RunningAgent;
use crate::{
    CallFacts, CallId, Effect, EventKind, Fingerprint, Grant, Question, QuestionState, Subject,
};

impl RunningAgent<'_> {
    pub fn question(&mut self, call: CallId, facts: &CallFacts, fingerprint: Fingerprint) {
        let denial = match self.project.spec.judge(facts) {
            _ if self.project.has_reported(&self.id) => {
                Some("Denied: your task has ended. End your turn.".into())
            }
            Ruling::Deny(reason) => {
                self.project.update_task(&self.id, |progress| progress.denied_calls += 1);
                Some(format!("Denied: {reason}."))
            }
            Ruling::Run => None,
            Ruling::Ask { rule, might_be_denied } => {
                let kind = self.kind_of(facts, rule, might_be_denied);
                match self.take_earlier_answer(fingerprint) {
                    Some(QuestionState::Denied(denial)) => Some(denial),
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
    fn take_earlier_answer(&mut self, fingerprint: Fingerprint) -> Option<QuestionState> {
        let questions = &mut self.activation.coding.as_mut()?.questions;
        let index = questions.iter().position(|question| {
            question.is_orphan
                && question.fingerprint == fingerprint
                && !matches!(question.state, QuestionState::Open(_))
        })?;
        Some(questions.remove(index).state)
    }

    fn ask_person(&mut self, call: CallId, kind: Grant, fingerprint: Fingerprint) {
        let approval = self.project.ask(Subject::Call { agent: self.id.clone(), call, kind });
        let state = QuestionState::Open(approval);
        if let Some(coding) = &mut self.activation.coding {
            coding.questions.push(Question { call, fingerprint, is_orphan: false, state });
        }
    }

    fn reply(&mut self, call: CallId, denial: Option<String>) {
        let (agent, request) = (self.id.clone(), self.agent.last_request);
        self.project.decision.effects.push(Effect::Reply { agent, request, call, denial });
    }

    /// `denial` holds the person's reason, if they gave one.
    pub fn answer_question(&mut self, call: CallId, denial: Option<Option<String>>) {
        let said = |reason: Option<String>| reason.map(|reason| format!(" They said: {reason}"));
        let mut questions =
            self.activation.coding.iter_mut().flat_map(|coding| &mut coding.questions);
        if let Some(question) = questions.find(|question| question.call == call) {
            question.state = denial.map_or(QuestionState::Allowed, |reason| {
                let reason = said(reason).unwrap_or_default();
                QuestionState::Denied(format!("Denied: the user did not allow this call.{reason}"))
            });
        }
    }

    /// Sends the answers to the CLI. They wait until the activation has a slot, because the CLI
    /// resumes work when it gets them.
    pub fn pass_on_answers(&mut self) {
        let Some(coding) = &mut self.activation.coding else { return };
        let is_due = |question: &mut Question| {
            !question.is_orphan && !matches!(question.state, QuestionState::Open(_))
        };
        for question in coding.questions.extract_if(.., is_due).collect::<Vec<_>>() {
            let denial = if let QuestionState::Denied(denial) = question.state {
                Some(denial)
            } else {
                None
            };
            self.reply(question.call, denial);
        }
    }

    pub fn withdraw_questions(&mut self) {
        for question in
            self.activation.coding.iter_mut().flat_map(|coding| coding.questions.drain(..))
        {
            if let QuestionState::Open(approval) = question.state {
                self.project.close_approval(approval, EventKind::ApprovalWithdrawn { approval });
            }
        }
    }
}
