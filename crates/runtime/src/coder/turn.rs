//! The state of one turn, and the translation of its events into the core's inputs.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use tokio::sync::mpsc::UnboundedSender;
use volery_coders::{CliAction, CliEvent, PermissionAnswer, Tokens, TurnCommand, TurnOutcome};
use volery_core::{
    Amount, CallId, CoderEvent, Content, Fingerprint, Input, Reply, SignalId, Timestamp, ToolCall,
    TurnEnd, Usage, Usd,
};
use volery_models::Pricing;
use volery_proxy::{AgentProxy, Destination};
use volery_spec::{AgentId, AgentKind, Spec, Vendor, Workspace, text};
use volery_tools::ToolContext;

use super::{TurnEvent, WorkspaceLock, actions};
use crate::agent::answer::is_answer;
use crate::committer::Committer;
use crate::config_stamp::ConfigStamp;
use crate::fingerprint::fingerprint;

/// The CLIs that report what their calls have cost.
const REPORTS_COST: [&str; 3] = ["claude-code", "opencode", "pi"];

/// A guessed cost is booked once it reaches either limit, without waiting for the CLI's own figure.
const MOST_GUESSED_TOKENS: u64 = 500_000;
const MOST_GUESSED_USD: Usd = Usd(1_000_000_000);

/// How much is kept of each end of a tool's output. The CLI keeps all of it.
const KEPT_BYTES: usize = 32 << 10;

/// The CLI's tools would write the mask over the secret.
const MASK_ADVICE: &str = "The call did not run. It has `[secret]`, which only stands for a secret \
    that is hidden from you. Edit around such a line, and have a command read a secret from its \
    file. To mean those very characters, split them in a command: '[sec''ret]'";

pub(super) struct OpenTurn {
    /// Dropping it interrupts the turn.
    pub commands: Option<UnboundedSender<TurnCommand>>,
    pub spec: Arc<Spec>,
    pub kind: AgentKind,
    pub model: Option<String>,
    pub label: String,
    pub place: Option<(Workspace, Arc<ToolContext>)>,
    /// Set once a confined CLI has started.
    pub proxy: Arc<OnceLock<Arc<AgentProxy>>>,
    pub stamp: ConfigStamp,
    pub _workspace_lock: WorkspaceLock,
    /// The signals of each prompt, by its id.
    pub prompts: Vec<Vec<SignalId>>,
    /// What it was told beside the signals.
    pub notes: BTreeSet<String>,
    pub is_first_acked: bool,
    /// The CLI's number for each open request, and the server that it wants to fetch from.
    pub questions: HashMap<CallId, (u64, Option<Destination>)>,
    /// The open calls, by the CLI's id. Calls of Volery's own tools have no fingerprint, since they
    /// do not count as progress.
    pub calls: HashMap<String, (CallId, Option<Fingerprint>)>,
    /// The proxy meters its model calls and masks what they hold, so its own reports of usage do not
    /// count.
    pub is_proxied: bool,
    /// What the user should hear if it fails.
    pub advice: Option<String>,
    pub booked: Usd,
    pub reports_cost: bool,
    /// The guessed cost of tokens with no list price. It is not booked yet, as the CLI may still
    /// report the real cost.
    pub unbooked_guess: Amount,
}

impl OpenTurn {
    pub fn command(&self, command: TurnCommand) {
        let _ = self.commands.as_ref().map(|commands| commands.send(command));
    }

    pub fn signals_of(&mut self, prompt: u64) -> Vec<SignalId> {
        self.is_first_acked |= prompt == 0;
        self.prompts.get(prompt as usize).cloned().unwrap_or_default()
    }

    /// A preset for a model of this name may give its price.
    pub fn pricing(&self, model: &str) -> Pricing {
        let presets = self.spec.backend.runner.models.presets.values();
        let written = presets.filter(|preset| preset.api_id() == model).find_map(|it| it.price);
        let vendor = match self.kind.as_str() {
            "claude-code" => Vendor::named("anthropic"),
            "codex" => Vendor::named("openai"),
            "gemini" => Vendor::named("google"),
            _ => None,
        };
        written.map_or_else(|| Pricing::of_model(model, vendor), Pricing::written)
    }

    pub fn may_report_cost(&self) -> bool {
        self.reports_cost || REPORTS_COST.contains(&self.kind.as_str())
    }

    /// Prices tokens at once, since most CLIs report their cost late or never. Booked cost cannot
    /// be taken back, so a guess is held back for a while if the CLI may report.
    pub fn used(&mut self, agent: AgentId, pricing: &Pricing, tokens: Tokens) -> Option<Input> {
        let Tokens { input, cached_input, cache_write, output } = tokens;
        let counted = Usage { input, cached_input, cache_write, output, ..Usage::default() };
        let mut usage = pricing.price(counted, &serde_json::Value::Null);
        if pricing.no_price().is_some() && self.may_report_cost() {
            self.unbooked_guess = self.unbooked_guess.plus(usage.into());
            let is_due = self.unbooked_guess.unpriced >= MOST_GUESSED_TOKENS
                || self.unbooked_guess.usd >= MOST_GUESSED_USD;
            usage = counted;
            usage += if is_due { self.take_guess() } else { Usage::default() };
        }
        self.booked.0 = self.booked.0.saturating_add(usage.usd.0);
        (usage.total() > 0).then(|| Input::CoderSpent { agent, model: self.label.clone(), usage })
    }

    fn take_guess(&mut self) -> Usage {
        let Amount { usd, unpriced, .. } = std::mem::take(&mut self.unbooked_guess);
        if self.reports_cost {
            Usage::default()
        } else {
            Usage { usd, unpriced, ..Usage::default() }
        }
    }

    /// Books the guess for the tokens whose cost the CLI never reported.
    pub fn book_guess(&mut self, agent: AgentId) -> Option<Input> {
        let (usage, model) = (self.take_guess(), self.label.clone());
        (usage != Usage::default()).then_some(Input::CoderSpent { agent, model, usage })
    }

    /// Books the amount by which the CLI's own count exceeds what was booked at list prices.
    pub fn cost(&mut self, agent: AgentId, so_far: Usd) -> Option<Input> {
        const ROUNDING: u64 = 1_000;
        self.reports_cost |= so_far.0 > 0;
        let more = so_far.0.checked_sub(self.booked.0).filter(|more| *more > ROUNDING)?;
        self.booked = so_far;
        Some(Input::CoderSpent {
            agent,
            model: self.label.clone(),
            usage: Usage { usd: Usd(more), ..Usage::default() },
        })
    }

    pub fn translate(&mut self, committer: &mut Committer, event: TurnEvent) -> Option<CoderEvent> {
        let say = |committer: &mut Committer, reply| committer.keep(Content::Reply(reply));
        Some(match event {
            TurnEvent::Cli(CliEvent::Spawned) => CoderEvent::Spawned,
            TurnEvent::Cli(CliEvent::Retrying) => CoderEvent::Retrying,
            TurnEvent::Cli(CliEvent::SessionLost) => CoderEvent::SessionLost,
            TurnEvent::Cli(CliEvent::Acked(prompt)) => CoderEvent::Acked(self.signals_of(prompt)),
            TurnEvent::Cli(CliEvent::Said(text)) => CoderEvent::Output(say(
                committer,
                Reply { text: committer.masked(text), ..Reply::default() },
            )),
            TurnEvent::Cli(CliEvent::Thought(text)) => CoderEvent::Output(say(
                committer,
                Reply { reasoning: committer.masked(text), ..Reply::default() },
            )),
            TurnEvent::Cli(CliEvent::Called { id, call }) => {
                let (stored, print) = keep_call(committer, &id, &call);
                self.calls.insert(id, (stored, (!call.name.contains("volery")).then_some(print)));
                CoderEvent::Output(stored.reply)
            }
            TurnEvent::Cli(CliEvent::Returned { id, output, failed }) => {
                let (call, print) = self.calls.remove(&id)?;
                let output = ends(committer.masked(output));
                let progress = print.map(|print| fingerprint([&print.0.to_string(), &output]));
                CoderEvent::Returned {
                    call,
                    output: committer.keep(Content::Text(output)),
                    failed,
                    progress,
                }
            }
            TurnEvent::Cli(CliEvent::PermissionRequested { question, call, action }) => {
                let (workspace, context) = self.place.as_ref()?;
                let only_reads = matches!(action, CliAction::Read { .. } | CliAction::Fetch { .. });
                if self.is_proxied
                    && !only_reads
                    && context.objection_to_mask(&call.arguments.to_string()).is_some()
                {
                    let answer = PermissionAnswer::Deny(MASK_ADVICE.into());
                    self.command(TurnCommand::Answer { question, answer });
                    return None;
                }
                let (stored, fingerprint) = keep_call(committer, "", &call);
                self.questions.insert(stored, (question, actions::fetched(&action)));
                let spec = committer.project().spec();
                CoderEvent::PermissionRequested {
                    call: stored,
                    facts: actions::facts(&call.name, &action, *workspace, context, spec),
                    fingerprint,
                }
            }
            TurnEvent::Cli(
                CliEvent::Notice(_)
                | CliEvent::Bookmark(_)
                | CliEvent::Used { .. }
                | CliEvent::Cost(_),
            )
            | TurnEvent::Gateway { .. }
            | TurnEvent::Budget(_) => return None,
            TurnEvent::NotDelivered(prompt, why) => {
                CoderEvent::NotAcked { signals: self.signals_of(prompt), why }
            }
            TurnEvent::Idle(screen) => CoderEvent::Idle(
                screen.map(|screen| committer.keep(Content::Text(committer.masked(screen)))),
            ),
            TurnEvent::Dialog(screen) => CoderEvent::Dialog(
                screen.map(|screen| committer.keep(Content::Text(committer.masked(screen)))),
            ),
            TurnEvent::Ended(outcome) => CoderEvent::Ended {
                touched_config: self.stamp.has_changed(),
                how: match outcome {
                    TurnOutcome::Answered(text) if !is_answer(&text, is_cli_tool) => {
                        TurnEnd::Answered(None)
                    }
                    TurnOutcome::Answered(text) => TurnEnd::Answered(Some(
                        committer.keep(Content::Text(committer.masked(text))),
                    )),
                    TurnOutcome::Failed(error) => {
                        let advice = self.advice.iter().map(|advice| format!("{advice}. "));
                        TurnEnd::Failed(advice.chain([committer.masked(error)]).collect())
                    }
                    TurnOutcome::Crashed(error) => TurnEnd::Crashed(committer.masked(error)),
                    TurnOutcome::Limited { why, resets_at } => TurnEnd::Limited {
                        why: committer.masked(why),
                        resets_at: resets_at.map(|it| Timestamp(0).plus(it.saturating_mul(1000))),
                    },
                    TurnOutcome::Interrupted if self.commands.is_some() => {
                        TurnEnd::Crashed("its turn was interrupted from outside".into())
                    }
                    TurnOutcome::Interrupted => TurnEnd::Interrupted,
                },
            },
        })
    }
}

/// A CLI does not list its tools, so these are the usual ones, and any MCP server's.
fn is_cli_tool(name: &str) -> bool {
    const USUAL: [&str; 8] =
        ["bash", "shell", "exec_command", "read", "write", "edit", "apply_patch", "grep"];
    USUAL.iter().any(|usual| name.eq_ignore_ascii_case(usual)) || name.starts_with("mcp__")
}

fn keep_call(
    committer: &mut Committer,
    id: &str,
    call: &volery_coders::CliCall,
) -> (CallId, Fingerprint) {
    let arguments = call.arguments.to_string();
    let print = fingerprint([&call.name, &arguments]);
    let call =
        ToolCall { id: id.into(), name: call.name.clone(), arguments: committer.masked(arguments) };
    (
        CallId {
            reply: committer.keep(Content::Reply(Reply { calls: vec![call], ..Reply::default() })),
            index: 0,
        },
        print,
    )
}

fn ends(output: String) -> String {
    match output.len().checked_sub(2 * KEPT_BYTES) {
        Some(more @ 1..) => {
            format!(
                "{}\n[{more} bytes are left out]\n{}",
                text::head(&output, KEPT_BYTES),
                text::tail(&output, KEPT_BYTES)
            )
        }
        _ => output,
    }
}
