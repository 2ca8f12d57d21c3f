//! Reads Git's patch into files, and a file's hunks into numbered lines.

const FILE_START: &str = "diff --git ";

#[derive(Debug, PartialEq)]
pub(super) struct FileDiff<'a> {
    pub name: String,
    pub body: &'a str,
}

#[derive(Debug, PartialEq, Hash)]
pub(super) struct Line<'a> {
    pub text: &'a str,
    /// Its numbers before and after the change. A hunk's header and Git's remarks have neither.
    pub old: Option<u64>,
    pub new: Option<u64>,
}

pub(super) fn lines(body: &str) -> impl Iterator<Item = Line<'_>> {
    let (mut old, mut new) = (None, None);
    let next = |number: &mut Option<u64>| std::mem::replace(number, number.map(|it| it + 1));
    body.lines().map(move |text| {
        let (old, new) = match text.as_bytes() {
            [b'@', ..] => {
                (old, new) = (first_number(text, " -"), first_number(text, " +"));
                (None, None)
            }
            [b'+', ..] => (None, next(&mut new)),
            [b'-', ..] => (next(&mut old), None),
            [b' ', ..] | [] => (next(&mut old), next(&mut new)),
            _ => (None, None),
        };
        Line { text, old, new }
    })
}

/// A header reads `@@ -3,2 +5 @@`.
fn first_number(header: &str, sign: &str) -> Option<u64> {
    header.split_once(sign)?.1.split([',', ' ']).next()?.parse().ok()
}

impl FileDiff<'_> {
    pub fn count(&self, sign: char) -> usize {
        self.body.lines().filter(|line| line.starts_with(sign)).count()
    }
}

pub(super) fn files(patch: &str) -> Vec<FileDiff<'_>> {
    let Some(patch) = patch.strip_prefix(FILE_START) else { return Vec::new() };
    patch.split("\ndiff --git ").map(file).collect()
}

fn file(text: &str) -> FileDiff<'_> {
    let (names, rest) = text.split_once('\n').unwrap_or((text, ""));
    let name = match names.strip_suffix('"').and_then(|names| names.rsplit_once(" \"b/")) {
        Some((_, quoted)) => unquoted(quoted),
        None => names.rsplit_once(" b/").map_or(names, |(_, name)| name).into(),
    };
    let body = match rest.find("\n@@ ") {
        Some(hunks) => rest.split_at(hunks + 1).1,
        None if rest.contains("\nGIT binary patch\n") => "A binary file",
        None => rest,
    };
    FileDiff { name, body }
}

/// Decodes a file name that Git has quoted as a C string, with each non-ASCII byte in octal.
fn unquoted(quoted: &str) -> String {
    let (mut name, mut rest) = (Vec::new(), quoted.as_bytes());
    loop {
        let (byte, tail) = match rest {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', tail @ ..] => {
                (((high - b'0') << 6) | ((middle - b'0') << 3) | (low - b'0'), tail)
            }
            [b'\\', byte @ (b'"' | b'\\'), tail @ ..] | [byte, tail @ ..] => (*byte, tail),
            [] => return String::from_utf8_lossy(&name).into(),
        };
        name.push(byte);
        rest = tail;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_is_split_into_files_whatever_they_hold() {
        let patch = "diff --git a/a b/a\nindex 1..2\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-x\n+diff --git y\n\
                     diff --git a/i.png b/i.png\nindex 0..3\nGIT binary patch\nliteral 1\nIc$\n";
        let expected = [
            FileDiff { name: "a".into(), body: "@@ -1 +1 @@\n-x\n+diff --git y" },
            FileDiff { name: "i.png".into(), body: "A binary file" },
        ];
        assert_eq!(files(patch), expected);
        assert_eq!(file(r#""a/\303\251 \"x\"" "b/\303\251 \"x\"""#).name, "é \"x\"");
    }

    #[test]
    fn each_side_is_numbered_from_its_hunks_header() {
        let body = "@@ -3,2 +5,2 @@ a -1 +1\n same\n-x\n\\ No newline at end of file\n+@@\n@@ -9 +20 @@\n+y";
        let numbers: Vec<_> =
            lines(body).map(|it| [it.old, it.new].map(Option::unwrap_or_default)).collect();
        assert_eq!(numbers, [[0, 0], [3, 5], [4, 0], [0, 0], [0, 6], [0, 0], [0, 20]]);
    }
}
