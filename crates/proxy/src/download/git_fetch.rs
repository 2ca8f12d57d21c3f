//! Reads the request of a Git fetch, in any version of the protocol, and writes it again with no free
//! text. The grammar is in `gitprotocol-pack(5)` and `gitprotocol-v2(5)`.

/// The lines that never vary.
const FIXED_LINES: &str = "command=bundle-uri command=fetch command=ls-refs deepen-relative done \
    include-tag no-progress object-format=sha1 object-format=sha256 ofs-delta peel sideband-all \
    symrefs thin-pack unborn wait-for-done";
/// What a client may ask for after its first `want`, before version 2.
const CAPABILITIES: &str = "multi_ack multi_ack_detailed no-done side-band side-band-64k \
    deepen-relative thin-pack no-progress include-tag ofs-delta shallow deepen-since deepen-not \
    filter object-format=sha1 object-format=sha256";
/// These lines only describe the client.
const DROPPED_KEYS: [&str; 3] = ["agent=", "session-id=", "promisor-remote="];

/// Git sends six for each branch that it is told to fetch.
const MOST_PREFIXES: usize = 32;
const MOST_NAMED_REFS: usize = 256;
const MAX_REF_BYTES: usize = 255;
const MOST_FILTERS: usize = 8;

#[derive(Default)]
pub(super) struct GitFetch {
    /// What to send.
    pub lines: String,
    /// All of them run together, so that a secret is found even if it is spread over several.
    pub object_ids: String,
}

/// A line, or one of the two separators, which have only a length.
enum Packet<'a> {
    Separator(&'a str),
    Line(&'a str),
}

impl GitFetch {
    /// `None` if it is no fetch.
    pub fn parse(body: &[u8]) -> Option<Self> {
        let packets = packets(str::from_utf8(body).ok()?)?;
        let count = |start: &str| {
            let fits = |it: &&Packet| matches!(it, Packet::Line(line) if line.starts_with(start));
            packets.iter().filter(fits).count()
        };
        if count("want-ref ") + count("deepen-not ") > MOST_NAMED_REFS {
            return None;
        }
        // With no prefixes a server lists every ref, and the client picks its own.
        let keeps_prefixes = count("ref-prefix ") <= MOST_PREFIXES;
        let mut fetch = Self::default();
        for packet in packets {
            match packet {
                Packet::Separator(length) => fetch.lines += length,
                Packet::Line(line) if DROPPED_KEYS.iter().any(|key| line.starts_with(key)) => {}
                Packet::Line(line) if !keeps_prefixes && line.starts_with("ref-prefix ") => {}
                Packet::Line(line) => {
                    let line = fetch.read(line)?;
                    fetch.lines += &format!("{:04x}{line}\n", line.len() + 5);
                }
            }
        }
        Some(fetch)
    }

    /// The line to send in its place.
    fn read(&mut self, line: &str) -> Option<String> {
        let is_valid = match line.split_once(' ') {
            None => FIXED_LINES.split(' ').any(|fixed| fixed == line),
            Some((keyword @ ("want" | "have" | "shallow"), rest)) => {
                let (id, asked) = rest.split_once(' ').unwrap_or((rest, ""));
                let is_first = self.object_ids.is_empty();
                self.object_ids += is_object_id(id).then_some(id)?;
                let is_asked = |known: &&str| is_first && asked.split(' ').any(|it| it == *known);
                let words =
                    [keyword, id].into_iter().chain(CAPABILITIES.split(' ').filter(is_asked));
                return Some(words.collect::<Vec<_>>().join(" "));
            }
            Some(("deepen" | "deepen-since", number)) => is_number(number),
            Some(("deepen-not" | "ref-prefix" | "want-ref", name)) => is_ref_prefix(name),
            Some(("filter", filters)) => match filters.strip_prefix("combine:") {
                Some(all) => {
                    all.split('+').count() <= MOST_FILTERS && all.split('+').all(is_filter)
                }
                None => is_filter(filters),
            },
            Some(("packfile-uris", list)) => {
                matches!(list, "https" | "http" | "https,http" | "http,https")
            }
            Some(_) => false,
        };
        is_valid.then(|| line.into())
    }
}

/// Each packet starts with its whole length, in four hexadecimal digits.
fn packets(mut text: &str) -> Option<Vec<Packet<'_>>> {
    let mut packets = Vec::new();
    while !text.is_empty() {
        let digits = text.get(..4)?;
        let (packet, length) = match digits {
            "0000" | "0001" => (Packet::Separator(digits), 4),
            _ => {
                let length = usize::from_str_radix(digits, 16).ok()?;
                (Packet::Line(text.get(4..length)?.trim_end_matches('\n')), length)
            }
        };
        packets.push(packet);
        text = text.get(length..)?;
    }
    Some(packets)
}

fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
}

pub(super) fn is_number(text: &str) -> bool {
    text.parse::<u64>().is_ok_and(|number| number.to_string() == text)
}

/// Whether a name that `git check-ref-format` accepts could start so.
fn is_ref_prefix(name: &str) -> bool {
    name.len() <= MAX_REF_BYTES
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && !["..", "@{", "//", "/."].iter().any(|part| name.contains(part))
}

fn is_filter(filter: &str) -> bool {
    match filter.split_once('=') {
        Some(("blob:limit", size)) => is_number(size.strip_suffix(['k', 'm', 'g']).unwrap_or(size)),
        Some(("object:type", kind)) => matches!(kind, "blob" | "commit" | "tag" | "tree"),
        Some(("sparse:oid", id)) => is_object_id(id),
        Some(_) => false,
        None => filter == "blob:none" || filter.strip_prefix("tree:").is_some_and(is_number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef01234567";

    fn framed(lines: &[&str]) -> String {
        lines.iter().map(|line| format!("{:04x}{line}\n", line.len() + 5)).collect()
    }

    fn sent(lines: &[&str]) -> Option<String> {
        GitFetch::parse(framed(lines).as_bytes()).map(|fetch| fetch.lines)
    }

    #[test]
    fn free_text_is_dropped() {
        let [first, second] =
            ["agent=wren ofs-delta wren ", "ofs-delta"].map(|it| format!("want {ID} {it}"));
        let kept = framed(&[&format!("want {ID} ofs-delta"), &format!("want {ID}")]);
        assert_eq!(sent(&[&first, &second, "agent=wren", "session-id=wren"]), Some(kept));
        assert_eq!(sent(&["ref-prefix wren"; 33]).as_deref(), Some(""));
    }

    #[test]
    fn a_line_outside_the_grammar_is_refused() {
        for line in [
            "",
            "done wren",
            "donewren",
            "command=wren",
            "server-option=wren",
            "have wren",
            &format!("have {ID}ab"),
            "deepen wren",
            "deepen 007",
            "filter blob:limit=wren",
            "filter combine:tree:1+wren",
            "ref-prefix two words",
            &format!("want-ref {}", "a".repeat(256)),
        ] {
            assert_eq!(sent(&[line]), None, "{line}");
        }
        assert_eq!(sent(&["want-ref wren"; 257]), None);
        for broken in ["0002", "0003", "0009don", "000", "éé€"] {
            assert!(GitFetch::parse(broken.as_bytes()).is_none(), "{broken}");
        }
    }
}
