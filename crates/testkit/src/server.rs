//! A model server on loopback that a test answers by hand, request by request.

use std::collections::VecDeque;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;

use crate::{Exchange, PATIENCE};

#[derive(Default)]
struct Queue {
    requests: Mutex<VecDeque<Exchange>>,
    arrival: Condvar,
    is_closed: AtomicBool,
}

pub struct ModelServer {
    address: SocketAddr,
    queue: Arc<Queue>,
    accepting: Option<JoinHandle<()>>,
}

impl ModelServer {
    /// Requests wait until the test takes them.
    pub fn start() -> Self {
        Self::with(Some)
    }

    /// `answer` sees each request first, and returns those that it leaves to the test.
    pub fn with(answer: impl Fn(Exchange) -> Option<Exchange> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, queue, answer) =
            (listener.local_addr().unwrap(), Arc::new(Queue::default()), Arc::new(answer));
        let shared = queue.clone();
        let accepting = std::thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !shared.is_closed.load(Ordering::SeqCst))
            {
                let (queue, answer) = (shared.clone(), answer.clone());
                std::thread::spawn(move || {
                    if let Some(exchange) = Exchange::read(stream).and_then(&*answer) {
                        queue.requests.lock().unwrap().push_back(exchange);
                        queue.arrival.notify_all();
                    }
                });
            }
        });
        Self { address, queue, accepting: Some(accepting) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    #[track_caller]
    pub fn next(&self) -> Exchange {
        self.take("any agent", |_| true)
    }

    #[track_caller]
    pub fn next_from(&self, agent: &str) -> Exchange {
        self.take(agent, |exchange| exchange.agent() == agent)
    }

    /// Requests that arrived and were never taken.
    pub fn unanswered(&self) -> usize {
        self.queue.requests.lock().unwrap().len()
    }

    #[track_caller]
    fn take(&self, who: &str, wanted: impl Fn(&Exchange) -> bool) -> Exchange {
        let exchange = self.wait_for(who, wanted);
        exchange.check();
        exchange
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, who: &str, wanted: impl Fn(&Exchange) -> bool) -> Exchange {
        let requests = self.queue.requests.lock().unwrap();
        let (mut requests, _) = self
            .queue
            .arrival
            .wait_timeout_while(requests, PATIENCE, |all| !all.iter().any(&wanted))
            .unwrap();
        let index = requests.iter().position(wanted);
        index
            .and_then(|index| requests.remove(index))
            .unwrap_or_else(|| panic!("no request came from {who}"))
    }
}

/// Closes the port.
impl Drop for ModelServer {
    fn drop(&mut self) {
        self.queue.is_closed.store(true, Ordering::SeqCst);
        drop(TcpStream::connect(self.address));
        self.accepting.take().map(JoinHandle::join);
    }
}
