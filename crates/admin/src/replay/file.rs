//! The export format: JSON Lines with a header, a line for each input, the final state, and an end.
//!
//! The end has a checksum of the lines without their surrounding white space, so it survives a
//! change of line ends and detects any other. Raise `FORMAT` when the meaning of a line changes.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, Read, Seek, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use volery_core::{Content, ContentId, Event, Input, Timestamp};
use volery_project::{Error, at};
use volery_spec::text::{hex, one_line};
use volery_store::{JournalEntry, VersionedEntry};

use super::VERSION;
use super::records::{RecordSource, RunOrigin};
use super::rows::NamedRows;

const FORMAT: u64 = 1;
const LINE_MIB: u64 = 256;

#[derive(Serialize, Deserialize)]
struct ExportHeader {
    volery_export: u64,
    /// The Volery that wrote the file.
    version: String,
    #[serde(flatten)]
    source: RunOrigin,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ExportLine {
    Step(Box<InputLine>),
    State(NamedRows),
    End { sha256: String },
}

#[derive(Serialize, Deserialize)]
struct InputLine {
    version: String,
    at: Timestamp,
    input: Input,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    contents: Vec<(ContentId, Content)>,
    events: Vec<Event>,
}

/// Whether a file starts like an export. A pipe is not examined, since reading would consume it.
pub fn is_export(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
        && String::from_utf8_lossy(&start).contains(r#"{"volery_export":"#)
}

pub(super) struct FileWriter<W> {
    out: W,
    checksum: Sha256,
}

impl<W: Write> FileWriter<W> {
    pub fn new(out: W, source: RunOrigin) -> io::Result<Self> {
        let mut writer = Self { out, checksum: Sha256::new() };
        writer.line(&ExportHeader { volery_export: FORMAT, version: VERSION.into(), source })?;
        Ok(writer)
    }

    pub fn add(&mut self, VersionedEntry { version, entry }: VersionedEntry) -> io::Result<()> {
        let JournalEntry { at, input, contents, events } = entry;
        self.line(&ExportLine::Step(Box::new(InputLine { version, at, input, contents, events })))
    }

    pub fn finish(mut self, state: NamedRows) -> io::Result<()> {
        self.line(&ExportLine::State(state))?;
        self.line(&ExportLine::End { sha256: hex(&self.checksum.clone().finalize()) })?;
        self.out.flush()
    }

    fn line(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(value)?;
        self.checksum.update(&line);
        line.push(b'\n');
        self.out.write_all(&line)
    }
}

pub(super) struct FileRecords<R> {
    lines: Lines<R>,
    header: ExportHeader,
    state: NamedRows,
    contents: HashSet<ContentId>,
}

struct Lines<R> {
    name: PathBuf,
    reader: R,
    number: u64,
    checksum: Sha256,
}

impl<R: BufRead> Lines<R> {
    /// The next line that is not blank.
    fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        loop {
            let (mut line, mut bounded) = (Vec::new(), self.reader.by_ref().take(LINE_MIB << 20));
            if bounded.read_until(b'\n', &mut line).map_err(at(&self.name))? == 0 {
                return Ok(None);
            }
            self.number += 1;
            if bounded.limit() == 0 {
                return Err(self.fault(format!("line {} is over {LINE_MIB} MiB", self.number)));
            }
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if !line.is_empty() {
                self.checksum.update(line);
                return Ok(Some(line.into()));
            }
        }
    }

    fn header(&mut self) -> Result<ExportHeader, Error> {
        let line = self.next()?.unwrap_or_default();
        let json: serde_json::Value = serde_json::from_slice(&line).unwrap_or_default();
        match json["volery_export"].as_u64() {
            Some(FORMAT) => serde_json::from_value(json)
                .map_err(|error| self.fault(format!("its first line is damaged: {error}"))),
            Some(format) if format > FORMAT => Err(self.fault(format!(
                "it has export format {format}, and this Volery reads up to {FORMAT}; upgrade Volery"
            ))),
            _ => Err(self.fault("it is not a file that `volery export` wrote".into())),
        }
    }

    fn fault(&self, why: String) -> Error {
        at(&self.name)(io::Error::new(io::ErrorKind::InvalidData, why))
    }
}

impl<R: BufRead> FileRecords<R> {
    pub fn open(name: &Path, reader: R) -> Result<Self, Error> {
        let mut lines = Lines { name: name.into(), reader, number: 0, checksum: Sha256::new() };
        Ok(Self {
            header: lines.header()?,
            lines,
            state: NamedRows::new(),
            contents: HashSet::new(),
        })
    }

    fn line(&mut self) -> Result<ExportLine, Error> {
        let cut_short = "it is cut short: its last line is missing";
        let line = self.lines.next()?.ok_or_else(|| self.lines.fault(cut_short.into()))?;
        serde_json::from_slice(&line).map_err(|error| {
            let (number, version) = (self.lines.number, one_line(&self.header.version, 40));
            // The parser sees one line at a time, so its "line 1" would mislead.
            let (why, column) = (error.to_string(), error.column());
            let why = one_line(why.trim_end_matches(&format!(" at line 1 column {column}")), 200);
            self.lines.fault(match error.is_eof() {
                true => format!("it is cut short, in line {number}"),
                false if version == VERSION => {
                    format!("line {number} is damaged at column {column}: {why}")
                }
                false => format!("line {number} is damaged, or needs Volery {version}: {why}"),
            })
        })
    }
}

impl<R: BufRead + Seek> RecordSource for FileRecords<R> {
    fn source(&self) -> &RunOrigin {
        &self.header.source
    }

    fn next(&mut self) -> Result<Option<VersionedEntry>, Error> {
        match self.line()? {
            ExportLine::Step(step) => {
                let InputLine { version, at, input, contents, events } = *step;
                self.contents.extend(contents.iter().map(|(id, _)| *id));
                if input.contents().iter().any(|id| !self.contents.contains(id)) {
                    let number = self.lines.number;
                    return Err(self.lines.fault(format!(
                        "line {number} is damaged: a text that it refers to is missing"
                    )));
                }
                return Ok(Some(VersionedEntry {
                    version,
                    entry: JournalEntry { at, input, contents, events },
                }));
            }
            ExportLine::State(state) => self.state = state,
            ExportLine::End { .. } => {
                return Err(self.lines.fault("its final state is missing".into()));
            }
        }
        let checksum = hex(&self.lines.checksum.clone().finalize());
        let is_whole = matches!(self.line()?, ExportLine::End { sha256 } if sha256 == checksum);
        match is_whole && self.lines.next()?.is_none() {
            true => Ok(None),
            false => Err(self
                .lines
                .fault("it was changed after its export: the checksum differs".into())),
        }
    }

    fn state(&mut self) -> Result<NamedRows, Error> {
        Ok(std::mem::take(&mut self.state))
    }

    fn rewind(&mut self) -> Result<(), Error> {
        self.lines.reader.rewind().map_err(at(&self.lines.name))?;
        (self.lines.number, self.lines.checksum) = (0, Sha256::new());
        self.lines.header().map(drop)
    }
}
