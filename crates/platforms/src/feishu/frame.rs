//! The protobuf frames of the persistent connection, and the joining of split ones.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

/// The size limit for one frame, and also for all the pieces of unfinished events together.
pub(super) const MAX_BYTES: usize = 8 << 20;
const MAX_PIECES: usize = 1024;
const MAX_UNFINISHED: usize = 64;
const PIECE_LIFE: Duration = Duration::from_secs(60);
const CONTROL: i32 = 0;

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Frame {
    #[prost(uint64, required, tag = "1")]
    seq_id: u64,
    #[prost(uint64, required, tag = "2")]
    log_id: u64,
    #[prost(int32, required, tag = "3")]
    service: i32,
    #[prost(int32, required, tag = "4")]
    method: i32,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(string, optional, tag = "6")]
    payload_encoding: Option<String>,
    #[prost(string, optional, tag = "7")]
    payload_type: Option<String>,
    #[prost(bytes = "vec", tag = "8")]
    pub payload: Vec<u8>,
    #[prost(string, optional, tag = "9")]
    log_id_new: Option<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

impl Frame {
    pub fn ping(service: i32) -> Self {
        Self { service, method: CONTROL, ..Self::default() }.with("type", "ping")
    }

    /// An acknowledgement is the event's last frame with another payload.
    pub fn acknowledgement(self, is_handled: bool, took: Duration) -> Self {
        let payload = format!(r#"{{"code":{}}}"#, if is_handled { 200 } else { 500 }).into();
        Self { payload, ..self }.with("biz_rt", took.as_millis())
    }

    pub fn header(&self, key: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.key == key).map(|header| header.value.as_str())
    }

    fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.headers.push(Header { key: key.into(), value: value.to_string() });
        self
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Joined {
    Whole(Vec<u8>),
    Unfinished,
    /// The event is too large, or its pieces are numbered wrongly.
    Refused,
}

/// Events that lack pieces, oldest first. One that is dropped here was never acknowledged, so the
/// service sends it again.
#[derive(Default)]
pub(super) struct Reassembly(VecDeque<Unfinished>);

struct Unfinished {
    id: String,
    count: usize,
    began: Instant,
    pieces: BTreeMap<usize, Vec<u8>>,
}

impl Unfinished {
    fn bytes(&self) -> usize {
        self.id.len() + self.pieces.values().map(Vec::len).sum::<usize>()
    }
}

impl Reassembly {
    /// Moves the frame's payload out, and returns the whole event if this was its last missing
    /// piece.
    pub fn join(&mut self, frame: &mut Frame, now: Instant) -> Joined {
        self.0.retain(|event| now.duration_since(event.began) < PIECE_LIFE);
        let payload = std::mem::take(&mut frame.payload);
        let number = |key, absent| frame.header(key).map_or(Some(absent), |it| it.parse().ok());
        let (id, count, place) =
            match (frame.header("message_id"), number("sum", 1), number("seq", 0)) {
                (_, Some(0 | 1), _) => return Joined::Whole(payload),
                (Some(id), Some(count @ ..=MAX_PIECES), Some(place)) if place < count => {
                    (id, count, place)
                }
                _ => return Joined::Refused,
            };
        let known = self.0.iter().position(|event| event.id == id && event.count == count);
        let mut event = known.and_then(|at| self.0.remove(at)).unwrap_or_else(|| Unfinished {
            id: id.into(),
            count,
            began: now,
            pieces: BTreeMap::new(),
        });
        event.pieces.insert(place, payload);
        if event.bytes() > MAX_BYTES {
            return Joined::Refused;
        }
        if event.pieces.len() == count {
            return Joined::Whole(event.pieces.into_values().flatten().collect());
        }
        self.0.push_back(event);
        while self.0.len() > MAX_UNFINISHED
            || self.0.iter().map(Unfinished::bytes).sum::<usize>() > MAX_BYTES
        {
            self.0.pop_front();
        }
        Joined::Unfinished
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn piece(id: impl ToString, place: impl ToString, count: usize, payload: &[u8]) -> Frame {
        let frame = Frame { payload: payload.into(), ..Frame::default() };
        frame.with("message_id", id).with("seq", place).with("sum", count)
    }

    #[test]
    fn pieces_join_in_their_order_however_they_come() {
        let (mut pieces, now) = (Reassembly::default(), Instant::now());
        for (id, place, text) in [("a", 2, "c"), ("b", 0, "x"), ("a", 0, "a"), ("a", 0, "a")] {
            let joined = pieces.join(&mut piece(id, place, 3, text.as_bytes()), now);
            assert_eq!(joined, Joined::Unfinished);
        }
        assert_eq!(pieces.join(&mut piece("a", 1, 3, b""), now), Joined::Whole(b"ac".into()));
        assert_eq!(pieces.0.len(), 1);
    }

    #[test]
    fn an_old_piece_is_forgotten() {
        let (mut pieces, now) = (Reassembly::default(), Instant::now());
        pieces.join(&mut piece("a", 0, 2, b"a"), now);
        assert_eq!(pieces.join(&mut piece("a", 1, 2, b"b"), now + PIECE_LIFE), Joined::Unfinished);
    }

    #[test]
    fn pieces_are_bounded() {
        let (mut pieces, now) = (Reassembly::default(), Instant::now());
        for (place, count) in [("2", 2), ("-1", 2), ("x", 2), ("0", MAX_PIECES + 1)] {
            assert_eq!(pieces.join(&mut piece("a", place, count, b"a"), now), Joined::Refused);
        }
        for id in 0..2 * MAX_UNFINISHED {
            pieces.join(&mut piece(id, 0, 2, b"a"), now);
        }
        assert_eq!(pieces.0.len(), MAX_UNFINISHED);
        let half = vec![0; MAX_BYTES / 2];
        pieces.join(&mut piece("b", 0, 2, &half), now);
        pieces.join(&mut piece("c", 0, 2, &half), now);
        assert_eq!(pieces.0.len(), 1);
        assert_eq!(pieces.join(&mut piece("c", 1, 2, &half), now), Joined::Refused);
    }
}
