//! Speaks HTTP with a sandbox's programs.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use http::header::{CONTENT_TYPE, HeaderValue, PROXY_AUTHORIZATION};
use http::{Method, StatusCode, Uri};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use reqwest::Body;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader, Interest};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use volery_sandbox::ProxyLink;

use crate::destination::Destination;
use crate::handler::{ProxyError, Response};
use crate::routing::{ConnectionRoute, Router, describe};
use crate::rules::Asker;

/// The proxy's address for a program whose requests must never ask a person, such as a coding CLI's
/// own telemetry. It can reach no more than by the usual address.
pub const QUIET_PROXY_URL: &str = "http://quiet:quiet@127.0.0.1:61080";

/// Further connections of one sandbox wait.
const MOST_CONNECTIONS: usize = 512;
const TUNNEL_BUFFER_BYTES: usize = 64 << 10;
/// The first byte of a TLS connection.
const TLS_HANDSHAKE: u8 = 0x16;

/// Dropping the future ends every connection.
pub(crate) async fn serve(listener: UnixListener, router: Arc<Router>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((socket, _)) => drop(connections.spawn(connection(socket, router.clone()))),
                // The process has run out of descriptors, and only time helps.
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            },
        }
    }
}

/// A route with, for a tunnel, its open connection.
struct Opened(ConnectionRoute, Option<TcpStream>);

async fn connection(socket: UnixStream, router: Arc<Router>) -> io::Result<()> {
    let (client, port) =
        socket.async_io(Interest::READABLE, || ProxyLink::receive(&socket)).await?;
    drop(socket);
    client.set_nonblocking(true)?;
    client.set_nodelay(true)?;
    let client = TcpStream::from_std(client)?;
    if port != ProxyLink::PORT {
        let server = router.rules.forwarded().find(|server| server.port() == port);
        let opened = open(&router, server.ok_or(io::ErrorKind::NotFound)?, Asker::Quiet).await;
        return carry(client, opened.map_err(|_| io::ErrorKind::ConnectionRefused)?, &router).await;
    }
    let (connected, mut upgrades) = mpsc::unbounded_channel();
    let service = service_fn(|mut request: http::Request<Incoming>| {
        let (router, connected) = (&router, &connected);
        async move {
            let is_quiet = request.headers().contains_key(PROXY_AUTHORIZATION);
            let asker = if is_quiet { Asker::Quiet } else { Asker::Command };
            let answer = match destination(&request) {
                None => Err(reply(StatusCode::BAD_REQUEST, "This is Volery's proxy. Name a host.")),
                Some(server) if request.method() == Method::CONNECT => {
                    open(router, server, asker).await.map(|opened| {
                        let _ = connected.send((hyper::upgrade::on(&mut request), opened));
                        Response::default()
                    })
                }
                Some(server) => match route(router, server, asker).await {
                    Ok(route) => {
                        let is_secure = request.uri().scheme_str() == Some("https");
                        Ok(forward(router, &route, is_secure, request).await)
                    }
                    Err(refusal) => Err(refusal),
                },
            };
            Ok::<_, Infallible>(answer.unwrap_or_else(|refusal| *refusal))
        }
    });
    let serving = http1::Builder::new().serve_connection(TokioIo::new(client), service);
    serving.with_upgrades().await.map_err(io::Error::other)?;
    let Ok((upgrade, opened)) = upgrades.try_recv() else { return Ok(()) };
    carry(TokioIo::new(upgrade.await.map_err(io::Error::other)?), opened, &router).await
}

fn destination(request: &http::Request<Incoming>) -> Option<Destination> {
    let uri = request.uri();
    let usual_port = match uri.scheme_str() {
        Some("http") => Some(80),
        Some("https") => Some(443),
        _ => None,
    };
    Destination::new(uri.host()?, uri.port_u16().or(usual_port)?)
}

async fn route(
    router: &Router,
    server: Destination,
    asker: Asker,
) -> Result<ConnectionRoute, Box<Response>> {
    let site = server.site();
    router.route(server, asker).await.map_err(|error| failure(router, site, &error))
}

async fn open(router: &Router, server: Destination, asker: Asker) -> Result<Opened, Box<Response>> {
    let route = route(router, server, asker).await?;
    let Some(addresses) = route.tunnel else { return Ok(Opened(route, None)) };
    let stream = volery_http::connect(route.server.url(), addresses).await;
    let stream = stream.map_err(|error| failure(router, route.server.site(), &error.into()))?;
    router.note_reached(&route);
    Ok(Opened(route, Some(stream)))
}

/// Serves a client that takes itself to be talking to the server.
async fn carry(
    mut client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    Opened(route, tunnel): Opened,
    router: &Arc<Router>,
) -> io::Result<()> {
    if let Some(mut server) = tunnel {
        let size = TUNNEL_BUFFER_BYTES;
        let copying =
            tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, size, size);
        return copying.await.map(drop);
    }
    let mut client = BufReader::new(client);
    if client.fill_buf().await?.first() != Some(&TLS_HANDSHAKE) {
        return inspect(client, route, false, router).await;
    }
    let acceptor = router.project.authority()?.acceptor(&route.server)?;
    inspect(acceptor.accept(client).await?, route, true, router).await
}

async fn inspect(
    client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    route: ConnectionRoute,
    is_secure: bool,
    router: &Arc<Router>,
) -> io::Result<()> {
    let shared = Arc::new((router.clone(), route));
    let service = service_fn(move |request| {
        let shared = shared.clone();
        async move { Ok::<_, Infallible>(forward(&shared.0, &shared.1, is_secure, request).await) }
    });
    let server = auto::Builder::new(TokioExecutor::new());
    server.serve_connection(TokioIo::new(client), service).await.map_err(io::Error::other)
}

/// The request goes to the route's server, whatever host it names itself.
async fn forward(
    router: &Router,
    route: &ConnectionRoute,
    is_secure: bool,
    request: http::Request<Incoming>,
) -> Response {
    let mut request = request.map(Body::wrap);
    let target = request.uri().path_and_query().map_or("/", |it| it.as_str());
    let scheme = if is_secure { "https" } else { "http" };
    let uri = Uri::builder().scheme(scheme).authority(route.server.to_string());
    match uri.path_and_query(target).build() {
        Ok(uri) if target.starts_with('/') => *request.uri_mut() = uri,
        _ => return *reply(StatusCode::BAD_REQUEST, "The request has no path."),
    }
    match route.handler.handle(request).await {
        Ok(response) => {
            router.note_reached(route);
            response
        }
        Err(error) => *failure(router, route.server.site(), &error),
    }
}

fn failure(router: &Router, site: String, error: &ProxyError) -> Box<Response> {
    let status = match error {
        ProxyError::Refused(_) => StatusCode::FORBIDDEN,
        ProxyError::Unreachable(_) => StatusCode::BAD_GATEWAY,
    };
    let response = reply(status, &describe(&site, error));
    router.note_failure(site, error);
    response
}

/// The text is also the status line's, since most programs show only that when a tunnel is refused.
fn reply(status: StatusCode, text: &str) -> Box<Response> {
    let mut response = Response::new(format!("{text}\n").into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    if let Ok(reason) = ReasonPhrase::try_from(text.to_owned()) {
        response.extensions_mut().insert(reason);
    }
    Box::new(response)
}
