//! Accepts connections, and keeps slow or silent ones from locking other clients out.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Sleep, sleep};

use crate::ProjectRegistry;

const MAX_CONNECTIONS: usize = 512;
/// The time allowed for a request's headers to arrive. It also ends an idle connection.
const HEAD_TIME: Duration = Duration::from_secs(30);
const HEAD_BYTES: usize = 64 << 10;
/// The time allowed for a client to read more of a response, and the idle time before a TCP
/// keepalive.
const STALL_TIME: Duration = Duration::from_secs(60);
/// The pause after a failed accept, as when file descriptors run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Whether a connection has shown the user's token or cookie. Each request carries this.
#[derive(Clone, Default)]
pub(crate) struct Authenticated(Arc<AtomicBool>);

impl Authenticated {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Returns once the registry has closed and the requests under way are answered.
pub(crate) async fn accept(listener: TcpListener, router: Router, registry: Arc<ProjectRegistry>) {
    let (mut tasks, mut open) = (JoinSet::new(), VecDeque::<(AbortHandle, Authenticated)>::new());
    let closed = registry.closed();
    tokio::pin!(closed);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = tasks.join_next() => continue,
            () = &mut closed => break,
        };
        open.retain(|(task, _)| !task.is_finished());
        if open.len() >= MAX_CONNECTIONS || accepted.is_err() {
            // The oldest unauthenticated connection is dropped, so that strangers cannot keep the
            // user out.
            let anonymous = open.iter().position(|(_, it)| !it.0.load(Ordering::Relaxed));
            if let Some((task, _)) = anonymous.and_then(|place| open.remove(place)) {
                task.abort();
            }
        }
        match accepted {
            Ok((tcp, _)) if open.len() < MAX_CONNECTIONS => {
                let authenticated = Authenticated::default();
                let connection =
                    serve_connection(tcp, router.clone(), authenticated.clone(), registry.closed());
                open.push_back((tasks.spawn(connection), authenticated));
            }
            Ok(_) => {}
            Err(_) => sleep(ACCEPT_PAUSE).await,
        }
    }
    drop(listener);
    while tasks.join_next().await.is_some() {}
}

async fn serve_connection(
    tcp: TcpStream,
    router: Router,
    authenticated: Authenticated,
    closed: impl Future,
) {
    // The frames of an event stream are small, and must be sent without delay.
    let _ = tcp.set_nodelay(true);
    let _ = sockopt::set_socket_keepalive(&tcp, true);
    let _ = sockopt::set_tcp_keepidle(&tcp, STALL_TIME);
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(authenticated.clone());
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIME)
        .max_buf_size(HEAD_BYTES)
        .serve_connection(TokioIo::new(WriteTimeout { tcp, stalled: None }), service);
    tokio::pin!(connection);
    tokio::select! {
        _ = &mut connection => return,
        _ = closed => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

/// A socket whose writes fail once its peer has stopped reading.
struct WriteTimeout {
    tcp: TcpStream,
    stalled: Option<Pin<Box<Sleep>>>,
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for WriteTimeout {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Polled<()> {
        Pin::new(&mut self.tcp).poll_read(cx, buffer)
    }
}

impl AsyncWrite for WriteTimeout {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Polled<usize> {
        let written = Pin::new(&mut self.tcp).poll_write(cx, bytes);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(STALL_TIME))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.tcp).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.tcp).poll_shutdown(cx)
    }
}
