//! The rules for the names of tasks and of the branch, and the names that a checklist's items get.

use std::collections::{HashMap, HashSet};

use sha2::{Digest, Sha256};
use volery_spec::Invalid;
use volery_spec::text::hex;

use crate::names::valid_spelling;

const MAX_NAME_CHARS: usize = 64;
const SLUG_WORDS: usize = 5;
const SLUG_CHARS: usize = 32;
const SHORT_HASH_BYTES: usize = 3;
const LONG_HASH_BYTES: usize = 6;

pub fn valid_task(name: &str) -> Result<(), Invalid> {
    if name.chars().count() > MAX_NAME_CHARS {
        return Err(format!("a name is at most {MAX_NAME_CHARS} characters long").into());
    }
    valid_spelling(name)
}

/// The rules of `git check-ref-format --branch`.
pub fn valid_branch(name: &str) -> Result<(), &'static str> {
    let is_bad_part =
        |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    if name.contains(|c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c)) {
        Err("a branch's name has no spaces, and none of `~^:?*[\\`")
    } else if name.contains("..") || name.contains("@{") {
        Err("a branch's name has no `..` or `@{`")
    } else if name.starts_with('-') || name.ends_with('.') {
        Err("a branch's name cannot start with `-` or end in `.`")
    } else if name.split('/').any(is_bad_part) {
        Err("no part of a branch's name can be empty, start with `.` or end in `.lock`")
    } else if matches!(name, "HEAD" | "@") {
        Err("Git keeps that name for the commit that is checked out")
    } else {
        Ok(())
    }
}

/// A name for each item of a checklist. Only identical items share one.
///
/// A name is how a later run knows an item, so it comes from the item's first line alone: other
/// items can come and go, and details can be added below. Only where that is not enough to tell two
/// items apart does all their text count, with their outline. Pass the ticked items too, so that
/// ticking renames nothing.
pub fn of_items<'a>(items: impl Iterator<Item = (&'a String, &'a Option<String>)>) -> Vec<String> {
    let texts = Vec::from_iter(items.map(|(text, outline)| {
        (first_line_name(text), folded(text) + outline.as_deref().unwrap_or_default())
    }));
    let mut sharers: HashMap<&str, HashSet<&str>> = HashMap::new();
    for (name, text) in &texts {
        sharers.entry(name).or_default().insert(text);
    }
    let name = |(name, text): &(String, String)| match sharers[name.as_str()].len() {
        1 => name.clone(),
        _ => with_hash(&slug(name), text, LONG_HASH_BYTES),
    };
    texts.iter().map(name).collect()
}

/// The slug, with a hash unless it spells out the whole line.
fn first_line_name(text: &str) -> String {
    let line = folded(text.lines().next().unwrap_or_default()).to_lowercase();
    let line = line.trim_end_matches('.');
    let slug = slug(line);
    if slug.replace('-', " ") == line { slug } else { with_hash(&slug, line, SHORT_HASH_BYTES) }
}

fn slug(line: &str) -> String {
    let words = line.split(|c| !unicode_ident::is_xid_continue(c)).filter(|word| !word.is_empty());
    let mut words = words.take(SLUG_WORDS);
    // A script without spaces makes one word of a sentence.
    let mut slug: String = words.next().unwrap_or("task").chars().take(SLUG_CHARS).collect();
    for word in words {
        if slug.chars().count() + word.chars().count() >= SLUG_CHARS {
            break;
        }
        slug = format!("{slug}-{word}");
    }
    slug
}

fn with_hash(slug: &str, text: &str, bytes: usize) -> String {
    format!("{slug}-{}", hex(&Sha256::digest(text)[..bytes]))
}

fn folded(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
