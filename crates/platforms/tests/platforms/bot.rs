//! The client with an inbox that the test answers by hand.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use serde_json::{Value, json};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use volery_platforms::{
    Ack, BoxFuture, ConnectionState, Credentials, InboundMessage, Inbox, Platform, PlatformError,
    SendTarget, connect,
};
use volery_spec as spec;
use volery_testkit::PATIENCE;
use volery_testkit::feishu::{APP_ID, APP_SECRET, StandIn};

type Arrival = (InboundMessage, oneshot::Sender<Ack>);

struct Tray {
    arrivals: Sender<Arrival>,
    links: Sender<ConnectionState>,
}

impl Inbox for Tray {
    fn receive(&self, message: InboundMessage) -> BoxFuture<'_, Ack> {
        let (answer, receipt) = oneshot::channel();
        let _ = self.arrivals.send((message, answer));
        Box::pin(async { receipt.await.unwrap_or(Ack::Failed) })
    }

    fn report(&self, link: ConnectionState) {
        let _ = self.links.send(link);
    }
}

pub struct Bot {
    pub platform: Arc<dyn Platform>,
    runtime: Handle,
    tray: Option<Tray>,
    arrivals: Receiver<Arrival>,
    links: Receiver<ConnectionState>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// An entry of `platforms` with these further fields.
pub fn entry(mut fields: Value) -> spec::PlatformSpec {
    (fields["id"], fields["kind"]) = (json!("chat"), json!("feishu"));
    serde_json::from_value(fields).unwrap()
}

impl Bot {
    pub fn of(feishu: &StandIn) -> Self {
        Self::at(&feishu.url(), json!({}))
    }

    pub fn at(url: &str, mut fields: Value) -> Self {
        fields["domain"] = json!(url);
        let entry = entry(fields);
        let variable = |name: &str| match name {
            "FEISHU_APP_ID" => Some(APP_ID.into()),
            "FEISHU_APP_SECRET" => Some(APP_SECRET.into()),
            _ => None,
        };
        let credentials = Credentials::read(&entry, variable, |it| Ok(it.to_string())).unwrap();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let thread = std::thread::spawn(move || runtime.block_on(stopped).unwrap_or_default());
        let ((arrive, arrivals), (link, links)) = (channel(), channel());
        Self {
            platform: connect(&entry, credentials),
            runtime: handle,
            tray: Some(Tray { arrivals: arrive, links: link }),
            arrivals,
            links,
            running: Some((stop, thread)),
        }
    }

    pub fn listening(mut self) -> Self {
        let (platform, tray) = (self.platform.clone(), self.tray.take().unwrap());
        self.runtime.spawn(async move { platform.listen(&tray).await });
        self
    }

    #[track_caller]
    pub fn arrival(&self) -> Arrival {
        self.arrivals.recv_timeout(PATIENCE).unwrap()
    }

    #[track_caller]
    pub fn settle(&self) -> InboundMessage {
        let (message, answer) = self.arrival();
        answer.send(Ack::Handled).unwrap();
        message
    }

    #[track_caller]
    pub fn link(&self) -> ConnectionState {
        self.links.recv_timeout(PATIENCE).unwrap()
    }

    pub fn send(
        &self,
        target: &SendTarget,
        part: &str,
        key: &str,
    ) -> Result<String, PlatformError> {
        self.runtime.block_on(self.platform.send(target, part, key))
    }

    pub fn post(&self, part: &str, key: &str) -> Result<String, PlatformError> {
        self.send(&SendTarget::Chat("oc_team".into()), part, key)
    }

    pub fn react(&self, message: &str) -> Result<(), PlatformError> {
        self.runtime.block_on(self.platform.react(message))
    }
}

impl Drop for Bot {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
