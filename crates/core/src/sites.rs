//! The sites that sandboxes ask for and reach. A site is a network host's name, with the port unless
//! that is 80 or 443.

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, SiteAccess, StepFailure};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SiteOp {
    /// A command wants a site on which nobody has decided.
    Ask {
        agent: AgentId,
        site: String,
    },
    /// A command connects to a site that was allowed once.
    Use {
        agent: AgentId,
        site: String,
    },
    /// A sandbox has reached a site, or was refused for this reason.
    Record {
        agent: AgentId,
        site: String,
        outcome: Result<SiteAccess, StepFailure>,
    },
    /// Opens a site to every agent.
    Remember {
        site: String,
        access: SiteAccess,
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
    Listed(SiteAccess),
    /// With the reason, for the agent.
    Denied(String),
}

/// Where an agent stands with a site that the configuration does not list.
#[derive(Debug, Clone, PartialEq)]
pub enum SiteStanding {
    Open(SiteAccess),
    Refused(String),
    /// An approval is open.
    Asked,
    Undecided,
}
