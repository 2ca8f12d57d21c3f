//! Turns the bytes of a file or a page into UTF-8.

use std::io::{self, Cursor, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use htmd::HtmlToMarkdown;
use mime::Mime;
use volery_fs::ENCODING_SAMPLE_BYTES;

/// Such text holds NULs, as a binary file does.
pub(crate) const OR_UNREADABLE_TEXT: &str =
    "or text in UTF-32 or in UTF-16 with no byte order mark";

/// Enough to tell that a file is binary, before more of it is read.
const OPENING_BYTES: usize = 8 << 10;
/// A browser looks at 1 KiB, but pages often have a comment or a script first.
const HEAD_BYTES: usize = 8 << 10;

pub(crate) fn encoding_of(bytes: &[u8]) -> &'static Encoding {
    volery_fs::encoding_of(bytes, declared_encoding)
}

/// The encoding that an XML declaration or an HTML `meta` element names.
pub(crate) fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    xmldecl::parse(bytes).or_else(|| {
        let head = String::from_utf8_lossy(bytes.get(..HEAD_BYTES).unwrap_or(bytes));
        head.trim_start().starts_with('<').then_some(())?;
        let tree = HtmlToMarkdown::new().html_to_tree(&head).ok()?;
        let named_by = |node: &htmd::node::Node| {
            let label = node.attr("charset").map(|it| it.to_string()).or_else(|| {
                let kind: Mime = node.attr("content")?.parse().ok()?;
                Some(kind.get_param(mime::CHARSET)?.to_string())
            });
            Encoding::for_label_no_replacement(label?.as_bytes())
        };
        let meta = tree.root().find(|it| it.tag_name() == Some("meta") && named_by(it).is_some());
        // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        Some(named_by(&meta?)?.output_encoding())
    })
}

/// Whether the encoding was declared or guessed, and so may be the wrong one.
pub(crate) fn is_legacy(encoding: &'static Encoding) -> bool {
    encoding.output_encoding() != UTF_8
}

/// The text of a file of any size, and its encoding. Bytes that are not valid in a UTF-8 file stay as
/// they are, and so do those of a binary file.
pub(crate) fn decoded(mut file: impl Read) -> io::Result<(impl Read, &'static Encoding)> {
    let mut start = Vec::with_capacity(OPENING_BYTES);
    file.by_ref().take(OPENING_BYTES as u64).read_to_end(&mut start)?;
    let is_binary = start.contains(&0) && Encoding::for_bom(&start).is_none();
    if !is_binary && start.len() == OPENING_BYTES {
        let rest = ENCODING_SAMPLE_BYTES - OPENING_BYTES;
        file.by_ref().take(rest as u64).read_to_end(&mut start)?;
    }
    let encoding = if is_binary { UTF_8 } else { encoding_of(&start) };
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(Some(encoding).filter(|it| is_legacy(it))).utf8_passthru(true).strip_bom(true);
    Ok((decoder.build(Cursor::new(start).chain(file)), encoding))
}
