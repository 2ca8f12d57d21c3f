//! What one agent has read of the user's files, so that it cannot overwrite one that it has not read.
//!
//! The log is a file of JSON lines beside the agent's folders, because the project process often exits
//! between a read and the approval of the write. Losing it costs only a second read.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Past this, the older half is forgotten.
const MAX_BYTES: u64 = 2 << 20;

/// The end of a range of lines that reaches the end of its file. Lines count from 1.
pub(crate) const END: usize = usize::MAX;

pub struct ReadLog {
    file: PathBuf,
    /// Reads whose results the model has not seen yet. They do not count for a write in the same reply.
    unsent: Mutex<Vec<LogLine>>,
}

#[derive(Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum LogLine {
    Lines {
        path: String,
        stamp: FileVersion,
        lines: Range<usize>,
    },
    /// Some result had a mask in place of a secret.
    Mask,
}

/// The inode, the size and the modification time. A change of permissions does not count.
type FileVersion = (u64, u64, i64, i64);

fn stamp(file: &Metadata) -> FileVersion {
    (file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadState {
    Never,
    /// The file has changed since it was read.
    Outdated,
    /// It was read up to this line, which is the first that is missing.
    UpTo(usize),
    Whole,
}

impl ReadLog {
    /// Does no I/O.
    pub fn at(file: PathBuf) -> Self {
        Self { file, unsent: Mutex::default() }
    }

    /// To be called when the results so far go to the model.
    pub fn mark_sent(&self) {
        let entries = std::mem::take(&mut *self.unsent.lock());
        if !entries.is_empty() {
            let _ = self.append(&entries);
        }
    }

    pub(crate) fn note_read(&self, real: &Path, file: &Metadata, lines: Range<usize>) {
        self.unsent.lock().push(LogLine::Lines { path: name(real), stamp: stamp(file), lines });
    }

    /// Carries `seen` over to the version of the file that the agent has just written.
    pub(crate) fn note_written(&self, real: &Path, seen: ReadState) {
        let lines = match seen {
            ReadState::Whole => 1..END,
            ReadState::UpTo(_) => 1..1,
            ReadState::Never | ReadState::Outdated => return,
        };
        if let Ok(file) = real.metadata() {
            let _ = self.append(&[LogLine::Lines { path: name(real), stamp: stamp(&file), lines }]);
        }
    }

    pub(crate) fn note_mask(&self) {
        self.unsent.lock().push(LogLine::Mask);
    }

    pub(crate) fn has_seen_mask(&self) -> bool {
        self.entries(|line| line == "\"mask\"").contains(&LogLine::Mask)
    }

    pub(crate) fn seen(&self, real: &Path, file: &Metadata) -> ReadState {
        let (wanted, mut pages, mut is_known) = (name(real), Vec::new(), false);
        let quoted = serde_json::Value::from(wanted.as_str()).to_string();
        for entry in self.entries(|line| line.contains(&quoted)) {
            if let LogLine::Lines { path, stamp: then, lines } = entry
                && path == wanted
            {
                is_known = true;
                pages.extend((then == stamp(file)).then_some(lines));
            }
        }
        pages.sort_by_key(|page| page.start);
        let missing = pages
            .iter()
            .fold(1, |next, page| if page.start <= next { next.max(page.end) } else { next });
        match (is_known, pages.is_empty(), missing) {
            (false, ..) => ReadState::Never,
            (_, true, _) => ReadState::Outdated,
            (_, _, END) => ReadState::Whole,
            (_, _, line) => ReadState::UpTo(line),
        }
    }

    fn entries(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<LogLine> {
        let text = fs::read_to_string(&self.file).unwrap_or_default();
        let lines = text.lines().filter(|line| is_wanted(line));
        lines.filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn append(&self, entries: &[LogLine]) -> io::Result<()> {
        let open = || File::options().create(true).append(true).open(&self.file);
        let mut file = open().or_else(|_| {
            self.file.parent().map(fs::create_dir_all).transpose()?;
            open()
        })?;
        let mut lines = Vec::new();
        if file.metadata()?.len() > MAX_BYTES {
            let old = fs::read(&self.file)?;
            lines.extend(old.iter().skip(old.len() / 2).skip_while(|byte| **byte != b'\n'));
            file.set_len(0)?;
        }
        for entry in entries {
            serde_json::to_writer(&mut lines, entry)?;
            lines.push(b'\n');
        }
        file.write_all(&lines)
    }
}

impl ReadState {
    /// Why the file may not be replaced, for the model.
    pub(crate) fn objection(self) -> Option<String> {
        Some(match self {
            Self::Whole => return None,
            Self::Never => "exists, and you have not read it. Read it before you replace it, or change part of it with `file.patch`".into(),
            Self::Outdated => "has changed since you read it. Read it again, and keep those changes".into(),
            Self::UpTo(line) => format!("you have read only part of it. Read on from offset {line} before you replace it, or change part of it with `file.patch`"),
        })
    }
}

fn name(real: &Path) -> String {
    real.to_string_lossy().into_owned()
}
