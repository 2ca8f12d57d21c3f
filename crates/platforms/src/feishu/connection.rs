//! The persistent connection: finding it, keeping it alive and acknowledging its events.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use prost::Message as _;
use reqwest::{StatusCode, Upgraded};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};
use url::Url;
use volery_spec::text::root_cause;

use super::api::{self, Api, TIMEOUT};
use super::frame::{self, Frame, Joined, Reassembly};
use super::{Feishu, errors, event, retry};
use crate::{Ack, ConnectionState, Inbox, PlatformError};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_UNANSWERED_PINGS: u8 = 2;

type Socket = WebSocketStream<Upgraded>;

/// The intervals that the server sends with the endpoint, and again in each pong. Its limit on
/// reconnections is ignored, because nothing else would restore the connection.
struct ClientConfig {
    ping: Duration,
    longest_delay: Duration,
    /// Keeps clients that lost their connections together from reconnecting together.
    jitter: Duration,
}

impl Default for ClientConfig {
    fn default() -> Self {
        let [ping, longest_delay, jitter] = [120, 120, 30].map(Duration::from_secs);
        Self { ping, longest_delay, jitter }
    }
}

impl ClientConfig {
    fn follow(&mut self, config: &Value) {
        for (field, name, least) in [
            (&mut self.ping, "PingInterval", 1),
            (&mut self.longest_delay, "ReconnectInterval", 1),
            (&mut self.jitter, "ReconnectNonce", 0),
        ] {
            if let Some(seconds) = config[name].as_u64().filter(|seconds| *seconds >= least) {
                *field = Duration::from_secs(seconds.min(600));
            }
        }
    }

    fn backoff(&self, failures: u32) -> Duration {
        FIRST_DELAY.saturating_mul(2u32.saturating_pow(failures)).min(self.longest_delay)
    }
}

pub(super) async fn keep_connected(feishu: &Feishu, inbox: &dyn Inbox) -> Infallible {
    let (mut client_config, mut failures) = (ClientConfig::default(), 0u32);
    loop {
        let mut jitter = Duration::ZERO;
        let error = match FeishuConnection::open(feishu, &mut client_config).await {
            Ok(mut connection) => {
                inbox.report(ConnectionState::Connected);
                let Err(error) = connection.serve(inbox, &mut client_config).await;
                if connection.has_received_frame {
                    failures = 0;
                }
                jitter = client_config.jitter.mul_f64(fastrand::f64());
                error
            }
            Err(error) => error,
        };
        let mut delay = client_config.backoff(failures) + jitter;
        if let PlatformError::Retry { after: Some(after), .. } = error {
            delay = delay.max(after);
        }
        failures = failures.saturating_add(1);
        inbox.report(ConnectionState::Down(error));
        sleep(delay).await;
    }
}

struct FeishuConnection<'a> {
    feishu: &'a Feishu,
    socket: Socket,
    service: i32,
    bot: String,
    pieces: Reassembly,
    has_received_frame: bool,
}

impl<'a> FeishuConnection<'a> {
    async fn open(
        feishu: &'a Feishu,
        client_config: &mut ClientConfig,
    ) -> Result<Self, PlatformError> {
        let url = discover(&feishu.api, client_config).await?;
        let bot = feishu.api.bot_id().await?;
        let service = url.query_pairs().find(|(name, _)| name == "service_id");
        let service = service.and_then(|(_, id)| id.parse().ok()).unwrap_or_default();
        let socket = timeout(TIMEOUT, upgrade(&url)).await;
        let socket = socket.map_err(|_| retry("the connection did not open in time"))??;
        Ok(Self {
            feishu,
            socket,
            service,
            bot,
            pieces: Reassembly::default(),
            has_received_frame: false,
        })
    }

    /// A dead connection is detected by unanswered pings and not by elapsed time, so a slow inbox
    /// is not mistaken for one.
    async fn serve(
        &mut self,
        inbox: &dyn Inbox,
        client_config: &mut ClientConfig,
    ) -> Result<Infallible, PlatformError> {
        self.write(Frame::ping(self.service)).await?;
        let (mut pinged_at, mut unanswered) = (Instant::now(), 1);
        loop {
            let message = tokio::select! {
                biased;
                () = sleep_until(pinged_at + client_config.ping) => {
                    if unanswered == MAX_UNANSWERED_PINGS {
                        return Err(retry("the connection went silent"));
                    }
                    self.write(Frame::ping(self.service)).await?;
                    (pinged_at, unanswered) = (Instant::now(), unanswered + 1);
                    continue;
                }
                message = self.socket.next() => message.transpose().map_err(lost)?,
            };
            unanswered = 0;
            match message {
                Some(Message::Binary(bytes)) => {
                    if let Ok(frame) = Frame::decode(bytes) {
                        self.has_received_frame = true;
                        self.take(frame, inbox, client_config).await?;
                    }
                }
                Some(Message::Close(_)) | None => {
                    return Err(retry("the service closed the connection"));
                }
                Some(_) => {}
            }
        }
    }

    async fn take(
        &mut self,
        mut frame: Frame,
        inbox: &dyn Inbox,
        client_config: &mut ClientConfig,
    ) -> Result<(), PlatformError> {
        match frame.header("type") {
            Some("pong") => {
                client_config.follow(&serde_json::from_slice(&frame.payload).unwrap_or_default())
            }
            Some("event") => {
                let began = Instant::now();
                let is_handled = match self.pieces.join(&mut frame, began.into_std()) {
                    Joined::Unfinished => return Ok(()),
                    Joined::Refused => false,
                    Joined::Whole(payload) => {
                        match event::read(&payload, &self.feishu.inbound, &self.bot) {
                            Ok(Some(message)) => inbox.receive(message).await == Ack::Handled,
                            Ok(None) => true,
                            Err(_) => false,
                        }
                    }
                };
                self.write(frame.acknowledgement(is_handled, began.elapsed())).await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn write(&mut self, frame: Frame) -> Result<(), PlatformError> {
        let sent = timeout(TIMEOUT, self.socket.send(Message::binary(frame.encode_to_vec()))).await;
        sent.map_err(|_| retry("the connection stalled"))?.map_err(lost)
    }
}

/// Asks for the WebSocket endpoint, and returns it as an HTTP URL.
async fn discover(api: &Api, client_config: &mut ClientConfig) -> Result<Url, PlatformError> {
    let body = json!({"AppID": api.credentials.app_id, "AppSecret": api.credentials.app_secret});
    let answer = match api.sign_in("callback/ws/endpoint", body).await {
        Ok(answer) => answer,
        // This route may report bad credentials as an internal error. A request for a token gives a
        // clear answer.
        Err(error @ PlatformError::Retry { after: None, .. }) => {
            let refusal = api.token(None).await.err();
            return Err(refusal
                .filter(|it| matches!(it, PlatformError::NeedsPerson(_)))
                .unwrap_or(error));
        }
        Err(error) => return Err(error),
    };
    client_config.follow(&answer["data"]["ClientConfig"]);
    let is_plain = api.credentials.base.scheme() == "http";
    let url = match answer["data"]["URL"].as_str().and_then(|url| url.split_once("://")) {
        Some(("wss", rest)) => format!("https://{rest}").parse().ok(),
        Some(("ws", rest)) if is_plain => format!("http://{rest}").parse().ok(),
        _ => None,
    };
    url.ok_or_else(|| errors::not_feishu("with no secure endpoint"))
}

/// Opens the WebSocket through the HTTP client, so that its proxies and certificates apply.
async fn upgrade(url: &Url) -> Result<Socket, PlatformError> {
    let key = generate_key();
    let request = (api::client_for(url).await?.get(url.clone()))
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", &key);
    let response = request.send().await.map_err(|error| api::unreachable(url, error))?;
    let proof = errors::header(&response, "sec-websocket-accept");
    if response.status() != StatusCode::SWITCHING_PROTOCOLS
        || proof != Some(&derive_accept_key(key.as_bytes()))
    {
        let is_secret = |name: &str| matches!(name, "access_key" | "ticket");
        let secrets: Vec<_> = url.query_pairs().filter(|(name, _)| is_secret(name)).collect();
        let secrets: Vec<_> = secrets.iter().map(|(_, value)| &**value).collect();
        return Err(errors::of_handshake(&response, &secrets));
    }
    let stream = response.upgrade().await.map_err(|error| api::unreachable(url, error))?;
    let config = WebSocketConfig::default()
        .read_buffer_size(16 << 10)
        .max_frame_size(Some(frame::MAX_BYTES))
        .max_message_size(Some(frame::MAX_BYTES));
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await)
}

fn lost(error: tungstenite::Error) -> PlatformError {
    retry(format!("the connection was lost: {}", root_cause(&error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_the_servers_interval() {
        let mut client_config = ClientConfig::default();
        client_config
            .follow(&json!({"ReconnectInterval": 3, "PingInterval": 0, "ReconnectNonce": -1}));
        let delays =
            [0, 1, 4, 5, u32::MAX].map(|failures| client_config.backoff(failures).as_millis());
        assert_eq!(delays, [100, 200, 1600, 3000, 3000]);
        assert_eq!([client_config.ping, client_config.jitter].map(|it| it.as_secs()), [120, 30]);
    }
}
