//! Reads a patch in the form that OpenAI's models are trained to write, from `*** Begin Patch` to
//! `*** End Patch`.

use volery_spec::text::one_line;

use super::edit::{Edit, Scope};
use super::plan::FileOperation;
use crate::arguments::{Result, bad};

pub(crate) const BEGIN_PATCH: &str = "*** Begin Patch";
const END_OF_FILE: &str = "*** End of File";

pub(crate) fn operations_in(patch: &str) -> Result<Vec<FileOperation>> {
    let body =
        patch.trim().strip_prefix(BEGIN_PATCH).and_then(|it| it.strip_suffix("\n*** End Patch"));
    let Some(body) = body else {
        return bad(
            "a patch must go from `*** Begin Patch` to `*** End Patch`. Or give `operations`, each \
             with `op`, `path`, `search` and `replace`",
        );
    };
    let mut operations = Vec::new();
    let mut lines = body.trim_start().lines().peekable();
    while let Some(heading) = lines.next() {
        let is_within = |line: &&str| !line.starts_with("*** ") || *line == END_OF_FILE;
        let section = std::iter::from_fn(|| lines.next_if(is_within));
        let mut section: Vec<_> = section.collect();
        while section.pop_if(|line| line.is_empty()).is_some() {}
        match heading.split_once(": ").map(|(verb, path)| (verb, path.trim().to_owned())) {
            Some(("*** Add File", path)) => {
                let lines = section.iter().map(|line| match line.strip_prefix('+') {
                    Some(text) => Ok(format!("{text}\n")),
                    None => misplaced(line),
                });
                operations
                    .push(FileOperation::Add { path, content: lines.collect::<Result<_>>()? });
            }
            Some(("*** Delete File", path)) => operations.push(FileOperation::Delete { path }),
            Some(("*** Update File", path)) => {
                let update = |edit| FileOperation::Update { path: path.clone(), edit };
                operations.extend(hunks(&section)?.into_iter().map(update));
            }
            Some(("*** Move to", _)) => return bad("a patch cannot move a file; use the shell"),
            _ => return misplaced(heading),
        }
    }
    if operations.is_empty() { bad("the patch changes nothing") } else { Ok(operations) }
}

fn hunks(lines: &[&str]) -> Result<Vec<Edit>> {
    let mut hunks = Vec::new();
    for hunk in lines.chunk_by(|_, next| !next.starts_with("@@")) {
        let (mut search, mut replace, mut below) = (String::new(), String::new(), None);
        for line in hunk {
            match line.split_at_checked(line.len().min(1)) {
                Some(("@", _)) if line.starts_with("@@") => {
                    below = Some(line.trim_start_matches('@').trim()).filter(|it| !it.is_empty());
                }
                _ if *line == END_OF_FILE => below = None,
                Some(("-", text)) => search.extend([text, "\n"]),
                Some(("+", text)) => replace.extend([text, "\n"]),
                Some((" " | "", text)) => {
                    search.extend([text, "\n"]);
                    replace.extend([text, "\n"]);
                }
                _ => return misplaced(line),
            }
        }
        if search.is_empty() && !replace.is_empty() {
            return bad("a hunk needs a line that is in the file, to say where it goes");
        }
        // Such a hunk only narrows where the next one is, which then must be unique by itself.
        if search != replace {
            let scope = Scope::Lines { below: below.map(String::from) };
            hunks.push(Edit { search, replace, scope });
        }
    }
    Ok(hunks)
}

fn misplaced<T>(line: &str) -> Result<T> {
    bad(format!(
        "the patch has the line `{}`, where one must start with `+`, `-`, a space, `@@`, or \
         `*** Add File: `, `*** Update File: ` or `*** Delete File: `",
        one_line(line, 60)
    ))
}
