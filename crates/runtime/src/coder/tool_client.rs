//! How `volery` reaches the tool server from inside a coding CLI's sandbox.

use std::io::{self, BufRead, Read, Write};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::tool_server::{
    COMMAND_PATH, MAX_MESSAGE_BYTES, RelayedCommand, RelayedOutput, URL_VARIABLE, failure,
};

pub struct ToolClient(Url);

impl ToolClient {
    /// `None` outside the sandbox of a coding CLI.
    pub fn from_env() -> Option<Self> {
        std::env::var(URL_VARIABLE).ok()?.parse().ok().map(Self)
    }

    /// Has this process's command line run outside, prints its output, and returns its exit code.
    pub async fn relay_command(&self) -> io::Result<i32> {
        let args: Vec<String> =
            std::env::args_os().skip(1).map(|it| it.display().to_string()).collect();
        let mut stdin = String::new();
        if args.iter().any(|arg| matches!(&**arg, "-" | "-m-") || arg.ends_with("=-")) {
            io::stdin().take(MAX_MESSAGE_BYTES as u64).read_to_string(&mut stdin)?;
        }
        let url = self.0.join(COMMAND_PATH).map_err(io::Error::other)?;
        let answer = post(url, &json!(RelayedCommand { args, stdin })).await;
        let RelayedOutput { code, stdout, stderr } =
            answer.unwrap_or_else(|why| RelayedOutput::error(1, why));
        io::stdout().write_all(stdout.as_bytes())?;
        io::stdout().flush()?;
        io::stderr().write_all(stderr.as_bytes())?;
        Ok(code)
    }

    /// Stands in for the server on standard input and output, until the input ends.
    pub async fn serve_stdio(&self) -> io::Result<()> {
        let (sender, mut lines) = tokio::sync::mpsc::channel(1);
        std::thread::spawn(move || {
            loop {
                let mut line = Vec::new();
                let mut input = io::stdin().lock().take(MAX_MESSAGE_BYTES as u64);
                if !matches!(input.read_until(b'\n', &mut line), Ok(1..))
                    || sender.blocking_send(line).is_err()
                {
                    return;
                }
            }
        });
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                line = lines.recv() => {
                    let Some(line) = line else { return Ok(()) };
                    let message = serde_json::from_slice::<Value>(&line).ok();
                    let is_request = |it: &Value| it.get("id").and(it.get("method")).is_some();
                    open.extend(message.filter(is_request).map(|request| self.send(request)));
                }
                Some(answer) = open.next() => writeln!(io::stdout(), "{answer}")?,
            }
        }
    }

    /// A failure on the way comes back as an answer too.
    async fn send(&self, request: Value) -> Value {
        post(self.0.clone(), &request).await.unwrap_or_else(|why| failure(&request["id"], why))
    }
}

async fn post<T: DeserializeOwned>(url: Url, body: &Value) -> Result<T, &'static str> {
    let exchange = async {
        let client = volery_http::client_for(&url).build()?;
        client.post(url).body(body.to_string()).send().await?.error_for_status()?.bytes().await
    };
    match exchange.await {
        Ok(bytes) if let Ok(answer) = serde_json::from_slice(&bytes) => Ok(answer),
        Err(error) if error.is_status() => Err("Volery takes messages of at most 8 MiB"),
        _ => Err("Volery does not answer. Your task has ended, or its project is not running now"),
    }
}
