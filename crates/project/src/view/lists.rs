//! Messages, activations and open approvals.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use volery_core::{
    ActivationId, ActivationTotals, Address, AnswerCode, Approval, ApprovalId, Attached, Content,
    Escape, EventKind, GrantExtent, Message, MessageId, MessageKind, Party, Subject,
};
use volery_spec::{AgentId, Channel, Priority, ToolName};
use volery_store::{ActivationRecord, EventRecord, Window};

use super::{Time, View};
use crate::wording::arguments;
use crate::{Error, UserMessage};

/// How many messages to look back through at first.
const RECENT: u64 = 64;

#[derive(Debug, Serialize, JsonSchema)]
pub struct MessageView {
    pub id: MessageId,
    /// The sequence number of its event.
    pub seq: u64,
    pub at: Time,
    pub sender: String,
    pub recipient: Option<String>,
    pub channel: Option<Channel>,
    pub priority: Priority,
    pub kind: MessageKind,
    pub body: String,
    #[serde(skip)]
    pub attached: Option<Attached>,
    #[serde(skip)]
    pub from: Party,
    #[serde(skip)]
    pub to: Address,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ActivationView {
    pub id: ActivationId,
    pub agent: Option<AgentId>,
    pub status: ActivationStatus,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub woken_by: String,
    /// How it ended, or the error.
    pub ending: Option<String>,
    #[serde(flatten)]
    pub totals: ActivationTotals,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActivationStatus {
    Running,
    Completed,
    Failed,
    Cancelled,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ApprovalView {
    /// It is a string, so that a script can pass it straight back as an argument.
    #[serde(serialize_with = "as_text")]
    #[schemars(with = "String")]
    pub id: ApprovalId,
    /// The agent that asks. Like `tool`, it is `null` if the approval is for a configuration or a
    /// `sender`.
    pub agent: Option<AgentId>,
    pub tool: Option<ToolName>,
    /// A coding CLI's own name for the tool.
    pub cli_tool: Option<String>,
    /// The stranger on a chat platform who would be admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<super::SenderView>,
    /// The network host that a command of the agent wants to reach. `tool` is then `null`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Exactly what will run, or what the `sender` wrote.
    pub arguments: Value,
    /// A diff of what would change.
    pub diff: Option<String>,
    /// How the call leaves the sandbox, if it does.
    pub escape: Option<Escape>,
    /// The permission rule that requires approval, if it is narrower than the whole tool.
    pub rule: Option<String>,
    /// What it can be allowed for, besides once.
    pub offers: Vec<GrantExtent>,
    /// What allowing it for one of `offers` covers, in words.
    pub scope: Option<String>,
    /// The chat that asks, itself or through a sub-agent.
    pub chat: Option<AgentId>,
    /// The same as `scope`, but only in a chat.
    pub chat_scope: Option<String>,
    /// The task that asks, itself or through a sub-agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<volery_spec::TaskId>,
    pub asked_at: Time,
    /// When it is refused, if nobody has answered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_at: Option<Time>,
    #[serde(skip)]
    pub code: AnswerCode,
    /// Whether `--yes` answers it.
    #[serde(skip)]
    pub is_routine: bool,
}

impl ApprovalView {
    /// Says what allowing it more than once would cover.
    pub fn offer_in_words(&self) -> Option<String> {
        let extents: Vec<_> = self.offers.iter().map(|extent| format!("this {extent}")).collect();
        Some(format!("Allowing it for {} covers {}", extents.join(" or "), self.scope.as_ref()?))
    }

    pub fn heading(&self) -> String {
        let risk = match self.escape {
            None => "",
            Some(Escape::Network) => ", WITH NETWORK ACCESS",
            Some(Escape::Unsandboxed) => ", UNSANDBOXED",
        };
        let what = match self.agent.as_ref().zip(self.tool.as_ref()) {
        Some((agent, tool)) => match &self.cli_tool {
            Some(own) => format!("{agent} wants to call its CLI's {own} ({tool}){risk}"),
            None => format!("{agent} wants to call {tool}{risk}"),
        },
        None if let (Some(agent), Some(host)) = (&self.agent, &self.host) => {
            format!("{agent} wants to reach {host}, and could send it whatever it can read")
        }
        None if let Some(sender) = &self.sender => {
            let warning = sender.warning().map(|it| format!(". {it}")).unwrap_or_default();
            format!("{} asks to be admitted, and could then put agents to work{warning}", sender.name())
        }
        None => {
            "the configuration changed during a tool call, so an agent may have written some of this".into()
        }
    };
        let rule = self.rule.as_ref().map(|rule| format!(" ({rule})")).unwrap_or_default();
        format!("Approval {}: {what}{rule}", self.id)
    }
}

fn as_text<S: serde::Serializer>(id: &ApprovalId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}

impl View {
    pub fn messages(&self, window: Window) -> Result<Vec<MessageView>, Error> {
        self.read_messages(self.journal.messages(window)?)
    }

    /// The messages to one recipient or channel.
    pub fn messages_to(&self, to: &Address, window: Window) -> Result<Vec<MessageView>, Error> {
        self.read_messages(self.journal.messages_to(to, window)?)
    }

    fn read_messages(&self, records: Vec<EventRecord>) -> Result<Vec<MessageView>, Error> {
        let mut messages = Vec::new();
        for EventRecord { seq, at, kind, .. } in records {
            let EventKind::MessageCreated(Message { id, from, to, priority, kind, body, .. }) =
                kind
            else {
                continue;
            };
            let (recipient, channel) = match &to {
                Address::Channel(channel) => (None, Some(channel.clone())),
                direct => (Some(direct.to_string()), None),
            };
            let (body, attached) = self.body_with_attached(&body)?;
            messages.push(MessageView {
                id,
                seq,
                at: Time(at),
                sender: from.to_string(),
                recipient,
                channel,
                priority,
                kind,
                body,
                attached,
                from,
                to,
            });
        }
        Ok(messages)
    }

    /// The agents' messages to the user since event `seq`, or since the user's last message if that
    /// was earlier.
    pub fn replies_since(&self, seq: u64) -> Result<Vec<MessageView>, Error> {
        let mut count = RECENT;
        loop {
            let mut recent = self.messages(Window::Last(count))?;
            let asked = recent.iter().rposition(|message| message.from == Party::User);
            let earlier = recent.iter().rposition(|message| message.seq <= seq);
            if asked.and(earlier).is_some() || (recent.len() as u64) < count {
                recent.drain(..asked.min(earlier).map_or(0, |last_old| last_old + 1));
                recent.retain(|message| {
                    let is_chat = matches!(&message.from, Party::Agent(id) if id.is_instance() && id.task().is_none());
                    message.to == Address::User && message.kind != MessageKind::Failure && !is_chat
                });
                return Ok(recent);
            }
            count *= 8;
        }
    }

    /// Whether the user's last message was this one, and no model has replied since.
    pub fn is_unanswered(&self, message: &UserMessage) -> Result<bool, Error> {
        let recent = self.messages(Window::Last(RECENT))?;
        let Some(last) = recent.iter().rfind(|message| message.from == Party::User) else {
            return Ok(false);
        };
        let since = self.records(Window::After { cursor: last.seq, limit: RECENT * RECENT })?;
        let to = message
            .to
            .clone()
            .unwrap_or(self.project()?.spec().communication.coordinator_agent.to_string());
        Ok(last.body == message.text
            && last.to.to_string() == to
            && (since.len() as u64) < RECENT * RECENT
            && since.iter().all(|record| {
                !matches!(record.kind, EventKind::ModelReplied { .. } | EventKind::CoderSaid { .. })
            }))
    }

    pub fn activations(&self, window: Window) -> Result<Vec<ActivationView>, Error> {
        let (records, snapshot) = self
            .journal
            .at_once(|| Ok((self.journal.activations(window)?, self.journal.snapshot()?)))?;
        let open = |id| {
            snapshot
                .agents
                .iter()
                .filter_map(|(_, agent)| agent.activation())
                .find(|open| open.id == id)
        };
        let mut activations = Vec::new();
        for ActivationRecord { started, ended } in records {
            let EventKind::ActivationStarted { activation: id, signals } = &started.kind else {
                continue;
            };
            let (status, ending, totals) = match ended.as_ref().map(|record| &record.kind) {
                Some(EventKind::ActivationCompleted { finish, useful, totals, .. }) => (
                    ActivationStatus::Completed,
                    Some(super::event_text::finished(*finish, *useful)),
                    *totals,
                ),
                Some(EventKind::ActivationFailed { error, totals, .. }) => {
                    (ActivationStatus::Failed, Some(error.clone()), *totals)
                }
                Some(EventKind::ActivationCancelled { reason, totals, .. }) => (
                    ActivationStatus::Cancelled,
                    Some(super::event_text::cancelled(*reason).into()),
                    *totals,
                ),
                _ => (
                    ActivationStatus::Running,
                    None,
                    open(*id).map(|open| open.totals).unwrap_or_default(),
                ),
            };
            activations.push(ActivationView {
                id: *id,
                status,
                started_at: Time(started.at),
                ended_at: ended.map(|record| Time(record.at)),
                woken_by: self.causes(signals)?,
                agent: started.agent,
                ending,
                totals,
            });
        }
        Ok(activations)
    }

    /// The open approvals, oldest first.
    pub fn approvals(&self) -> Result<Vec<ApprovalView>, Error> {
        if self.journal.approvals()?.is_empty() {
            return Ok(Vec::new());
        }
        let project = self.project()?;
        let view = |approval: &Approval| {
            let (kind, call, diff) = match &approval.subject {
                Subject::Call { call, kind, .. } => {
                    (Some(kind), Some(self.journal.call(*call)?), approval.preview)
                }
                Subject::Config(proposal) => (None, None, Some(*proposal)),
                Subject::Site { .. } | Subject::Sender(_) => (None, None, None),
            };
            let activation =
                approval.agent().and_then(|id| project.agent(id.as_str())?.activation());
            let is_coder = activation.is_some_and(|open| open.coding.is_some());
            let offers = project.offers(approval);
            let scope = match &approval.subject {
                Subject::Site { site, .. } => Some(format!("every request to `{site}`")),
                _ => kind.and_then(scope_in_words).filter(|_| !offers.is_empty()),
            };
            let chat = approval.agent().and_then(|id| project.chat_above(id)).cloned();
            Ok(ApprovalView {
                id: approval.id,
                agent: approval.agent().cloned(),
                host: match &approval.subject {
                    Subject::Site { site, .. } => Some(site.clone()),
                    _ => None,
                },
                tool: kind.map(|kind| kind.tool.clone()),
                sender: approval.unknown_sender().map(|unknown_sender| super::SenderView {
                    takes_team_chat: project.is_team_chat_open(),
                    ..super::SenderView::waiting(unknown_sender)
                }),
                arguments: match &approval.subject {
                    Subject::Sender(unknown_sender) => self.first_post(unknown_sender)?,
                    Subject::Site { site, .. } => serde_json::json!({"host": site}),
                    _ => call.as_ref().and_then(|call| arguments(call).ok()).unwrap_or_default(),
                },
                cli_tool: call.filter(|_| is_coder).map(|call| call.name),
                diff: diff
                    .map(|diff| self.journal.content(diff))
                    .transpose()?
                    .map(Content::into_text),
                escape: kind.and_then(|kind| kind.escape),
                rule: kind.and_then(|kind| kind.rule.clone()),
                chat_scope: scope.clone().filter(|_| chat.is_some()),
                offers,
                scope,
                chat,
                task_id: approval.agent().and_then(|id| {
                    let top = project.agent(id.as_str())?.ancestors().first().unwrap_or(id);
                    top.task().map(Into::into)
                }),
                asked_at: Time(approval.asked_at),
                refused_at: project.refuses_at(approval).map(Time),
                code: AnswerCode::of_approval(approval),
                is_routine: approval.is_routine(),
            })
        };
        project.approvals().map(view).collect()
    }
}

fn scope_in_words(kind: &volery_core::Grant) -> Option<String> {
    match kind.is_for_whole_tool() {
        true => Some("every call of this tool".into()),
        false => kind.scopes.iter().map(ToString::to_string).reduce(|all, next| all + ", " + &next),
    }
}
