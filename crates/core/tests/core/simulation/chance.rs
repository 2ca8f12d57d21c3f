//! What erratic models and users do next.

use volery_core::*;
use volery_spec::{Priority, Tool};

use super::BUDGET;
use super::host::Host;
use crate::harness::{QUOTE, RETRY, SUBMIT, TEXT, WAIT, draft, facts, send, task};

const NAMES: [&str; 6] = ["pm", "a", "b", "mute", "#project", "nobody"];

impl Host {
    pub fn priority(&mut self) -> Priority {
        [Priority::P0, Priority::P1, Priority::P1, Priority::P2, Priority::P3, Priority::P3]
            [self.world.rng.usize(..6)]
    }

    pub fn intent(&mut self) -> Intent {
        match self.world.rng.u8(..38) {
            0..8 => send(NAMES[self.world.rng.usize(..NAMES.len())], self.priority()),
            8..14 => facts(Tool::Shell),
            14..19 => facts(Tool::FileRead),
            19..23 => facts(Tool::FileWrite),
            23..26 => WAIT,
            26..28 => Intent::Wait { notify: Some(Notify { to: None, reason: None }) },
            28 => Intent::Invalid { reason: "bad".into() },
            29 => SUBMIT,
            _ => task(["a", "b"][self.world.rng.usize(..2)]),
        }
    }

    pub fn result(&mut self, effect: Effect, is_tame: bool) -> Input {
        let (agent, request) = match effect {
            Effect::CallModel { agent, request } => (agent, request),
            Effect::RunTool { agent, call, .. } => {
                return Input::ToolFinished {
                    agent,
                    call,
                    output: TEXT,
                    fingerprint: Fingerprint(self.world.rng.u32(..2)),
                    failed: false,
                    exit_code: None,
                    touched_config: false,
                };
            }
            Effect::StartTurn { agent, request } => return self.turn_news(agent, request, is_tame),
            other => return self.groundwork(other, is_tame),
        };
        let flight = self
            .project
            .flight(&agent, request)
            .unwrap_or(InFlightRequest { estimate: QUOTE, cap: 1 });
        let rng = &mut self.world.rng;
        if !is_tame && rng.u8(..6) == 0 {
            let remedy = [RETRY, Remedy::None, Remedy::Compact { window: None }][rng.usize(..3)];
            return Input::ModelFailed {
                agent,
                request,
                error: "down".into(),
                remedy,
                billed: Some(0),
                reported: None,
            };
        }
        // Now and then a reply uses all that it may.
        let (input, output) =
            if rng.u8(..8) == 0 { (QUOTE.max_input, flight.cap.into()) } else { (100, 1) };
        let usage = Usage { input, output, ..Usage::default() }
            .priced(QUOTE.rates.map(|rates| rates.cost(input, output)));
        if flight.estimate.job == ModelJob::Summary {
            return Input::Summarized { agent, request, digest: TEXT, usage };
        }
        let intents = match is_tame {
            true if agent.as_str() == "mute" || agent.is_instance() => vec![],
            true => vec![WAIT],
            false => (0..rng.u8(..4)).map(|_| self.intent()).collect(),
        };
        let calls = intents.into_iter().map(|intent| (intent, Fingerprint(0))).collect();
        let reply = ReplyMeta {
            id: self.world.last_reply.issue(),
            has_text: true,
            truncated: false,
            calls,
        };
        Input::ModelReplied { agent, request, reply, usage }
    }

    pub fn estimate(&self) -> Option<Input> {
        let agent = self.project.needs_estimate().next()?.clone();
        let is_due = self.project.agent(agent.as_str())?.activation()?.overflow.is_due;
        Some(Input::Estimated {
            agent,
            estimate: Ok(RequestEstimate {
                job: if is_due { ModelJob::Summary } else { ModelJob::Reply },
                ..QUOTE
            }),
        })
    }

    pub fn anything(&mut self) -> Input {
        if self.world.setup.has_tasks {
            match self.world.rng.u8(..10) {
                0..3 => return self.task_op(),
                // A turn takes more steps than a request, and tasks should get somewhere.
                3..8 if !self.in_flight.is_empty() => return self.any_result(),
                _ => {}
            }
        }
        let rng = &mut self.world.rng;
        self.world.now = self.world.now.plus(rng.u64(..2000));
        let approval = self.project.approvals().next().map(|approval| approval.id);
        match (rng.u8(..100), approval) {
            _ if matches!(
                self.project.outlook(),
                Outlook::Reported | Outlook::Stopped | Outlook::Paused | Outlook::Limited
            ) && rng.bool() =>
            {
                let message = Some(draft("pm", Priority::P2));
                match self.world.now.0 % 4 {
                    0 => Input::RunUnattended { message, run: UnattendedRun { yes: false } },
                    _ => Input::Run { message },
                }
            }
            (0..62, _) if !self.in_flight.is_empty() => self.any_result(),
            (62..66, _) if !self.late.is_empty() => {
                let effect = self.late.remove(0);
                self.result(effect, false)
            }
            (..76, Some(approval)) => Input::Answer {
                approval,
                verdict: if rng.u8(..4) == 0 {
                    Verdict::Deny { reason: None }
                } else {
                    Verdict::Allow
                },
            },
            (76..84, _) => {
                self.world.now =
                    self.world.now.max(self.project.next_deadline().unwrap_or_default());
                Input::Tick
            }
            (88, _) => Input::Interrupt(NAMES[rng.usize(..2)].into()),
            (84, _) => Input::Stop,
            (85, _) => Input::Pause,
            (86, _) => Input::Approve,
            (87, _) => Input::Configure(self.world.setup.config(rng.bool(), BUDGET)),
            _ => Input::Send(draft(NAMES[rng.usize(..NAMES.len())], self.priority())),
        }
    }

    fn any_result(&mut self) -> Input {
        let effect = self.in_flight.swap_remove(self.world.rng.usize(..self.in_flight.len()));
        self.result(effect, false)
    }
}
