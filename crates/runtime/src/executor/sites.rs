//! Answers the proxies' questions from the core's state, once that is committed.

use tokio::sync::oneshot::Sender;
use volery_core::{Input, SiteOp, SiteStanding};
use volery_proxy::Asker;
use volery_spec::{AgentId, SiteAccess, StepFailure};

use crate::coder::Turns;
use crate::committer::Committer;
use crate::network::ProxyMessage;

type Answer = Result<SiteAccess, StepFailure>;

const UNDECIDED: &str = "it is not in `backend.network`, and nobody has allowed it";

#[derive(Default)]
pub(super) struct SiteQuestions {
    waiting: Vec<Question>,
    /// Sent after the next commit.
    decided: Vec<(Question, Answer)>,
}

struct Question {
    agent: AgentId,
    site: String,
    asker: Asker,
    reply: Sender<Answer>,
}

impl SiteQuestions {
    /// An input that the core refuses would change nothing, so those are dropped here.
    pub fn receive(&mut self, message: ProxyMessage, committer: &mut Committer) {
        let op = match message {
            ProxyMessage::Decide { agent, site, asker, reply } => {
                let ask = SiteOp::Ask { agent: agent.clone(), site: site.clone() };
                // A name can carry a secret out, and the approval would store it.
                let may_ask = asker == Asker::Command && committer.masked(site.clone()) == site;
                self.waiting.push(Question { agent, site, asker, reply });
                may_ask.then_some(ask)
            }
            // A site's name is the command's own text.
            ProxyMessage::Record { agent, site, outcome } => Some(SiteOp::Record {
                agent,
                site: committer.masked(site),
                outcome: outcome.map_err(|why| committer.masked(why.into()).into()),
            }),
            ProxyMessage::SetupDownloaded(site) => {
                Some(SiteOp::Remember { site, access: SiteAccess::Download })
            }
        };
        let _ = op.map(|op| committer.decide(Input::Site(op)).is_ok());
    }

    /// Works out the answers that the open batch allows.
    pub fn decide(&mut self, committer: &mut Committer) {
        for question in std::mem::take(&mut self.waiting) {
            let Question { agent, site, asker, reply } = &question;
            let answer = match committer.project().site_standing(agent, site) {
                SiteStanding::Asked if matches!(asker, Asker::Command | Asker::Afterwards) => {
                    // A program that keeps giving up and trying again leaves only one question.
                    let is_same = |it: &Question| (&it.agent, &it.site) == (agent, site);
                    if !reply.is_closed() || !self.waiting.iter().any(is_same) {
                        self.waiting.push(question);
                    }
                    continue;
                }
                SiteStanding::Asked | SiteStanding::Undecided => Err(UNDECIDED.into()),
                SiteStanding::Refused(why) => Err(why.into()),
                SiteStanding::Open(access) => Ok(access),
            };
            let connects = matches!(asker, Asker::Command | Asker::Quiet);
            if answer.is_ok() && connects && !reply.is_closed() {
                let (agent, site) = (agent.clone(), site.clone());
                let _ = committer.decide(Input::Site(SiteOp::Use { agent, site }));
            }
            self.decided.push((question, answer));
        }
    }

    /// A coding CLI makes its own tool results, so it hears in a message what its commands do not show.
    pub fn send_answers(&mut self, turns: &mut Turns) {
        for (Question { agent, site, asker, reply }, answer) in self.decided.drain(..) {
            if asker == Asker::Command && (answer.is_err() || reply.is_closed()) {
                turns.tell(&agent, volery_proxy::describe_answer(&site, &answer));
            }
            let _ = reply.send(answer);
        }
    }
}
