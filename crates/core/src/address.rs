//! The senders and the recipients of messages.

use std::fmt;

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Channel, USER};

use crate::ScheduleId;

/// A sender.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    User,
    Agent(AgentId),
    Monitor(String),
    Schedule(Box<ScheduleSender>),
    /// The user, under the name that a platform gives.
    Guest(String),
}

/// A recipient.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Address {
    User,
    Agent(AgentId),
    Channel(Channel),
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User => f.pad(USER),
            Self::Agent(id) => id.fmt(f),
            Self::Monitor(name) | Self::Guest(name) => name.fmt(f),
            Self::Schedule(sender) => sender.name.fmt(f),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User => f.pad(USER),
            Self::Agent(id) => id.fmt(f),
            Self::Channel(name) => name.fmt(f),
        }
    }
}

/// The sender of a scheduled message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScheduleSender {
    pub name: String,
    pub schedule: ScheduleId,
    pub created_by: Party,
}
