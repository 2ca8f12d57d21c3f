//! A running command's output, for a person: masked, in whole lines, and at a bounded rate.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use volery_sandbox::OutputWatcher;
use volery_secrets::Secrets;

use super::unread::Unread;

const PERIOD: Duration = Duration::from_millis(100);
/// Of each stream in each period. What came before is counted instead.
const MOST_BYTES: usize = 8 << 10;
/// A longer line is not shown.
const LINE_BYTES: usize = 64 << 10;

/// Half of a secret cannot be masked, so a line waits for its end.
#[derive(Default)]
struct Lines {
    whole: Unread,
    partial: Vec<u8>,
    is_too_long: bool,
}

impl Lines {
    fn push(&mut self, mut bytes: &[u8]) {
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        if self.is_too_long {
            let Some(end) = bytes.iter().position(is_end) else { return };
            (bytes, self.is_too_long) = (&bytes[end..], false);
        }
        if let Some(end) = bytes.iter().rposition(is_end) {
            self.whole.push(&std::mem::take(&mut self.partial));
            self.whole.push(&bytes[..=end]);
            bytes = &bytes[end + 1..];
        }
        self.partial.extend(bytes);
        if self.partial.len() > LINE_BYTES {
            (self.partial, self.is_too_long) = (b"[a very long line]".into(), true);
        }
    }
}

/// Runs `work`, and meanwhile passes on what its watcher is shown. The last lines are left to the
/// command's result.
pub async fn watching<Work: Future>(
    secrets: &Secrets,
    mut on_lines: impl FnMut(String),
    work: impl FnOnce(OutputWatcher) -> Work,
) -> Work::Output {
    let streams: Arc<Mutex<[Lines; 2]>> = Arc::default();
    let own = streams.clone();
    let work =
        work(OutputWatcher::new(move |stream, bytes| own.lock()[stream as usize].push(bytes)));
    let pass_on = async {
        loop {
            tokio::time::sleep(PERIOD).await;
            let new = streams.lock().each_mut().map(|lines| lines.whole.take());
            for lines in new.into_iter().filter(|lines| !lines.is_empty()) {
                on_lines(lines.into_text(MOST_BYTES, secrets));
            }
        }
    };
    tokio::select! {
        done = work => done,
        never = pass_on => never,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_lines_are_shown_so_a_secret_in_pieces_is_masked() {
        let (mut lines, secrets) =
            (Lines::default(), Secrets::new(["sk-wren-0123456789".to_owned()]));
        let mut shown = |bytes: &[u8]| {
            lines.push(bytes);
            lines.whole.take().into_text(MOST_BYTES, &secrets)
        };
        assert_eq!(shown(b"one\nkey sk-wren-01"), "one\n");
        assert_eq!(shown(b"23456789\n"), "key [secret]\n");
        assert_eq!(shown(&[b'x'; LINE_BYTES + 1]), "");
        assert_eq!(shown(b"xx\nnext\n"), "[a very long line]\nnext\n");
    }
}
