//! Tells a chat why the answer that it waits for does not come.

use std::sync::Arc;

use volery_spec::AgentId;

use super::Project;
use crate::{Agent, Limit, Payload, Phase, Route, Status};

impl Project {
    pub(super) fn why_mail_waits(&self, recipient: &AgentId) -> Option<String> {
        let holds_it_up = |(id, agent): (&AgentId, &Agent)| {
            (id == recipient || agent.ancestors().contains(recipient))
                && agent.activation().is_some_and(|open| matches!(open.phase, Phase::Held(_)))
        };
        let is_for_team = !recipient.is_instance();
        let until = match self.head.status {
            Status::Submitted if is_for_team => "the report has been answered",
            Status::Initialized | Status::Stopped => "the project is started",
            _ if self.head.paused && is_for_team || self.head.limit.is_some() => {
                "the project is resumed"
            }
            _ if self.agents.iter().any(holds_it_up) => {
                "the project is resumed, because a limit has paused its recipient"
            }
            _ => return None,
        };
        Some(format!("Your message is kept, and waits until {until}."))
    }

    /// Tells the affected chats of a limit. With no agent, the limit is the project's, and affects
    /// every conversation.
    pub(super) fn tell_of_limit(&mut self, agent: Option<&AgentId>, limit: Limit) {
        let Some(id) = agent else {
            let working = self.active_agents().into_iter().map(|id| self.provenance_of(&id).route);
            let routes = working.chain(self.unread_posts(|_| true)).collect();
            let text = "The project has used up its budget. The work waits until it is resumed.";
            return self.tell_each(routes, text);
        };
        let text = match limit.is_guard() {
            true => format!(
                "A loop guard has paused {id}. It waits for a message, or for the project to be resumed."
            ),
            false => {
                format!("{id} has used up its budget, and waits until the project is resumed.")
            }
        };
        self.tell_each(vec![self.provenance_of(id).route], &text);
    }

    pub(super) fn tell_of_displacement(&mut self, id: &AgentId, route: &Route) {
        let text = format!(
            "{id} has left the work that a loop guard paused, to answer another conversation. \
             Write again to have it go on."
        );
        self.tell_each(vec![route.clone()], &text);
    }

    pub(super) fn tell_of_unread_posts(&mut self) {
        let text = "Your message has not been read: the report was approved, and the project is \
                    completed. It is kept in case the project is run again.";
        self.tell_each(self.unread_posts(|id| !id.is_instance()).collect(), text);
    }

    fn unread_posts(&self, is_meant: fn(&AgentId) -> bool) -> impl Iterator<Item = Route> {
        let signals =
            self.agents.keys().filter(move |id| is_meant(id)).flat_map(|id| self.inboxes.of(id));
        let posts = signals.filter(|it| it.cause.users_message().and(it.route.post()).is_some());
        posts.map(|signal| signal.route.clone())
    }

    /// Sends the notice once to each conversation.
    fn tell_each(&mut self, routes: Vec<Route>, text: &str) {
        let mut notified: Vec<Route> = Vec::new();
        for route in routes.into_iter().filter(|route| *route != Route::Private) {
            if notified.iter().all(|earlier| !earlier.is_same_chat(&route)) {
                for platform in Arc::clone(&self.spec).enabled_platforms() {
                    self.queue(platform, Payload::Notice(text.into()), Some(&route));
                }
                notified.push(route);
            }
        }
    }
}
