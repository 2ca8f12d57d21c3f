//! Turns text into the terms of the index. Notes and queries go through the same steps.
//!
//! Case, accents and width are folded. Scripts that put no space between words give each character
//! and each pair of neighbours, so a word of any length is found with no dictionary. A term holds
//! only letters and digits, and so is never query syntax.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use volery_spec::text::head;

const MAX_QUERY: usize = 4 << 10;
const MAX_TERMS: usize = 64;

/// The words of a question that say nothing of its subject.
const FILLER: &str = "a about an and are as at be by can could did do does for from had has have how \
    i if in is it its me my of on or our s should so that the their there these this to us was we \
    were what when where which who why will with would you your";

fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Only the accents of European scripts are removed. The marks on kana distinguish words.
    let bare =
        text.nfkd().filter(|c| !matches!(c, '\u{300}'..='\u{36f}' | '\u{fe00}'..='\u{fe0f}'));
    let lower: String = bare.flat_map(char::to_lowercase).nfc().collect();
    let plain =
        [('ß', "ss"), ('ς', "σ"), ('ø', "o"), ('ł', "l"), ('đ', "d"), ('æ', "ae"), ('œ', "oe")];
    plain.into_iter().fold(lower, |text, (letter, plain)| text.replace(letter, plain))
}

#[derive(Clone, Copy, PartialEq)]
enum WritingSystem {
    Spaced,
    /// Han, kana, Thai, and Hangul, whose words take their particles with no space.
    Unspaced,
}

fn script(c: char) -> Option<WritingSystem> {
    match c {
        _ if c.is_ascii() => c.is_ascii_alphanumeric().then_some(WritingSystem::Spaced),
        _ if !c.is_alphanumeric() && !is_combining_mark(c) => None,
        '\u{e00}'..='\u{e7f}'
        | '\u{3005}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}'
        | '\u{f900}'..='\u{faff}'
        | '\u{20000}'..='\u{3ffff}' => Some(WritingSystem::Unspaced),
        _ => Some(WritingSystem::Spaced),
    }
}

fn runs(mut folded: &str) -> impl Iterator<Item = (WritingSystem, &str)> {
    std::iter::from_fn(move || {
        let rest = folded.trim_start_matches(|c| script(c).is_none());
        let kind = script(rest.chars().next()?)?;
        let run;
        (run, folded) = rest.split_at(rest.find(|c| script(c) != Some(kind)).unwrap_or(rest.len()));
        Some((kind, run))
    })
}

fn pairs(run: &str) -> impl Iterator<Item = String> {
    run.chars().zip(run.chars().skip(1)).map(|(first, second)| String::from_iter([first, second]))
}

/// The terms of a note's text, with spaces between them.
pub(crate) fn spaced(text: &str) -> String {
    let mut terms = String::with_capacity(text.len());
    for (script, run) in runs(&fold(text)) {
        match script {
            WritingSystem::Spaced => terms.extend([run, " "]),
            WritingSystem::Unspaced => {
                terms.extend(run.chars().flat_map(|c| [c, ' ']));
                terms.extend(pairs(run).map(|pair| pair + " "));
            }
        }
    }
    terms
}

pub(crate) struct SearchTerms {
    pub terms: Vec<String>,
    /// The single characters of a phrase, any of which may be a word. They are searched if `terms`
    /// finds nothing.
    pub characters: Vec<String>,
}

impl SearchTerms {
    pub fn parse(text: &str) -> Option<Self> {
        let (mut terms, mut characters) = (Vec::new(), Vec::new());
        for (script, run) in runs(&fold(head(text, MAX_QUERY))) {
            match (script, run.chars().count()) {
                (WritingSystem::Spaced, _) | (_, 1) => terms.push(run.to_owned()),
                (_, 2) => terms.extend(pairs(run)),
                _ => {
                    terms.extend(pairs(run));
                    characters.extend(run.chars().map(String::from));
                }
            }
        }
        let is_filler = |term: &String| FILLER.split(' ').any(|word| word == term);
        if !terms.iter().all(is_filler) {
            terms.retain(|term| !is_filler(term));
        }
        (!terms.is_empty())
            .then(|| Self { terms: distinct(terms), characters: distinct(characters) })
    }

    /// How well a piece of text would serve as the snippet.
    pub fn weight_in(&self, text: &str) -> usize {
        let own = spaced(text);
        let count = |terms: &[String]| {
            terms.iter().filter(|term| own.split(' ').any(|word| has_same_stem(word, term))).count()
        };
        count(&self.terms) * MAX_TERMS + count(&self.characters)
    }
}

/// Builds an FTS5 expression that matches any of the terms.
pub(crate) fn any(terms: &[&str]) -> String {
    format!("(\"{}\")", terms.join("\" OR \""))
}

fn distinct(mut terms: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    terms.retain(|term| seen.insert(term.clone()));
    terms.truncate(MAX_TERMS);
    terms
}

/// Approximates the index's English stemmer, which SQLite does not expose.
fn has_same_stem(word: &str, term: &str) -> bool {
    let shared = word.bytes().zip(term.bytes()).take_while(|(a, b)| a == b).count();
    let is_english = term.bytes().all(|byte| byte.is_ascii_lowercase());
    word == term || is_english && shared >= 3 && shared + 3 >= word.len().max(term.len())
}
