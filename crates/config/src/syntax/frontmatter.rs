//! Splits a Markdown file into the YAML between its `---` lines and its body.

pub enum Frontmatter<'a> {
    Absent,
    /// The frontmatter starts, but no line closes it.
    Open,
    /// `yaml` starts where the file does, so that it has the file's offsets.
    Closed {
        yaml: &'a str,
        body: &'a str,
    },
}

impl<'a> Frontmatter<'a> {
    pub fn of(text: &'a str) -> Self {
        let (mut offset, mut is_open) = (0, false);
        for line in text.split_inclusive('\n') {
            match line.trim_end() {
                "" => {}
                "---" if !is_open => is_open = true,
                _ if !is_open => break,
                "---" | "..." => {
                    let (yaml, rest) = text.split_at(offset);
                    return Self::Closed { yaml, body: tidy(rest.split_at(line.len()).1) };
                }
                _ => {}
            }
            offset += line.len();
        }
        if is_open { Self::Open } else { Self::Absent }
    }
}

/// Without the blank lines around it. The first line keeps its indentation, which Markdown reads.
pub fn tidy(body: &str) -> &str {
    let blank = body.split_inclusive('\n').take_while(|line| line.trim().is_empty());
    body.split_at(blank.map(str::len).sum()).1.trim_end()
}
