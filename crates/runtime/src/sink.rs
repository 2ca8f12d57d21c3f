//! How work reports to the host's loop, without knowing the loop.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;

/// Every sink of a host leads to its one queue, so messages keep their order. What is sent once
/// the host has ended is dropped.
pub(crate) struct Sink<T>(Arc<dyn Fn(T) + Send + Sync>);

impl<T: Send + 'static> Sink<T> {
    pub fn new(queue: UnboundedSender<T>) -> Self {
        Self(Arc::new(move |message| drop(queue.send(message))))
    }

    pub fn send(&self, message: T) {
        self.0(message);
    }

    /// A sink for one kind of message, which `wrap` turns into this sink's.
    pub fn with<U: 'static>(&self, wrap: fn(U) -> T) -> Sink<U> {
        let outer = self.clone();
        Sink(Arc::new(move |message| outer.send(wrap(message))))
    }
}

impl<T> Clone for Sink<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
