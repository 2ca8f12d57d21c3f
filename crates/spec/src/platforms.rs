//! Chat bridges and the HTTP server's defaults.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backend::yes;
use crate::{AgentId, Priority, Secret, Spec, USER};

/// The entry of `allowed_senders` that admits everyone.
const EVERYONE: &str = "*";

/// A bridge to a chat platform.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Platform")]
pub struct PlatformSpec {
    /// Its name in events and logs.
    pub id: String,
    /// Which platform it is. Lark is `feishu` too, with another `domain`.
    pub kind: PlatformKind,
    /// Whether the bridge runs. While it is off, nothing is received or queued.
    #[serde(default = "yes")]
    pub enabled: bool,
    /// `feishu`, `lark` or a base URL.
    #[serde(default)]
    pub domain: Domain,
    /// The app's id. Overrides `app_id_env`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app_id: Option<String>,
    /// The environment variable that holds the app's id.
    #[serde(default = "app_id_env")]
    pub app_id_env: String,
    /// The app's secret. Overrides `app_secret_env`. It is never stored, is masked in tool output,
    /// and is not passed to coding CLIs or hooks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app_secret: Option<Secret>,
    /// The environment variable that holds the app's secret.
    #[serde(default = "app_secret_env")]
    pub app_secret_env: String,
    /// Posts that enter the project.
    #[serde(default)]
    pub inbound: Inbound,
    /// Messages that go out to the chat.
    #[serde(default)]
    pub outbound: OutboundSpec,
}

/// Where the service is: `feishu`, `lark` or a URL.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Domain(pub String);

impl Default for Domain {
    fn default() -> Self {
        Self("feishu".into())
    }
}

impl Domain {
    /// The base URL, with no slash at its end.
    pub fn url(&self) -> &str {
        match self.0.as_str() {
            "feishu" => "https://open.feishu.cn",
            "lark" => "https://open.larksuite.com",
            url => url.trim_end_matches('/'),
        }
    }
}

fn app_id_env() -> String {
    "FEISHU_APP_ID".into()
}

fn app_secret_env() -> String {
    "FEISHU_APP_SECRET".into()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlatformKind {
    Feishu,
}

/// Chat messages that enter the project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Inbound {
    /// Whether to listen.
    pub enabled: bool,
    /// The agent that gets the posts. Unwritten: the coordinator.
    pub recipient: AgentId,
    /// The priority of the posts.
    pub priority: Priority,
    /// The sender that agents see. A name that is not an agent's becomes another name for `user`,
    /// to which agents can write.
    pub sender: String,
    /// Appends the ids of the message, chat, sender and thread to each post.
    pub include_metadata: bool,
    /// The kinds of chat that are listened to. `p2p` is private messages.
    pub allowed_chat_types: Vec<ChatType>,
    /// The ids of the chats that are listened to. An empty list admits none. A chat that you remove
    /// gets nothing more, not even what was already queued. Unwritten: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_chats: Option<Vec<String>>,
    /// The id of the one chat that talks to the agent team. Every other chat talks to its own
    /// instance of `recipient`, which has a separate history. Unwritten: the chat in
    /// `default_receive_id`, else the first to be answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team_chat: Option<String>,
    /// The open, user or union ids of the people who may instruct agents and answer approvals and
    /// reports. Anybody else must first be admitted by an approval. `*` admits everyone, but lets
    /// nobody answer. Unwritten: nobody.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_senders: Option<Vec<String>>,
    /// Which posts in a group are read. `all` includes those that do not mention the bot.
    pub group_message_mode: GroupMessageMode,
    /// The bot's open id, by which a mention of it is recognised. Unwritten: from
    /// `bot_open_id_env`, else looked up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bot_open_id: Option<String>,
    /// The environment variable that holds the bot's open id.
    pub bot_open_id_env: String,
    /// The emoji reaction to an accepted post. If it fails, nothing is delayed.
    pub reaction_ack: ReactionAck,
}

impl Default for Inbound {
    fn default() -> Self {
        Self {
            enabled: true,
            recipient: AgentId::coordinator(),
            priority: Priority::P2,
            sender: USER.into(),
            include_metadata: true,
            allowed_chat_types: vec![ChatType::Group],
            allowed_chats: None,
            team_chat: None,
            allowed_senders: None,
            group_message_mode: GroupMessageMode::BotMentions,
            bot_open_id: None,
            bot_open_id_env: "FEISHU_BOT_OPEN_ID".into(),
            reaction_ack: ReactionAck::default(),
        }
    }
}

impl Inbound {
    pub fn listens_to(&self, chat: &str) -> bool {
        self.allowed_chats.as_ref().is_none_or(|chats| chats.iter().any(|it| it == chat))
    }

    /// Whether the person needs no approval. `sender` is every id that they have.
    pub fn admits(&self, sender: &[String]) -> bool {
        self.lists(sender) || self.allowed_senders.iter().flatten().any(|it| it == EVERYONE)
    }

    /// Whether the person may answer approvals and reports.
    pub fn lists(&self, sender: &[String]) -> bool {
        self.listed().any(|it| sender.contains(it))
    }

    pub fn listed(&self) -> impl Iterator<Item = &String> {
        self.allowed_senders.iter().flatten().filter(|it| !it.is_empty() && *it != EVERYONE)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChatType {
    Group,
    P2p,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GroupMessageMode {
    BotMentions,
    All,
}

/// The reaction that acknowledges an accepted message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReactionAck {
    /// Whether to react.
    pub enabled: bool,
    /// The platform's name for the emoji.
    pub emoji_type: String,
}

impl Default for ReactionAck {
    fn default() -> Self {
        Self { enabled: true, emoji_type: "Typing".into() }
    }
}

/// Project messages that go out to the chat.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Outbound")]
pub struct OutboundSpec {
    /// Whether to send anything.
    pub enabled: bool,
    /// Messages to this recipient go out. It may be an agent, which still gets them, or the name in
    /// `inbound.sender`.
    pub recipient: String,
    /// Whether an answer is sent as a reply to the post. With `false`, it is a new post in the same
    /// chat.
    pub reply_to_last_inbound: bool,
    /// The fallback, for a message that belongs to no chat. See docs/guides/feishu.md#where-a-message-goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_receive_id: Option<String>,
    /// The environment variable that holds the fallback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_receive_id_env: Option<String>,
    /// What kind of id the fallback is.
    pub default_receive_id_type: ReceiveIdType,
    /// The wait before a failed send is retried. It doubles up to five times, and is at least what
    /// a 429 response asks for. Despite the name, nothing polls.
    #[schemars(range(min = 1))]
    pub poll_interval_ms: u64,
}

impl Default for OutboundSpec {
    fn default() -> Self {
        Self {
            enabled: true,
            recipient: USER.into(),
            reply_to_last_inbound: true,
            default_receive_id: None,
            default_receive_id_env: None,
            default_receive_id_type: ReceiveIdType::ChatId,
            poll_interval_ms: 2000,
        }
    }
}

impl OutboundSpec {
    pub fn has_fallback(&self) -> bool {
        self.default_receive_id.is_some() || self.default_receive_id_env.is_some()
    }
}

impl PlatformSpec {
    /// The fallback, if it is a chat that is listened to. Any other fallback only receives reports.
    fn fallback_chat(&self) -> Option<&str> {
        let is_chat = self.outbound.default_receive_id_type == ReceiveIdType::ChatId;
        let id = self.outbound.default_receive_id.as_deref();
        id.filter(|id| is_chat && self.inbound.enabled && self.inbound.listens_to(id))
    }
}

impl Spec {
    /// The chats that are configured to talk to the agent team, or else the fallback chats.
    pub fn team_chats(&self) -> Vec<&str> {
        let platforms = || self.enabled_platforms();
        let written: Vec<_> =
            platforms().filter_map(|it| it.inbound.team_chat.as_deref()).collect();
        match written.is_empty() {
            true => platforms().filter_map(PlatformSpec::fallback_chat).collect(),
            false => written,
        }
    }

    pub fn enabled_platforms(&self) -> impl Iterator<Item = &PlatformSpec> {
        self.platforms.iter().filter(|platform| platform.enabled)
    }

    /// Whether `name` is what a platform calls the user.
    pub fn is_alias_of_user(&self, name: &str) -> bool {
        self.platforms.iter().any(|platform| platform.inbound.sender == name)
            && self.member(name).is_none()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReceiveIdType {
    ChatId,
    OpenId,
    UserId,
    UnionId,
    Email,
}

/// Defaults for the HTTP server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Observability {
    /// The server's address and port.
    pub http: Http,
    /// The web pages.
    pub webui: WebUi,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    /// With `false`, the server runs the projects but opens no port, unless `--host` or `--port` is
    /// given. `backend.controller_url` still applies.
    pub enabled: bool,
    /// The address to listen on.
    pub host: String,
    /// The port to listen on.
    pub port: u16,
}

impl Default for Http {
    fn default() -> Self {
        Self { enabled: true, host: "127.0.0.1".into(), port: 39400 }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WebUi {
    /// With `false`, the server answers only the API.
    pub enabled: bool,
}

impl Default for WebUi {
    fn default() -> Self {
        Self { enabled: true }
    }
}
