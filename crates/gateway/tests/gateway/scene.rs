//! A gateway between a test that plays the CLI, and a provider that it answers by hand.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use http_body_util::BodyExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use volery_core::{RequestEstimate, Usage};
use volery_gateway::{BudgetMessage, CliSetup, Gateway, GatewayContext, WebAccess};
use volery_secrets::Secrets;
use volery_spec::{Price, Vendor};
use volery_testkit::{Exchange, ModelServer, PATIENCE};

pub const KEY: &str = "sk-real-Zk8q2LmP0v7XwQ4r";
pub const PASSWORD: &str = "hunter2-Xq81mZp7";

pub struct Scene {
    pub server: ModelServer,
    exchanges: Receiver<Exchange>,
    pub home: TempDir,
    pub env: BTreeMap<String, String>,
    pub files: BTreeMap<PathBuf, String>,
    pub args: Vec<String>,
    pub web: WebAccess,
    pub secrets: Arc<Secrets>,
    /// The highest cap that the budget gives. With 0 it refuses.
    pub cap: Arc<AtomicU32>,
    pub reserved: Arc<Mutex<Vec<RequestEstimate>>>,
    booked: Option<Receiver<(Usage, bool)>>,
    pub gateway: Option<Gateway>,
}

pub struct Answer {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub text: String,
    pub is_cut: bool,
}

impl Scene {
    pub fn new() -> Self {
        let (sender, exchanges) = mpsc::channel();
        Self {
            server: ModelServer::with(move |exchange| sender.send(exchange).err().map(|it| it.0)),
            exchanges,
            home: tempfile::tempdir().unwrap(),
            env: BTreeMap::new(),
            files: BTreeMap::new(),
            args: Vec::new(),
            web: WebAccess::Search,
            secrets: Secrets::new([PASSWORD.to_owned()]).into(),
            cap: AtomicU32::new(u32::MAX).into(),
            reserved: Arc::default(),
            booked: None,
            gateway: None,
        }
    }

    /// Claude Code with a key, whose server speaks every protocol.
    pub fn with_key() -> Self {
        let mut scene = Self::new();
        scene.set("ANTHROPIC_API_KEY", KEY).set("ANTHROPIC_BASE_URL", "URL");
        scene.set_up("claude-code", "anthropic").unwrap();
        scene
    }

    /// Puts the server's address in the place of `URL`.
    pub fn fill(&self, text: &str) -> String {
        text.replace("URL", &format!("http://{}", self.server.address()))
    }

    pub fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.env.insert(name.into(), self.fill(value));
        self
    }

    pub fn set_up(&mut self, kind: &str, vendor: &str) -> Result<(), String> {
        let (sender, booked) = mpsc::channel();
        let (cap, reserved) = (self.cap.clone(), self.reserved.clone());
        let budget = Arc::new(move |message| match message {
            BudgetMessage::Reserve(quote) => {
                reserved.lock().unwrap().push(quote.estimate);
                if let cap @ 1.. = cap.load(Ordering::SeqCst).min(quote.estimate.cap) {
                    quote.admit.send(cap).unwrap();
                }
            }
            BudgetMessage::Finish { usage, met_cap, .. } => drop(sender.send((usage, met_cap))),
        });
        let prices = vec![("m".into(), Price { input: 1.0, output: 10.0, ..Price::default() })];
        let context =
            GatewayContext { secrets: self.secrets.clone(), budget, prices, web: self.web };
        let user_env = BTreeMap::from([("HOME".into(), self.home.path().display().to_string())]);
        let workspace = self.home.path().join("repository");
        let cli = CliSetup {
            kind,
            vendor: Vendor::named(vendor),
            args: &mut self.args,
            env: &mut self.env,
            written: vec!["DEEPSEEK_API_KEY", "DEPLOY_TOKEN"],
            files: &mut self.files,
            user_folder: self.home.path(),
            user_env: &user_env,
            workspaces: vec![&workspace],
        };
        (self.gateway, self.booked) = (Some(Gateway::set_up(cli, context)?), Some(booked));
        Ok(())
    }

    /// All that the sandbox is given.
    pub fn inside(&self) -> String {
        format!("{:?} {:?} {:?}", self.env, self.files, self.args)
    }

    pub fn request(&self, line: &str, headers: &[(&str, &str)], body: &str) -> JoinHandle<Answer> {
        let (method, url) = line.split_once(' ').unwrap();
        let mut request = http::Request::builder().method(method).uri(self.fill(url));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let request = request.body(body.to_owned().into()).unwrap();
        let handlers = &self.gateway.as_ref().unwrap().handlers;
        let own = handlers.iter().find(|(it, _)| it.port() == self.server.address().port());
        let handler = own.unwrap().1.clone();
        let work = async move {
            let (head, mut body) = handler.handle(request).await.unwrap().into_parts();
            let (status, headers) = (head.status.as_u16(), head.headers);
            let mut answer = Answer { status, headers, text: String::new(), is_cut: false };
            while !answer.is_cut
                && let Some(frame) = body.frame().await
            {
                match frame {
                    Ok(frame) => answer.text += &String::from_utf8_lossy(frame.data_ref().unwrap()),
                    Err(_) => answer.is_cut = true,
                }
            }
            answer
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::spawn(move || runtime.block_on(work))
    }

    /// With the placeholder of [`Self::with_key`].
    pub fn post(&self, path: &str, body: &Value) -> JoinHandle<Answer> {
        let key = [("x-api-key", &*self.env["ANTHROPIC_API_KEY"])];
        self.request(&format!("POST URL{path}"), &key, &body.to_string())
    }

    /// What the provider receives for this request, which it then rejects.
    #[track_caller]
    pub fn forwarded(&self, path: &str, body: &Value) -> Value {
        let (answer, exchange) = (self.post(path, body), self.next());
        let received = exchange.body.clone();
        exchange.status(500, "", "");
        answer.join().unwrap();
        received
    }

    #[track_caller]
    pub fn next(&self) -> Exchange {
        self.exchanges.recv_timeout(PATIENCE).unwrap()
    }

    pub fn was_reached(&self) -> bool {
        self.exchanges.try_recv().is_ok()
    }

    /// The next booking, and whether its reply met its cap.
    #[track_caller]
    pub fn booked(&self) -> (Usage, bool) {
        self.booked.as_ref().unwrap().recv_timeout(PATIENCE).unwrap()
    }
}

pub fn message(text: &str) -> Value {
    json!({"model": "m", "max_tokens": 32_000, "messages": [{"role": "user", "content": text}]})
}

pub fn answer_json(exchange: Exchange, body: &Value) {
    exchange.status(200, "content-type: application/json\r\n", &body.to_string());
}
