//! A tool call's work outside the project's state. Whatever does it, its output is masked and bounded.

use std::sync::Arc;

use serde_json::{Map, Value};
use tokio::sync::Mutex;
use volery_spec::ToolName;
use volery_tools::{Action, Image, Output, bounded};

use super::Toolbox;
use crate::embedding_budget::Payer;

pub(crate) enum ToolJob {
    Action(Action),
    Remote {
        tool: ToolName,
        arguments: Map<String, Value>,
    },
    Search {
        query: String,
        top_k: Option<u32>,
    },
    Index {
        paths: Vec<String>,
    },
    /// A skill's instructions.
    Text(String),
}

impl ToolJob {
    pub async fn run(self, toolbox: Arc<Toolbox>, payer: Payer) -> Output {
        let Toolbox { resources, context, .. } = &*toolbox;
        let knowledge =
            || resources.knowledge.as_ref().ok_or("This project has no knowledge base.");
        let mut image = None;
        let outcome = match self {
            Self::Action(action) => return action.run(context.clone()).await,
            Self::Text(text) => {
                return Output { text: context.secrets.mask(text), image, failed: false };
            }
            Self::Search { query, top_k } => {
                async { knowledge()?.search_text(query, top_k, payer).await }.await
            }
            Self::Index { paths } => async { knowledge()?.index_text(paths, payer).await }.await,
            Self::Remote { tool, arguments } => {
                let called = resources.mcp.call(&tool, arguments).await;
                image = called.image.map(|(media_type, base64)| Image { media_type, base64 });
                if called.failed { Err(called.text) } else { Ok(called.text) }
            }
        };
        Output {
            failed: outcome.is_err(),
            text: bounded(context, outcome.unwrap_or_else(|text| text)).await,
            image,
        }
    }

    /// Runs only if it would still make the change that a person allowed, perhaps hours ago.
    pub async fn run_as_shown(self, toolbox: Arc<Toolbox>, payer: Payer, diff: String) -> Output {
        // Two allowed changes to one file must not both pass the comparison.
        static TURN: Mutex<()> = Mutex::const_new(());
        let _turn = TURN.lock().await;
        if self.preview(&toolbox) == Some(diff) {
            return self.run(toolbox, payer).await;
        }
        let text = "Nothing was written: a file has changed since the user was shown this edit. Read it, then make the call again.";
        let objection = match &self {
            Self::Action(Action::Patch(patch)) => patch.objection(&toolbox.context),
            _ => None,
        };
        Output { text: objection.unwrap_or(text.into()), image: None, failed: true }
    }

    /// What it would change, for a person who is asked.
    pub fn preview(&self, toolbox: &Toolbox) -> Option<String> {
        if let Self::Action(action) = self { action.preview(&toolbox.context) } else { None }
    }
}
