//! A call that needs nothing but a [`ToolContext`], and the trait through which a tool carries it out.

use std::fmt::Debug;
use std::pin::Pin;
use std::sync::Arc;

use volery_spec::text::one_line;
use volery_spec::{Exposure, Targets};

use crate::context::{TextResult, ToolContext};
use crate::files::ToolImage;
use crate::targets::Reach;

/// What an ordinary tool does with a call.
pub(crate) trait BuiltinHandler: Debug + Send + Sync + 'static {
    /// The command, paths or URL, for logs.
    fn summary(&self) -> String;

    /// What the call would touch. The rules judge it on this, before it runs.
    fn reach(&self, context: &ToolContext) -> Reach<'_>;

    /// Secrets are masked in the output afterwards.
    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture;

    /// The diff of what would change if it ran now, for the person who approves it.
    fn preview(&self, _context: &ToolContext) -> Option<String> {
        None
    }

    /// Why it would be refused if it ran now, so that nobody is asked to approve it in vain.
    fn objection(&self, _context: &ToolContext) -> Option<String> {
        None
    }

    /// Whether it puts a secret back where the model repeats its mask. Any other call that writes is
    /// refused if its arguments hold a mask.
    fn restores_secrets(&self) -> bool {
        false
    }
}

pub(crate) type ToolFuture = Pin<Box<dyn Future<Output = ToolOutput> + Send>>;

/// Runs a tool whose work blocks.
pub(crate) fn blocking(
    context: Arc<ToolContext>,
    work: impl FnOnce(&ToolContext) -> TextResult + Send + 'static,
) -> ToolFuture {
    Box::pin(async move { context.off_thread(work).await.into() })
}

/// All that the model learns of a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolOutput {
    pub text: String,
    /// The tool could not do its job. A non-zero exit or an HTTP error status is not a failure.
    pub failed: bool,
    pub image: Option<ToolImage>,
    /// Set if the tool ran a command that exited by itself.
    pub exit_code: Option<i32>,
}

impl From<TextResult> for ToolOutput {
    fn from(result: TextResult) -> Self {
        Self {
            failed: result.is_err(),
            text: result.unwrap_or_else(|text| text.to_string()),
            image: None,
            exit_code: None,
        }
    }
}

/// A parsed call of an ordinary tool.
#[derive(Debug)]
pub struct Action(Box<dyn BuiltinHandler>);

impl Action {
    pub(crate) fn new(handler: impl BuiltinHandler) -> Self {
        Self(Box::new(handler))
    }

    /// The command, paths or URL on one short line. Approvals need the full arguments instead.
    pub fn summary(&self) -> String {
        one_line(&self.0.summary(), 200).replace(char::is_control, "\u{FFFD}")
    }

    pub fn runs_command(&self, context: &ToolContext) -> bool {
        matches!(self.0.reach(context), Reach::Command { .. } | Reach::Input { .. })
    }

    pub fn wants_network(&self, context: &ToolContext) -> bool {
        match self.0.reach(context) {
            Reach::Command { network, .. } => network,
            Reach::Input { to, .. } => to.network,
            _ => false,
        }
    }

    /// What it touches, if any rule is about that. This takes a few system calls, or for a command the
    /// few milliseconds of a parser's process.
    pub fn targets(&self, context: &ToolContext) -> Targets {
        self.0.reach(context).targets_for_rules(context)
    }

    /// What it touches, whatever the rules are about, since a person may allow such calls for the
    /// whole chat or task.
    pub fn targets_for_grants(&self, context: &ToolContext) -> Targets {
        self.0.reach(context).targets_for_grants(context)
    }

    /// The folders that it enters, and that have instructions for agents.
    pub fn entered_folders(&self, context: &ToolContext) -> Vec<std::path::PathBuf> {
        context.entered_folders(self.0.reach(context))
    }

    /// How it could give the user's data away, with all that it touches.
    pub fn exposure(&self, context: &ToolContext) -> Option<(Exposure, Targets)> {
        self.0.reach(context).exposure(context)
    }

    /// For a write or patch, the diff of what would change if it ran now. `None` for other calls,
    /// for one that would fail, and for one that is too large to show.
    pub fn preview(&self, context: &ToolContext) -> Option<String> {
        self.0.preview(context)
    }

    /// Why it would be refused if it ran now.
    pub fn objection(&self, context: &ToolContext) -> Option<String> {
        self.0.objection(context)
    }

    /// Whether it puts a secret back where the model repeats its mask.
    pub fn restores_secrets(&self) -> bool {
        self.0.restores_secrets()
    }

    /// Dropping the future kills a command and abandons a fetch. A patch that has begun completes.
    pub async fn run(self, context: Arc<ToolContext>) -> ToolOutput {
        let output = self.0.run(context.clone()).await;
        ToolOutput { text: context.masked(output.text), ..output }
    }
}
