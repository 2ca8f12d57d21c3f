//! The project's one open plan, and the archived ones. `plan_nudges` keeps the owner working on it.

use volery_spec::{AgendaOp, AgentId, ItemStatus, PlanEdit};

use super::{Project, Refusal};
use crate::{
    Address, AgendaAnswer, ContentId, EventKind, Party, Plan, PlanChange, PlanClosure,
    PlanHeadline, PlanId, PlanItem,
};

const ARCHIVED: usize = 20;
const DEFAULT_COOLDOWN_MS: u64 = 60_000;

type Answered = Result<AgendaAnswer, Refusal>;

impl Project {
    /// The plan that is not archived. It may be done.
    pub fn plan(&self) -> Option<&Plan> {
        self.agenda.plans.all().next_back().filter(|plan| plan.closing.is_none())
    }

    /// Newest first.
    pub fn archived_plans(&self) -> impl Iterator<Item = &Plan> {
        self.agenda.plans.all().rev().filter(|plan| plan.closing.is_some())
    }

    pub(super) fn show_plan(&self, with_archived: bool) -> AgendaAnswer {
        let archived = self.archived_plans().filter(|_| with_archived).map(Plan::headline);
        AgendaAnswer::Plan { current: self.plan().cloned(), archived: archived.collect() }
    }

    pub(super) fn create_plan(
        &mut self,
        by: &Party,
        title: ContentId,
        edit: &PlanEdit<ContentId>,
        replaces_active: bool,
    ) -> Answered {
        let mut plan = Plan {
            id: PlanId::default(),
            title,
            instructions: None,
            items: Vec::new(),
            owner: self.plan_owner(by, edit.owner.as_deref())?,
            created_by: by.clone(),
            created_at: self.now,
            cooldown_ms: DEFAULT_COOLDOWN_MS,
            max_nudges: 0,
            nudges: 0,
            idle_nudges: 0,
            last_nudge: None,
            closing: None,
        };
        self.edit_plan(by, &mut plan, edit)?;
        if let Some(old) = self.plan().cloned() {
            let PlanHeadline { id, open, .. } = old.headline();
            if open > 0 && !replaces_active {
                return Err(Refusal::NotNow(format!(
                    "plan {id} has open items. Finish or close it first, or set `replaceActive` (`--replace` on the command line)"
                )));
            } else if open > 0 {
                self.may_reach(by, &old.owner)?;
                self.may_undo(by, &old)?;
            }
            let closing = Some(PlanClosure { is_abandoned: open > 0, reason: None });
            self.save_plan(by, Plan { closing, ..old }, PlanChange::Closed);
        }
        plan.id = self.head.last_ids.plan.issue();
        self.save_plan(by, plan, PlanChange::Created);
        Ok(self.show_plan(false))
    }

    pub(super) fn update_plan(
        &mut self,
        by: &Party,
        title: Option<ContentId>,
        edit: &PlanEdit<ContentId>,
        replaces_items: bool,
    ) -> Answered {
        let mut plan = self.plan_to_change(by)?;
        if replaces_items || edit.owner.as_ref().is_some_and(|owner| owner != plan.owner.as_str()) {
            self.may_undo(by, &plan)?;
        }
        plan.title = title.unwrap_or(plan.title);
        if replaces_items {
            plan.items.clear();
        }
        self.edit_plan(by, &mut plan, edit)?;
        self.save_plan(by, plan, PlanChange::Updated);
        Ok(self.show_plan(false))
    }

    pub(super) fn set_item(
        &mut self,
        by: &Party,
        number: usize,
        status: ItemStatus,
        text: Option<ContentId>,
        note: Option<ContentId>,
        clears_note: bool,
    ) -> Answered {
        let mut plan = self.plan_to_change(by)?;
        let total = plan.items.len();
        let Some(slot) = number.checked_sub(1).and_then(|index| plan.items.get_mut(index)) else {
            return Err(Refusal::Invalid(format!(
                "there is no item_{number}; the plan has item_1 to item_{total}"
            )));
        };
        let was_settled = slot.was_settled || status != ItemStatus::Tbd;
        let item = PlanItem {
            text: text.unwrap_or(slot.text),
            status,
            note: note.or(slot.note).filter(|_| !clears_note),
            was_settled,
        };
        *slot = item;
        Ok(self.save_plan(by, plan, PlanChange::Item { number, item }))
    }

    pub(super) fn close_plan(&mut self, by: &Party, closing: PlanClosure) -> Answered {
        let plan = self.plan_to_change(by)?;
        self.may_undo(by, &plan)?;
        let PlanHeadline { open, total, .. } = plan.headline();
        if open > 0 && !closing.is_abandoned {
            return Err(Refusal::NotNow(format!(
                "the plan is not done, with {open} of {total} items still tbd. Mark each `done` or `wont_do`, or abandon the plan"
            )));
        }
        Ok(self.save_plan(by, Plan { closing: Some(closing), ..plan }, PlanChange::Closed))
    }

    fn plan_to_change(&self, by: &Party) -> Result<Plan, Refusal> {
        let none = || Refusal::NotNow("there is no open plan; create one first".into());
        let plan = self.plan().ok_or_else(none)?;
        self.may_reach(by, &plan.owner)?;
        Ok(plan.clone())
    }

    fn edit_plan(
        &self,
        by: &Party,
        plan: &mut Plan,
        edit: &PlanEdit<ContentId>,
    ) -> Result<(), Refusal> {
        let max = AgendaOp::<ContentId>::MOST_ITEMS;
        if plan.items.len() + edit.items.len() > max {
            return Err(Refusal::Invalid(format!("a plan holds {max} items at most")));
        }
        if let Some(owner) = &edit.owner {
            plan.owner = self.plan_owner(by, Some(owner))?;
        }
        let item = |(index, text): (usize, &ContentId)| {
            let was_settled = edit.ticked.contains(&index);
            let status = if was_settled { ItemStatus::Done } else { ItemStatus::Tbd };
            PlanItem { text: *text, status, note: None, was_settled }
        };
        plan.items.extend(edit.items.iter().enumerate().map(item));
        plan.instructions =
            edit.instructions.or(plan.instructions).filter(|_| !edit.clears_instructions);
        plan.cooldown_ms = edit.cooldown_ms.unwrap_or(plan.cooldown_ms);
        plan.max_nudges = edit.max_nudges.unwrap_or(plan.max_nudges);
        Ok(())
    }

    fn plan_owner(&self, by: &Party, name: Option<&str>) -> Result<AgentId, Refusal> {
        match self.recipient(&Party::User, name) {
            Ok(Address::Agent(id)) if !id.is_instance() => self.may_reach(by, &id).map(|()| id),
            Err(Refusal::UnknownRecipient { name, nearest, .. }) => {
                Err(Refusal::UnknownRecipient { name, nearest, valid: self.spec.roster() })
            }
            _ => Err(Refusal::Invalid(
                "a plan belongs to one configured agent, and not to a channel or a chat".into(),
            )),
        }
    }

    /// The owner reads the plan, so writing it is a way to send a message, and the communication
    /// policy applies.
    fn may_reach(&self, by: &Party, owner: &AgentId) -> Result<(), Refusal> {
        let policy = &self.spec.communication;
        let is_barred = |id: &AgentId| policy.restricts(id) && id.base() != *owner;
        if by.agent().is_some_and(is_barred) && *owner != policy.coordinator_agent {
            return Err(Refusal::Forbidden(format!(
                "the communication policy lets you write only a plan of your own or of the coordinator, `{}`",
                policy.coordinator_agent
            )));
        }
        Ok(())
    }

    fn may_undo(&self, by: &Party, plan: &Plan) -> Result<(), Refusal> {
        let is_outsider = |id: &AgentId| id.base() != plan.owner && *by != plan.created_by;
        if by.agent().is_some_and(|id| self.spec.communication.restricts(id) && is_outsider(id)) {
            return Err(Refusal::Forbidden(
                "the communication policy lets you close, replace or reassign only a plan that you own or made".into(),
            ));
        }
        Ok(())
    }

    fn save_plan(&mut self, by: &Party, mut plan: Plan, change: PlanChange) -> AgendaAnswer {
        let course = |plan: &Plan| (plan.owner.clone(), plan.items.len(), plan.ever_settled());
        if *by == Party::User || self.plan().map(course) != Some(course(&plan)) {
            plan.idle_nudges = 0;
        }
        self.withdraw_plan_nudge();
        let headline = plan.headline();
        self.emit(by.agent(), EventKind::PlanChanged { plan: headline, change });
        self.agenda.plans.put(plan.id, plan);
        self.agenda.plans.prune(ARCHIVED, |plan| plan.closing.map(|_| plan.id));
        AgendaAnswer::PlanChanged { plan: headline, change }
    }
}
