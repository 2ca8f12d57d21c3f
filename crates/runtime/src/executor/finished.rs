//! The result of an effect, and the input that it makes.

use volery_core::{
    ActivationId, CallId, Checks, CommittedChanges, Content, Findings, Image, Input, MergeEvent,
    MergeOutcome, Remedy, ReplyMeta, RequestId, TestChanges, TrialMerge, Worktree,
};
use volery_models::{Completion, Meter, ModelError, NextStep};
use volery_spec::{AgentId, StepFailure, TaskId};
use volery_tools::ToolOutput;
use volery_worktrees::Advanced;

use super::merging::{MergeStepEnd, Trial};
use crate::agent::RequestPurpose;
use crate::agent::answer::is_answer;
use crate::committer::Committer;
use crate::fingerprint::fingerprint;

pub(crate) enum Finished {
    Answered {
        agent: AgentId,
        request: RequestId,
        answer: Completion,
        purpose: RequestPurpose,
    },
    NoAnswer {
        agent: AgentId,
        request: RequestId,
        failure: ModelError,
    },
    Tool {
        agent: AgentId,
        call: CallId,
        output: ToolOutput,
        /// What the call changed, unless it failed.
        diff: Option<String>,
        touched_config: bool,
    },
    ToolUnavailable {
        agent: AgentId,
        call: CallId,
        error: String,
    },
    Prepared {
        agent: AgentId,
        activation: ActivationId,
        tree: Result<Option<Worktree>, StepFailure>,
    },
    Settled {
        task: TaskId,
        settlement: u32,
        outcome: super::settlement::Settled,
        touched_config: bool,
    },
    ReportChecked {
        run: u64,
        checked: super::check_run::Checked,
        touched_config: bool,
    },
    Merge {
        step: u64,
        end: MergeStepEnd,
    },
    /// Work that nothing waits for has gone wrong.
    Notice(String),
    /// Progress of slow work, such as the build of an image.
    Progress(String),
}

impl Finished {
    pub fn has_touched_config(&self) -> bool {
        matches!(
            self,
            Self::Tool { touched_config: true, .. }
                | Self::Settled { touched_config: true, .. }
                | Self::ReportChecked { touched_config: true, .. }
        )
    }

    pub fn report(self, committer: &mut Committer) {
        let meter = match &self {
            Self::Answered { agent, request, .. } | Self::NoAnswer { agent, request, .. } => {
                committer.meters.take(agent, *request)
            }
            _ => None,
        };
        let input = match self {
            Self::Answered {
                agent,
                request,
                answer: Completion { reply, usage },
                purpose: RequestPurpose::Reply(toolbox),
            } => {
                let intents =
                    toolbox.intents(&reply, &mut |text| committer.keep(Content::Text(text)));
                let fingerprints =
                    reply.calls.iter().map(|call| fingerprint([&call.name, &call.arguments]));
                let calls = intents.into_iter().zip(fingerprints).collect();
                let has_text = is_answer(&reply.text, |name| toolbox.has_tool(name));
                let truncated = reply.truncated;
                let reply = ReplyMeta {
                    id: committer.keep(Content::Reply(reply)),
                    has_text,
                    truncated,
                    calls,
                };
                Input::ModelReplied { agent, request, reply, usage }
            }
            Self::Answered {
                agent,
                request,
                answer: Completion { reply, usage },
                purpose: RequestPurpose::Summary(plan),
            } => Input::Summarized {
                agent,
                request,
                digest: committer.keep(Content::Digest(plan.digest(&reply.text))),
                usage,
            },
            Self::NoAnswer { agent, request, failure: ModelError { message, next, billed } } => {
                let remedy = match next {
                    NextStep::Retry { after } => Remedy::Retry {
                        after_ms: after.as_millis().try_into().unwrap_or(u64::MAX),
                        jitter: fastrand::u8(..),
                    },
                    NextStep::Compact { window } => Remedy::Compact { window },
                    NextStep::Amend => Remedy::Amended,
                    NextStep::Stop => Remedy::None,
                };
                Input::ModelFailed {
                    agent,
                    request,
                    error: message,
                    remedy,
                    billed: billed.then(|| meter.as_ref().map_or(0, Meter::output)),
                    reported: meter.filter(|_| billed).and_then(|meter| meter.reported()),
                }
            }
            Self::Tool {
                agent,
                call,
                output: ToolOutput { text, image, failed, exit_code },
                diff,
                touched_config,
            } => {
                let fingerprint =
                    fingerprint([&text, image.as_ref().map_or("", |image| &image.base64)]);
                let output = committer.keep(match image {
                    Some(image) => Content::Image {
                        text,
                        image: Image { media_type: image.media_type, base64: image.base64 },
                    },
                    None => match diff.filter(|_| !failed) {
                        Some(diff) => Content::Edit { text, diff },
                        None => Content::Text(text),
                    },
                });
                Input::ToolFinished {
                    agent,
                    call,
                    output,
                    fingerprint,
                    failed,
                    exit_code,
                    touched_config,
                }
            }
            Self::ToolUnavailable { agent, call, error } => {
                Input::ToolUnavailable { agent, call, error: committer.masked(error) }
            }
            Self::Prepared { agent, activation, tree } => Input::Prepared {
                agent,
                activation,
                tree: tree.map_err(|error| committer.masked(error.into()).into()),
            },
            Self::Settled { task, settlement, outcome, touched_config } => {
                let mut keep = |text| committer.keep(Content::Text(committer.masked(text)));
                let listed =
                    |files: Vec<String>| files.iter().map(|file| format!("{file}\0")).collect();
                let changes = outcome.changes.map(|changes| {
                    changes.map(|it| CommittedChanges {
                        commit: it.commit,
                        files: keep(listed(it.files)),
                    })
                });
                let checks =
                    outcome.checks.map(|it| Checks { passed: it.passed, output: keep(it.output) });
                let tests = outcome.tests.map(|it| TestChanges {
                    deleted: keep(listed(it.deleted)),
                    changed: keep(listed(it.changed)),
                });
                let findings = Findings {
                    tests,
                    objection: outcome.objection.map(&mut keep),
                    output: outcome.output.map(keep),
                    only_resolved: outcome.only_resolved,
                };
                Input::Settled { task, settlement, changes, checks, findings, touched_config }
            }
            Self::ReportChecked { run, checked, touched_config } => {
                let output = committer.keep(Content::Text(committer.masked(checked.output)));
                let checks = Checks { passed: checked.passed, output };
                Input::ReportChecked { run, checks, touched_config }
            }
            Self::Merge { step, end } => Input::Merge { step, event: merge_event(end, committer) },
            Self::Notice(text) => Input::Notice(text),
            Self::Progress(text) => Input::Notice(committer.masked(text)),
        };
        // Refused if the activation was cancelled meanwhile, which has already closed the call.
        let _ = committer.decide(input);
    }
}

fn merge_event(end: MergeStepEnd, committer: &mut Committer) -> MergeEvent {
    let mut keep = |text| committer.keep(Content::Text(committer.masked(text)));
    match end {
        MergeStepEnd::Tried(Trial { tip, outcomes, checks, is_tip_broken }) => {
            let outcomes = outcomes
                .into_iter()
                .map(|it| it.unwrap_or_else(|text| MergeOutcome::Markers(keep(text.into()))));
            let outcomes = outcomes.collect();
            let checks = checks.map(|it| Checks { passed: it.passed, output: keep(it.output) });
            MergeEvent::Tried(Box::new(TrialMerge { tip, outcomes, checks, is_tip_broken }))
        }
        MergeStepEnd::Advanced(Advanced::Done) => MergeEvent::Advanced,
        MergeStepEnd::Advanced(Advanced::Overtaken) => MergeEvent::Overtaken,
        MergeStepEnd::Failed(why) => MergeEvent::Failed(committer.masked(why)),
    }
}
