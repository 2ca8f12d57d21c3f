//! The network hosts that sandboxes ask for and reach. Each is known by its site: its name, with the
//! port unless that is 80 or 443.

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, HostAccess};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SiteOp {
    /// A command wants a host on which nobody has decided.
    Ask {
        agent: AgentId,
        site: String,
    },
    /// A command connects to a host that was allowed once.
    Use {
        agent: AgentId,
        site: String,
    },
    /// A sandbox has reached a host, or was refused for this reason.
    Record {
        agent: AgentId,
        site: String,
        outcome: Result<HostAccess, String>,
    },
    /// Opens a host to every agent.
    Remember {
        site: String,
        access: HostAccess,
    },
    Forget {
        site: String,
    },
}

/// A person's answer that lasts no longer than the activation that asked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SiteAnswer {
    /// It ends with the first call that uses it. That may be a later call than the one that asked,
    /// since a program gives up on a connection long before a person answers.
    Once { is_used: bool },
    /// The user has put it in the configuration, which the activation's proxy does not follow.
    Listed(HostAccess),
    /// With the reason, for the agent.
    Denied(String),
}

/// Where an agent stands with a host that the configuration does not list.
#[derive(Debug, Clone, PartialEq)]
pub enum SiteStanding {
    Open(HostAccess),
    Refused(String),
    /// An approval is open.
    Asked,
    Undecided,
}
