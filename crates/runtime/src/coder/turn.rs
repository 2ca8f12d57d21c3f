//! What is remembered of one turn, in order to put its news in the core's terms.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;
use volery_coders::{CliEvent, Ending, Tokens, TurnCommand};
use volery_core::{
    Amount, CallId, CoderEvent, Content, Fingerprint, Input, Reply, SignalId, ToolCall, TurnEnd,
    Usage, Usd,
};
use volery_models::Pricing;
use volery_spec::{AgentId, AgentKind, Spec, Vendor, Workspace, text};
use volery_tools::ToolContext;

use super::{TurnEvent, WorkspaceLock, actions};
use crate::agent::answer::is_answer;
use crate::committer::Committer;
use crate::config_stamp::ConfigStamp;
use crate::fingerprint::fingerprint;

/// The CLIs that tell what their calls have cost.
const TELL_COST: [&str; 3] = ["claude-code", "opencode", "pi"];

/// Past either of these, a guessed price no longer waits for the CLI's own figure.
const UNDECIDED_TOKENS: u64 = 500_000;
const UNDECIDED_USD: Usd = Usd(1_000_000_000);

/// Of each end of a tool's output. The CLI keeps the whole.
const KEPT_BYTES: usize = 32 << 10;

pub(super) struct Turn {
    /// Dropping it interrupts.
    pub commands: Option<UnboundedSender<TurnCommand>>,
    pub spec: Arc<Spec>,
    pub kind: AgentKind,
    pub model: Option<String>,
    pub label: String,
    pub place: Option<(Workspace, ToolContext)>,
    pub stamp: ConfigStamp,
    pub _seat: WorkspaceLock,
    /// The signals of each prompt, by its id.
    pub prompts: Vec<Vec<SignalId>>,
    pub is_first_heard: bool,
    pub questions: HashMap<CallId, u64>,
    /// By the CLI's id. Volery's own tools have no fingerprint, since they are no progress.
    pub calls: HashMap<String, (CallId, Option<Fingerprint>)>,
    pub booked: Usd,
    pub tells_cost: bool,
    /// What tokens with no list price would count as. The CLI may yet tell their cost.
    pub undecided: Amount,
}

impl Turn {
    pub fn command(&self, command: TurnCommand) {
        let _ = self.commands.as_ref().map(|commands| commands.send(command));
    }

    pub fn signals_of(&mut self, prompt: u64) -> Vec<SignalId> {
        self.is_first_heard |= prompt == 0;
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

    pub fn may_tell_cost(&self) -> bool {
        self.tells_cost || TELL_COST.contains(&self.kind.as_str())
    }

    /// Priced at once, since most CLIs tell their cost late or never. What is booked cannot be
    /// taken back, so a guess waits a little for a CLI that may tell.
    pub fn used(&mut self, agent: AgentId, pricing: &Pricing, tokens: Tokens) -> Option<Input> {
        let Tokens { input, cached_input, cache_write, output } = tokens;
        let counted = Usage { input, cached_input, cache_write, output, ..Usage::default() };
        let mut usage = pricing.price(counted, &serde_json::Value::Null);
        if pricing.no_price().is_some() && self.may_tell_cost() {
            self.undecided = self.undecided.plus(usage.into());
            let is_due =
                self.undecided.unpriced >= UNDECIDED_TOKENS || self.undecided.usd >= UNDECIDED_USD;
            usage = counted;
            usage += if is_due { self.take_undecided() } else { Usage::default() };
        }
        self.booked.0 = self.booked.0.saturating_add(usage.usd.0);
        (usage.total() > 0).then(|| Input::CoderSpent { agent, model: self.label.clone(), usage })
    }

    fn take_undecided(&mut self) -> Usage {
        let Amount { usd, unpriced, .. } = std::mem::take(&mut self.undecided);
        if self.tells_cost { Usage::default() } else { Usage { usd, unpriced, ..Usage::default() } }
    }

    /// Books the guess for the tokens whose cost was never told.
    pub fn untold(&mut self, agent: AgentId) -> Option<Input> {
        let (usage, model) = (self.take_undecided(), self.label.clone());
        (usage != Usage::default()).then_some(Input::CoderSpent { agent, model, usage })
    }

    /// Books what the CLI's own count has above the list's.
    pub fn cost(&mut self, agent: AgentId, so_far: Usd) -> Option<Input> {
        const ROUNDING: u64 = 1_000;
        self.tells_cost |= so_far.0 > 0;
        let more = so_far.0.checked_sub(self.booked.0).filter(|more| *more > ROUNDING)?;
        self.booked = so_far;
        Some(Input::CoderSpent {
            agent,
            model: self.label.clone(),
            usage: Usage { usd: Usd(more), ..Usage::default() },
        })
    }

    pub fn news(&mut self, committer: &mut Committer, event: TurnEvent) -> Option<CoderEvent> {
        let say = |committer: &mut Committer, reply| committer.keep(Content::Reply(reply));
        Some(match event {
            TurnEvent::Cli(CliEvent::Spawned) => CoderEvent::Spawned,
            TurnEvent::Cli(CliEvent::Forgot) => CoderEvent::SessionLost,
            TurnEvent::Cli(CliEvent::Heard(prompt)) => CoderEvent::Acked(self.signals_of(prompt)),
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
            TurnEvent::Cli(CliEvent::Asks { question, call, action }) => {
                let (workspace, context) = self.place.as_ref()?;
                let (stored, fingerprint) = keep_call(committer, "", &call);
                self.questions.insert(stored, question);
                CoderEvent::PermissionRequested {
                    call: stored,
                    facts: actions::facts(&call.name, &action, *workspace, context),
                    fingerprint,
                }
            }
            TurnEvent::Cli(
                CliEvent::Notice(_)
                | CliEvent::Bookmark(_)
                | CliEvent::Used { .. }
                | CliEvent::Cost(_),
            ) => return None,
            TurnEvent::NotHeard(prompt, why) => {
                CoderEvent::NotAcked { signals: self.signals_of(prompt), why }
            }
            TurnEvent::Still(screen) => CoderEvent::Idle(
                screen.map(|screen| committer.keep(Content::Text(committer.masked(screen)))),
            ),
            TurnEvent::Dialog(screen) => CoderEvent::Dialog(
                screen.map(|screen| committer.keep(Content::Text(committer.masked(screen)))),
            ),
            TurnEvent::Ended(ending) => CoderEvent::Ended {
                touched_config: self.stamp.has_changed(),
                how: match ending {
                    Ending::Answered(text) if !is_answer(&text, is_cli_tool) => {
                        TurnEnd::Answered(None)
                    }
                    Ending::Answered(text) => TurnEnd::Answered(Some(
                        committer.keep(Content::Text(committer.masked(text))),
                    )),
                    Ending::Failed(error) => TurnEnd::Failed(committer.masked(error)),
                    Ending::Crashed(error) => TurnEnd::Crashed(committer.masked(error)),
                    Ending::Interrupted if self.commands.is_some() => {
                        TurnEnd::Crashed("its turn was interrupted from outside".into())
                    }
                    Ending::Interrupted => TurnEnd::Interrupted,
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
    call: &volery_coders::Call,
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
