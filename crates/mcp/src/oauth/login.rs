//! One sign-in, from discovery to the stored tokens. The browser's answer comes to a port on
//! loopback, or is pasted by the user.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig,
};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use url::Url;
use volery_spec::text::{one_line, root_cause};
use volery_spec::{http_url, is_this_machine};

use super::store::{Record, SignIn, SignIns, new_manager};
use crate::fault::MAX_REASON;
use crate::server::ResolvedServer;

const PATIENCE: Duration = Duration::from_secs(600);
/// How long the browser's page may take to be sent.
const PAGE_PATIENCE: Duration = Duration::from_secs(1);

/// Why a sign-in failed. Nothing is stored then, and an earlier sign-in stays.
#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("only a server with a `url` and no `Authorization` header takes a sign-in")]
    NotApplicable,
    #[error("a sign-in needs https, or a server on this machine, and {0} is neither")]
    Insecure(&'static str),
    #[error(
        "its way to sign in was not found: {0}. If it is on a private network, set \
         `oauth.private_network: true`"
    )]
    Discovery(String),
    #[error(
        "it did not register Volery as a client: {0}. Register one yourself and set \
         `oauth.client_id`, or put a token in `headers`"
    )]
    Registration(String),
    #[error("the environment variable {0} is not set")]
    NoSecret(String),
    #[error("the port for the browser's answer cannot be opened: {0}")]
    Port(io::Error),
    #[error("the sign-in was refused: {0}")]
    Refused(String),
    #[error("no answer came within {} minutes", PATIENCE.as_secs() / 60)]
    Slow,
    #[error("{}", reason(.0))]
    Protocol(#[from] AuthError),
    #[error("the tokens cannot be saved: {0}")]
    Save(#[from] io::Error),
}

type Parameters = HashMap<String, String>;

pub struct Login {
    /// The page on which the user signs in.
    pub url: Url,
    sign_in: SignIn,
    manager: AuthorizationManager,
    credentials: InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
    listener: TcpListener,
}

impl Login {
    /// Finds the authorization server, and registers with it unless the settings name a client.
    pub async fn start(server: &ResolvedServer, sign_ins: &SignIns) -> Result<Self, LoginError> {
        let settings = &server.settings.oauth;
        let found = sign_ins.of(server).zip(server.settings.url.as_deref());
        let (sign_in, url) = found.ok_or(LoginError::NotApplicable)?;
        secure(url, "its `url`")?;
        let secret = settings.client_secret_env.as_ref().map(|name| {
            let value = std::env::var(name).ok().filter(|value| !value.is_empty());
            value.ok_or_else(|| LoginError::NoSecret(name.clone()))
        });
        let secret = secret.transpose()?;

        let mut manager = new_manager(server, url).await?;
        let found = manager.resolve_metadata().await;
        let metadata = found.map_err(|error| LoginError::Discovery(reason(&error)))?.metadata;
        secure(&metadata.authorization_endpoint, "its sign-in page")?;
        secure(&metadata.token_endpoint, "its token endpoint")?;
        let credentials = InMemoryCredentialStore::new();
        manager.set_metadata(metadata.clone());
        manager.set_credential_store(credentials.clone());

        let address = (Ipv4Addr::LOCALHOST, settings.callback_port.unwrap_or(0));
        let listener = TcpListener::bind(address).await.map_err(LoginError::Port)?;
        let port = listener.local_addr().map_err(LoginError::Port)?.port();
        // Clients that are registered by hand are registered under this name.
        let host = if settings.callback_port.is_some() { "localhost" } else { "127.0.0.1" };
        let redirect = format!("http://{host}:{port}/callback");

        let scopes = match &settings.scopes {
            Some(written) => written.split_whitespace().map(String::from).collect(),
            None => manager.select_initial_scopes(&[]).await,
        };
        let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
        let client_secret = match &settings.client_id {
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, &redirect);
                client.client_secret.clone_from(&secret);
                manager.configure_client(client)?;
                secret
            }
            None => match manager.register_client("Volery", &redirect, &scopes).await {
                Err(AuthError::RegistrationFailed(why)) => {
                    return Err(LoginError::Registration(one_line(&why, 300)));
                }
                registered => registered?.client_secret,
            },
        };
        let url = Url::parse(&manager.get_authorization_url(&scopes).await?);
        let url = url.map_err(AuthError::from)?;
        Ok(Self { url, sign_in, manager, credentials, metadata, client_secret, listener })
    }

    /// Waits for the browser's answer, and stores the tokens. `pasted` gives the lines that the user
    /// types, and `on_stray` is called for one that is not the answer.
    pub async fn finish(
        self,
        mut pasted: mpsc::Receiver<String>,
        on_stray: impl Fn(),
    ) -> Result<(), LoginError> {
        let mut asked: Parameters = self.url.query_pairs().into_owned().collect();
        let state = asked.remove("state").unwrap_or_default();
        let (answers, mut answered) = mpsc::channel(1);
        let (stop, stopped) = oneshot::channel::<()>();
        let serving = axum::serve(self.listener, callback(state.clone(), answers))
            .with_graceful_shutdown(async { drop(stopped.await) });
        let serving = tokio::spawn(serving.into_future());
        let waiting = async {
            loop {
                tokio::select! {
                    Some(answer) = answered.recv() => return answer,
                    Some(line) = pasted.recv() => match pasted_parameters(&line) {
                        answer if answer.get("state") == Some(&state) => return answer,
                        _ => on_stray(),
                    },
                    else => std::future::pending().await,
                }
            }
        };
        let answer = timeout(PATIENCE, waiting).await;
        drop(stop);
        let _ = timeout(PAGE_PATIENCE, serving).await;

        let answer = answer.map_err(|_| LoginError::Slow)?;
        let Some(code) = answer.get("code") else {
            let why = answer.get("error_description").or(answer.get("error"));
            let why = why.map_or("no reason was given", String::as_str);
            return Err(LoginError::Refused(one_line(why, 300)));
        };
        let issuer = answer.get("iss").map(String::as_str);
        self.manager.exchange_code_for_token_with_issuer(code, &state, issuer).await?;
        let record = Record {
            resource: asked.remove("resource").unwrap_or_default(),
            metadata: self.metadata,
            client_secret: self.client_secret,
            credentials: self.credentials.load().await?.ok_or(AuthError::AuthorizationRequired)?,
        };
        let _lock = self.sign_in.lock().await?;
        Ok(self.sign_in.write(&record)?)
    }
}

/// Any program or page on this machine can reach the port, so only the right `state` is heard.
fn callback(state: String, answers: mpsc::Sender<Parameters>) -> Router {
    let answer = move |Query(answer): Query<Parameters>| async move {
        if answer.get("state") != Some(&state) {
            return (
                StatusCode::BAD_REQUEST,
                "This is not the sign-in that Volery is waiting for.",
            );
        }
        let _ = answers.try_send(answer);
        (StatusCode::OK, "You can close this page and return to the terminal.")
    };
    Router::new().route("/callback", get(answer))
}

/// Browsers leave the scheme out of their address bar, so only the query is read.
fn pasted_parameters(line: &str) -> Parameters {
    let line = line.trim().trim_matches(['"', '\'']);
    let query = line.split_once('?').map_or(line, |(_, query)| query);
    let query = query.split('#').next().unwrap_or_default();
    url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

fn secure(url: &str, what: &'static str) -> Result<(), LoginError> {
    let is_secure = |url: &Url| url.scheme() == "https" || is_this_machine(url);
    http_url(url).filter(is_secure).map(drop).ok_or(LoginError::Insecure(what))
}

/// The innermost cause, since those around it name the URL, which may hold a token.
fn reason(error: &AuthError) -> String {
    one_line(&root_cause(error), MAX_REASON)
}
