//! Literal search and replace in a file's text.
//!
//! A model sees and sends LF. Matching ignores the difference from CRLF, new lines end as the
//! line at the match does, and every byte outside a match stays as it was.

use volery_spec::ToolError;
use volery_spec::text::one_line;

pub(super) const MAX_FILE_BYTES: u64 = 32 << 20;

/// The new text and the number of replacements, or the reason for the model.
pub(super) fn replace(
    text: &str,
    search: &str,
    replacement: &str,
    all: bool,
) -> Result<(String, usize), ToolError> {
    let plain = text.replace("\r\n", "\n");
    let search = search.replace("\r\n", "\n");
    let with_lf = replacement.replace("\r\n", "\n");
    let with_crlf = with_lf.replace('\n', "\r\n");

    let starts: Vec<_> = plain.match_indices(&search).map(|(start, _)| start).collect();
    let Some(&first) = starts.first() else { return Err(not_found(&plain, &search).into()) };
    // Also true where occurrences overlap, which the list above leaves out.
    if !all && plain.rfind(&search) != Some(first) {
        return Err(format!(
            "`search` occurs {} times; include more of the text around it, or set `replaceAll`",
            starts.len().max(2)
        )
        .into());
    }
    if starts.len().saturating_mul(with_crlf.len()) as u64 > MAX_FILE_BYTES {
        return Err("the result would be too large to patch; use the shell".into());
    }

    // Where in `plain` each line end stands, and which of them lost a CR.
    let line_ends: Vec<_> = plain.match_indices('\n').map(|(at, _)| at).collect();
    let crlf: Vec<_> =
        text.match_indices("\r\n").zip(0..).map(|((at, _), lost)| at - lost).collect();
    let in_text = |at: usize| at + crlf.partition_point(|end| *end < at);

    let (mut result, mut done) = (String::with_capacity(text.len()), 0);
    for &start in &starts {
        let end = line_ends.get(line_ends.partition_point(|end| *end < start)).or(line_ends.last());
        let uses_crlf = end.is_some_and(|end| crlf.binary_search(end).is_ok());
        result.extend(text.get(done..in_text(start)));
        result += if uses_crlf { &with_crlf } else { &with_lf };
        done = in_text(start + search.len());
    }
    result.extend(text.get(done..));
    Ok((result, starts.len()))
}

/// The usual cause is white space, or a later line that is misremembered.
fn not_found(text: &str, search: &str) -> String {
    let first = search.lines().map(str::trim).find(|line| !line.is_empty());
    let near =
        first.and_then(|first| Some((first, text.lines().position(|it| it.contains(first))?)));
    let hint = near.map_or(String::new(), |(first, index)| {
        format!(" `{}` is on line {}; read from there.", one_line(first, 60), index + 1)
    });
    format!("`search` was not found. It must match exactly, white space included.{hint}")
}
