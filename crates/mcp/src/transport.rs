//! The two ways to a server: a program on this machine, and streamable HTTP.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderMap;
use rmcp::RoleClient;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::auth::AuthError;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use volery_sandbox::{Child, ChildInput, ChildOutput, Program, SpawnOptions, exit_note};

use crate::server::ResolvedServer;

pub(crate) const MAX_MESSAGE: usize = 16 << 20;
const LOG_TAIL: usize = 2000;
/// How long to wait for the last of a failing server's standard error.
const STDERR_PATIENCE: Duration = Duration::from_millis(500);

/// All that a server outside the sandbox gets of this process's environment, with `LC_*` and `XDG_*`.
const INHERITED: [&str; 13] = [
    "HOME",
    "LANG",
    "LANGUAGE",
    "LOGNAME",
    "NODE_EXTRA_CA_CERTS",
    "PATH",
    "SHELL",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
];

#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    #[error("it has neither `command` nor `url`")]
    Nowhere,
    #[error("it could not be started: {0}")]
    Start(#[from] io::Error),
    #[error("its `url` must start with http:// or https://")]
    Url,
    #[error("its `{0}` header holds a character that HTTP forbids")]
    Header(String),
    #[error("there is no HTTP client: {0}")]
    Client(#[from] reqwest::Error),
    #[error("its sign-in cannot be used: {0}")]
    SignIn(#[from] AuthError),
}

pub(crate) fn unconfined(server: &ResolvedServer, program: &str) -> io::Result<Child> {
    let is_inherited = |name: &str| {
        INHERITED.contains(&name) || name.starts_with("LC_") || name.starts_with("XDG_")
    };
    let mut env: BTreeMap<String, String> = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .filter(|(name, _)| is_inherited(name))
        .collect();
    env.extend(server.env.iter().cloned());
    let args = server.settings.args.clone();
    let program = Program { name: program.into(), args, cwd: server.cwd.clone(), env };
    program.spawn(SpawnOptions::PIPED)
}

pub(crate) fn stdio(
    mut child: Child,
    log: &mut StderrTail,
) -> io::Result<AsyncRwTransport<RoleClient, ChildOutput, ChildInput>> {
    let (stdin, stdout) = child.take_stdio()?;
    *log = StderrTail::of(child);
    Ok(AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MAX_MESSAGE))
}

pub(crate) fn http(
    server: &ResolvedServer,
    url: &str,
) -> Result<(reqwest::Client, StreamableHttpClientTransportConfig), SetupError> {
    let url = volery_spec::http_url(url).ok_or(SetupError::Url)?;
    let mut headers = HeaderMap::new();
    for (name, value) in &server.headers {
        let header = volery_http::header(name, value);
        let (name, value) = header.map_err(|invalid| SetupError::Header(invalid.name))?;
        headers.insert(name, value);
    }
    // A call written to a connection that the server has closed would have an unknown outcome.
    let client = volery_http::client_for(&url).default_headers(headers).pool_max_idle_per_host(0);
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .max_sse_event_size(MAX_MESSAGE)
        .max_json_response_size(MAX_MESSAGE);
    // A broken stream is resumed a few times. After that the whole session is made anew.
    let mut resuming = ExponentialBackoff::default();
    (resuming.max_times, resuming.base_duration) = (Some(3), Duration::from_millis(200));
    config.retry_config = Arc::new(resuming);
    Ok((client.build()?, config))
}

/// The end of a program's standard error, and how the program ended. It owns the process, so
/// dropping it ends the program.
#[derive(Default)]
pub(crate) struct StderrTail(Option<(JoinHandle<()>, watch::Receiver<Vec<u8>>)>);

impl StderrTail {
    fn of(mut child: Child) -> Self {
        let (sender, tail) = watch::channel(Vec::new());
        let append = move |bytes: &[u8]| {
            sender.send_modify(|tail| {
                tail.extend(bytes);
                tail.drain(..tail.len().saturating_sub(LOG_TAIL));
            });
        };
        let draining = tokio::spawn(async move {
            let mut buffer = vec![0; 16 << 10];
            while let Some(stderr) = &mut child.stderr
                && let Ok(length @ 1..) = stderr.read(&mut buffer).await
            {
                append(&buffer[..length]);
            }
            append(format!("\n{}\n", exit_note(&child.wait().await)).as_bytes());
            if let Some(bound) = child.finished().await.ok().and_then(|output| output.exceeded) {
                append(format!("{bound}\n").as_bytes());
            }
        });
        Self(Some((draining, tail)))
    }

    /// Adds the end of the program's standard error to `why`, and ends the program.
    pub async fn explain(mut self, why: String) -> String {
        let Some((draining, tail)) = &mut self.0 else { return why };
        let _ = tokio::time::timeout(STDERR_PATIENCE, draining).await;
        let tail = tail.borrow().clone();
        // Whole lines only: a secret that was cut in two could not be masked.
        let is_cut = tail.len() == LOG_TAIL;
        let tail = String::from_utf8_lossy(&tail);
        let lines = tail.lines().skip(is_cut.into()).filter(|line| !line.trim().is_empty());
        lines.fold(why, |text, line| text + "\n  " + line)
    }
}

impl Drop for StderrTail {
    fn drop(&mut self) {
        if let Some((draining, _)) = &self.0 {
            draining.abort();
        }
    }
}
