//! Answers the proxies' questions from the core's state, once that is committed.

use tokio::sync::oneshot::Sender;
use volery_core::{HostOp, HostStanding, Input};
use volery_proxy::Asker;
use volery_spec::{AgentId, HostAccess};

use crate::committer::Committer;
use crate::network::ProxyMessage;

type Answer = Result<HostAccess, String>;

const UNDECIDED: &str = "it is not in `backend.network`, and nobody has allowed it";

#[derive(Default)]
pub(super) struct HostQuestions {
    waiting: Vec<Question>,
    /// Sent after the next commit.
    decided: Vec<(Sender<Answer>, Answer)>,
}

struct Question {
    agent: AgentId,
    site: String,
    asker: Asker,
    reply: Sender<Answer>,
}

impl HostQuestions {
    /// An input that the core refuses would change nothing, so those are dropped here.
    pub fn receive(&mut self, message: ProxyMessage, committer: &mut Committer) {
        let op = match message {
            ProxyMessage::Decide { agent, site, asker, reply } => {
                let ask = HostOp::Ask { agent: agent.clone(), site: site.clone() };
                // A name can carry a secret out, and the approval would store it.
                let may_ask = asker == Asker::Command && committer.masked(site.clone()) == site;
                self.waiting.push(Question { agent, site, asker, reply });
                may_ask.then_some(ask)
            }
            // A host's name is the command's own text.
            ProxyMessage::Record { agent, site, outcome } => Some(HostOp::Record {
                agent,
                site: committer.masked(site),
                outcome: outcome.map_err(|why| committer.masked(why)),
            }),
            ProxyMessage::SetupDownloaded(site) => {
                Some(HostOp::Remember { site, access: HostAccess::Download })
            }
        };
        let _ = op.map(|op| committer.decide(Input::Host(op)).is_ok());
    }

    /// Works out the answers that the open batch allows.
    pub fn decide(&mut self, committer: &mut Committer) {
        for question in std::mem::take(&mut self.waiting) {
            let Question { agent, site, asker, reply } = &question;
            let answer = match committer.project().host_standing(agent, site) {
                _ if reply.is_closed() => continue,
                HostStanding::Asked if *asker != Asker::Quiet => {
                    self.waiting.push(question);
                    continue;
                }
                HostStanding::Asked | HostStanding::Undecided => Err(UNDECIDED.into()),
                HostStanding::Refused(why) => Err(why),
                HostStanding::Open(access) => Ok(access),
            };
            let Question { agent, site, asker, reply } = question;
            if answer.is_ok() && asker != Asker::Afterwards {
                let _ = committer.decide(Input::Host(HostOp::Use { agent, site }));
            }
            self.decided.push((reply, answer));
        }
    }

    pub fn send_answers(&mut self) {
        for (reply, answer) in self.decided.drain(..) {
            let _ = reply.send(answer);
        }
    }
}
