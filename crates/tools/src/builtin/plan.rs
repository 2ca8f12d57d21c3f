//! The `plan.*` tools. The core carries them out.

use schemars::JsonSchema;
use serde::Deserialize;
use volery_spec::text::one_line;
use volery_spec::{AgendaOp, ItemStatus, PlanEdit};

use crate::arguments::{Result, Text, TextOrJson, bad};
use crate::invocation::{Arguments, Invocation};

const MAX_LINE_BYTES: usize = 1000;
const MOST_ITEMS: usize = AgendaOp::<String>::MOST_ITEMS;

type AgentName = Text<300>;
type LineText = Text<MAX_LINE_BYTES>;
type ItemsText = Text<{ MOST_ITEMS * MAX_LINE_BYTES }>;
type Instructions = Text<16_384>;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PlanCreateArgs {
    title: LineText,
    /// One item on each line
    items_text: ItemsText,
    /// Who is nudged. Default: the coordinator
    target_agent: Option<AgentName>,
    /// Repeated in each nudge
    instructions: Option<Instructions>,
    /// Default 60000
    nudge_cooldown_ms: Option<u64>,
    /// Default 0: no limit
    max_nudges: Option<u64>,
    /// Abandon an unfinished plan
    #[serde(default)]
    replace_active: bool,
}

impl Arguments for PlanCreateArgs {
    const DESCRIPTION: &str = "Start the project's plan. Its owner is nudged while items are open.";

    fn invocation(self) -> Result<Invocation> {
        let edit = PlanEdit {
            owner: self.target_agent.map(Text::trimmed),
            instructions: self.instructions.map(Text::into_string),
            cooldown_ms: self.nudge_cooldown_ms,
            max_nudges: self.max_nudges,
            ..with_items(Some(self.items_text), true)?
        };
        let (title, replaces_active) = (self.title.on_one_line(), self.replace_active);
        Ok(Invocation::agenda(AgendaOp::CreatePlan { title, edit, replaces_active }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PlanStatusArgs {
    #[serde(default)]
    include_archived: bool,
}

impl Arguments for PlanStatusArgs {
    const DESCRIPTION: &str = "Show the project's plan.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::agenda(AgendaOp::ShowPlan { with_archived: self.include_archived }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PlanUpdateArgs {
    title: Option<LineText>,
    /// One item on each line
    items_text: Option<ItemsText>,
    /// Default append
    item_mode: Option<ItemMode>,
    /// Who is nudged
    target_agent: Option<AgentName>,
    /// Repeated in each nudge
    instructions: Option<Instructions>,
    #[serde(default)]
    clear_instructions: bool,
    nudge_cooldown_ms: Option<u64>,
    /// 0: no limit
    max_nudges: Option<u64>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ItemMode {
    Append,
    Replace,
}

impl Arguments for PlanUpdateArgs {
    const DESCRIPTION: &str = "Add or replace the plan's items, or change its settings.";

    fn invocation(self) -> Result<Invocation> {
        if self.clear_instructions && self.instructions.is_some() {
            return bad("give `instructions` or `clearInstructions`, and not both");
        }
        let replaces_items = self.item_mode == Some(ItemMode::Replace);
        let edit = PlanEdit {
            owner: self.target_agent.map(Text::trimmed),
            instructions: self.instructions.map(Text::into_string),
            clears_instructions: self.clear_instructions,
            cooldown_ms: self.nudge_cooldown_ms,
            max_nudges: self.max_nudges,
            ..with_items(self.items_text, replaces_items)?
        };
        let title = self.title.map(Text::on_one_line);
        Ok(Invocation::agenda(AgendaOp::UpdatePlan { title, edit, replaces_items }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PlanItemArgs {
    status: ItemStatus,
    /// Such as item_2. Give this or `itemIndex`
    item_id: Option<TextOrJson>,
    /// From 1
    item_index: Option<usize>,
    /// Rewords the item
    text: Option<LineText>,
    note: Option<LineText>,
    // An empty note cannot mean this, since some models send `""` for what they leave out.
    #[serde(default)]
    clear_note: bool,
}

impl Arguments for PlanItemArgs {
    const DESCRIPTION: &str = "Set the status of one item of the plan.";

    fn invocation(self) -> Result<Invocation> {
        let by_id = self.item_id.map(|id| id.as_id("item")).transpose()?;
        // Some models fill every argument, with 0 for a number that they do not mean.
        let number = match (by_id, self.item_index) {
            (Some(number), None | Some(0)) | (None, Some(number)) => number,
            (Some(by_id), Some(by_index)) if by_id == by_index => by_id,
            _ => return bad("give one of `itemId` and `itemIndex`"),
        };
        if self.clear_note && self.note.is_some() {
            return bad("give `note` or `clearNote`, and not both");
        }
        Ok(Invocation::agenda(AgendaOp::SetItem {
            number,
            status: self.status,
            text: self.text.map(Text::on_one_line),
            note: self.note.map(Text::on_one_line),
            clears_note: self.clear_note,
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct PlanCloseArgs {
    /// Default done, which needs no item tbd
    status: Option<ClosingStatus>,
    reason: Option<LineText>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ClosingStatus {
    Done,
    Abandoned,
}

impl Arguments for PlanCloseArgs {
    const DESCRIPTION: &str = "Archive the plan.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::agenda(AgendaOp::ClosePlan {
            abandons: self.status == Some(ClosingStatus::Abandoned),
            reason: self.reason.map(Text::on_one_line),
        }))
    }
}

/// An edit that only gives items, one for each line of the text.
fn with_items(text: Option<ItemsText>, needs_items: bool) -> Result<PlanEdit<String>> {
    let text = text.map(Text::into_string).unwrap_or_default();
    let lines = text.trim_start_matches('\u{feff}').lines().map(without_marker);
    let (items, ticks): (Vec<&str>, Vec<bool>) = lines.filter(|(item, _)| !item.is_empty()).unzip();
    if needs_items && items.is_empty() {
        return bad("`itemsText` must have at least one item, each on its own line");
    } else if items.len() > MOST_ITEMS {
        return bad(format!("a plan holds {MOST_ITEMS} items at most"));
    } else if items.iter().any(|item| item.len() > MAX_LINE_BYTES) {
        return bad(format!("an item has over {MAX_LINE_BYTES} bytes; put long text in a file"));
    }
    Ok(PlanEdit {
        items: items.into_iter().map(|item| one_line(item, MAX_LINE_BYTES)).collect(),
        ticked: (0..ticks.len()).filter(|index| ticks[*index]).collect(),
        ..PlanEdit::default()
    })
}

/// Takes off a bullet or a number, and a check box. Says whether that was ticked.
fn without_marker(line: &str) -> (&str, bool) {
    let line = line.trim();
    let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit());
    let is_marker = ["-", "*", "+", "•"].contains(&first)
        || first.strip_suffix(['.', ')']).is_some_and(is_number);
    let item = if is_marker { rest.trim_start() } else { line };
    // With no space after it, `[x]` may be a link.
    match item.split_once(char::is_whitespace).unwrap_or((item, "")) {
        ("[x]" | "[X]", rest) => (rest.trim_start(), true),
        _ => (item.strip_prefix("[ ]").unwrap_or(item).trim_start(), false),
    }
}
