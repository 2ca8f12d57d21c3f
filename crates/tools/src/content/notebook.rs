//! Jupyter notebooks: their cells and outputs as lines of text, and edits to the text of a cell.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// In [`Notebook::sources`], these stand for a cell's heading and for a line of output.
const HEADING: &str = "\u{1}\n";
const OUTPUT: &str = "\u{2}\n";

pub(crate) fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("ipynb"))
}

pub(crate) struct Notebook<'a> {
    json: &'a str,
    cells: Vec<Cell<'a>>,
}

#[derive(Deserialize)]
struct Cell<'a> {
    cell_type: String,
    /// Kept as it is written, so that an edit can replace it and nothing else.
    #[serde(borrow)]
    source: &'a RawValue,
    #[serde(default)]
    outputs: Vec<Value>,
}

/// A notebook as a model sees it.
#[derive(Default)]
pub(crate) struct Rendering {
    pub text: String,
    /// Each image in Base64, by the number of the line that stands for it.
    pub images: BTreeMap<usize, String>,
    /// Line for line the same as `text`, with marks in place of all but the cells' own text.
    sources: String,
    lines: usize,
}

impl<'a> Notebook<'a> {
    pub fn parse(json: &'a str) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct File<'a> {
            #[serde(borrow)]
            cells: Vec<Cell<'a>>,
        }
        Ok(Self { json, cells: serde_json::from_str::<File>(json)?.cells })
    }

    pub fn render(&self) -> Rendering {
        let mut shown = Rendering::default();
        for (number, cell) in (1..).zip(&self.cells) {
            let kind = volery_spec::text::one_line(&cell.cell_type, 20);
            shown.add(&format!("[cell {number}, {kind}]"), Some(HEADING));
            shown.add(&cell.text(), None);
            cell.outputs.iter().for_each(|output| shown.add_output(output));
        }
        shown
    }

    /// The text of all cells, on the lines where a read shows it, for an edit to work on.
    pub fn sources(&self) -> String {
        self.render().sources
    }

    /// The file with the cells of an edited [`Self::sources`]. Only cells that changed are written anew.
    pub fn with_sources(&self, sources: &str) -> Option<String> {
        let texts: Vec<_> = sources.strip_prefix(HEADING)?.split(HEADING).collect();
        (texts.len() == self.cells.len()).then_some(())?;
        let (mut json, mut done) = (String::new(), 0);
        for (cell, text) in self.cells.iter().zip(texts) {
            let text = text.trim_end_matches(OUTPUT);
            let text = text.strip_suffix('\n').unwrap_or(text);
            if text != cell.text() {
                let old = cell.source.get();
                let start = old.as_ptr().addr() - self.json.as_ptr().addr();
                json += self.json.get(done..start)?;
                json += &in_form_of(old, text);
                done = start + old.len();
            }
        }
        Some(json + self.json.get(done..)?)
    }
}

/// For a message that quotes [`Notebook::sources`].
pub(crate) fn without_marks(text: &str) -> String {
    text.replace(['\u{1}', '\u{2}'], "")
}

impl Cell<'_> {
    fn text(&self) -> String {
        joined(&serde_json::from_str(self.source.get()).unwrap_or_default(), "")
    }
}

impl Rendering {
    fn add(&mut self, text: &str, mark: Option<&str>) {
        for line in text.split('\n') {
            self.text.extend([&line.replace('\0', "\u{FFFD}"), "\n"]);
            self.sources.extend(mark.map_or([line, "\n"], |mark| [mark, ""]));
            self.lines += 1;
        }
    }

    fn add_output(&mut self, output: &Value) {
        let data = &output["data"];
        let (heading, text) = match output["output_type"].as_str() {
            Some("stream") => ("[output]", joined(&output["text"], "")),
            Some("error") => {
                let [name, value] = ["ename", "evalue"].map(|key| joined(&output[key], ""));
                ("[error]", format!("{name}: {value}\n{}", joined(&output["traceback"], "\n")))
            }
            _ => {
                let forms = ["text/markdown", "text/plain", "text/html", "application/json"];
                let form = forms.iter().find_map(|form| data.get(form)).unwrap_or_default();
                ("[output]", joined(form, ""))
            }
        };
        self.add(heading, Some(OUTPUT));
        self.add(anstream::adapter::strip_str(&text).to_string().trim_end(), Some(OUTPUT));
        if let Some(image) = ["image/png", "image/jpeg"].iter().find_map(|form| data.get(form)) {
            let line = self.lines + 1;
            self.add(&format!("[an image, which a read from offset {line} shows]"), Some(OUTPUT));
            self.images.insert(line, joined(image, "").split_whitespace().collect());
        }
    }
}

/// The format allows a text to be one string or a list of them.
fn joined(text: &Value, between: &str) -> String {
    match text {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            parts.iter().map(|part| joined(part, "")).collect::<Vec<_>>().join(between)
        }
        other => other.to_string(),
    }
}

/// `text` as JSON that is laid out as `old` is, so that a diff shows only the lines that changed.
fn in_form_of(old: &str, text: &str) -> String {
    let Some(inner) = old.strip_prefix('[').and_then(|it| it.strip_suffix(']')) else {
        return Value::from(text).to_string();
    };
    let before = inner.strip_suffix(inner.trim_start()).unwrap_or_default();
    let after = inner.strip_prefix(inner.trim_end()).unwrap_or_default();
    let lines = text.split_inclusive('\n').map(|line| format!("{before}{}", Value::from(line)));
    format!("[{}{after}]", lines.collect::<Vec<_>>().join(","))
}
