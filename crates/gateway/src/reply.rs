//! Passes a model's reply on as it arrives, and meters it on the way.

use std::io;

use bytes::{Bytes, BytesMut};
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use reqwest::Body;
use volery_core::Usage;
use volery_proxy::Response;

use crate::budget::OpenCall;
use crate::rejection::Rejection;
use crate::upstream::{self, MOST_BYTES};

/// A call that the provider has accepted.
pub(crate) struct MeteredReply {
    pub call: OpenCall,
    /// The provider was not told of the cap, so the stream is cut there.
    pub cuts_at_cap: bool,
    /// The secrets that the request carried.
    pub secrets: Vec<String>,
    /// Is told what was booked.
    pub on_booked: Option<Box<dyn FnOnce(Usage) + Send>>,
}

impl MeteredReply {
    pub async fn pass_on(mut self, response: Response) -> Result<Response, Rejection> {
        let kind = response.headers().get(CONTENT_TYPE).map(|it| it.as_bytes());
        if kind.is_some_and(|kind| kind.starts_with(b"application/json")) {
            let whole = upstream::read_whole(response).await?;
            self.call.reader.iter_mut().for_each(|reader| reader.read_document(whole.body()));
            self.book();
            return Ok(upstream::without_secrets(whole, &self.secrets));
        }
        let (mut head, body) = response.into_parts();
        upstream::clean_headers(&mut head.headers, &self.secrets);
        let state = (self, Some(body), BytesMut::new());
        let pieces = futures_util::stream::try_unfold(state, |mut state| async move {
            let (reply, body, partial) = &mut state;
            let piece = reply.next_lines(body, partial).await?;
            io::Result::Ok(piece.map(|piece| (piece, state)))
        });
        Ok(Response::from_parts(head, Body::wrap_stream(pieces)))
    }

    /// Only whole lines go on, so that a key is never split between two pieces.
    async fn next_lines(
        &mut self,
        body: &mut Option<Body>,
        partial: &mut BytesMut,
    ) -> io::Result<Option<Bytes>> {
        while let Some(open) = body {
            let Some(frame) = open.frame().await else {
                *body = None;
                let rest = self.read(partial.split().freeze())?;
                self.book();
                return Ok(Some(rest).filter(|rest| !rest.is_empty()));
            };
            let Ok(data) = frame.map_err(io::Error::other)?.into_data() else { continue };
            let whole =
                data.iter().rposition(|byte| *byte == b'\n').map(|at| partial.len() + at + 1);
            partial.extend_from_slice(&data);
            if let Some(whole) = whole {
                return self.read(partial.split_to(whole).freeze()).map(Some);
            }
            if partial.len() > MOST_BYTES {
                return Err(io::Error::other("a line of the reply is too long"));
            }
        }
        Ok(None)
    }

    fn read(&mut self, lines: Bytes) -> io::Result<Bytes> {
        let cap = self.call.flight.cap.into();
        if let Some(reader) = &mut self.call.reader {
            reader.read_lines(&lines);
            if self.cuts_at_cap && !reader.is_complete() && reader.meter().output() >= cap {
                self.book();
                return Err(io::Error::other("the reply has reached its cap"));
            }
            // Before the CLI sees the end, so that its next call does not wait for this one.
            if reader.is_closed() {
                self.book();
            }
        }
        Ok(upstream::cleaned(lines, &self.secrets))
    }

    fn book(&mut self) {
        if let Some((usage, tell)) = self.call.finish().zip(self.on_booked.take()) {
            tell(usage);
        }
    }
}
