//! What one word of a command line is once its quotes are gone, and the commands inside it.

use brush_parser::word::{self, Parameter, ParameterExpr, WordPiece, WordPieceWithSource};
use volery_spec::CommandWords;

use super::parts::{MAX_GROUPS, ParsedLine, options};

const MAX_EXPANSIONS_IN_WORD: usize = 4;
const MAX_MENTIONED_WORDS: usize = 16;

/// A word's text, without the parts that expand.
#[derive(Default)]
struct Unquoted {
    text: String,
    expands: bool,
}

fn is_tractable(word: &str) -> bool {
    let expansions: usize = ["$(", "${", "$["].iter().map(|it| word.matches(it).count()).sum();
    let brackets = word.matches(['(', '[']).count();
    expansions == 0 || (expansions <= MAX_EXPANSIONS_IN_WORD && brackets <= MAX_GROUPS)
}

/// A path whose folder alone expands, such as `~/bin/tool` or `"$VENV/bin/python"`, as it is written.
pub(super) fn named_file(word: &str) -> Option<String> {
    let (folder, rest) = word.split_once('/')?;
    let variable = folder.trim_matches('"').strip_prefix('$').map(|it| it.trim_matches(['{', '}']));
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    // Outside quotes, any other variable might hold several words.
    let is_one_word = |name| folder.starts_with('"') || matches!(name, "HOME" | "PWD");
    let is_plain =
        rest.trim_end_matches('"').chars().all(|c| c.is_alphanumeric() || "._-/".contains(c));
    (is_plain && (folder == "~" || variable.is_some_and(|it| is_name(it) && is_one_word(it))))
        .then(|| word.replace('"', ""))
}

/// Whether it stays one word however it expands.
pub(super) fn is_one_word(word: &str) -> bool {
    let is_quoted = || {
        let pieces = word::parse(word, &options()).unwrap_or_default();
        matches!(&pieces[..], [only] if matches!(only.piece, WordPiece::DoubleQuotedSequence(_)))
    };
    // `"$@"` and `"${!name}"` can be several.
    named_file(&format!("{word}/")).is_some() && !word.starts_with('"')
        || !word.contains(['@', '!']) && is_tractable(word) && is_quoted()
}

/// Only a `#` at the start of a word begins one.
fn may_have_comment(text: &str) -> bool {
    text.split(|c: char| c.is_whitespace() || ";&|()<>`".contains(c)).any(|it| it.starts_with('#'))
}

impl ParsedLine {
    /// The word without its quotes, if nothing in it expands.
    pub(super) fn word(&mut self, text: &str) -> Option<String> {
        let Unquoted { text, expands } = self.unquote(text);
        (!expands).then_some(text)
    }

    /// Notes `NAME=value`. A variable such as `PAGER` holds a command. Returns the name.
    pub(super) fn assignment(&mut self, word: &str) -> String {
        self.indirect = true;
        let text = self.unquote(word).text;
        let (name, value) = text.split_once('=').unwrap_or((&text, ""));
        self.mention(value);
        name.into()
    }

    /// Searches text that bash expands and then evaluates, which no quote inside it prevents.
    pub(super) fn evaluated(&mut self, text: &str) {
        self.indirect = true;
        self.expanded(text);
    }

    /// Searches text in which quotes mean nothing, such as a here-document.
    pub(super) fn expanded(&mut self, text: &str) {
        match is_tractable(text).then(|| word::parse_heredoc(text, &options())) {
            Some(Ok(pieces)) => self.pieces(text, &pieces, true, &mut Unquoted::default()),
            _ => self.unsure = true,
        }
    }

    fn unquote(&mut self, text: &str) -> Unquoted {
        // `{name}>file` assigns to a variable.
        self.indirect |= text.len() > 2
            && text.starts_with('{')
            && text.ends_with('}')
            && !text.contains([',', '.']);
        let mut word = Unquoted::default();
        match is_tractable(text).then(|| word::parse(text, &options())) {
            Some(Ok(pieces)) => self.pieces(text, &pieces, false, &mut word),
            _ => (self.unsure, word.expands) = (true, true),
        }
        // A quoted substitution still runs if a subscript or a prompt evaluates it later.
        let start = ["$(", "`"].iter().filter_map(|mark| word.text.find(mark)).min();
        self.mention(start.and_then(|start| word.text.get(start..)).unwrap_or_default());
        word
    }

    /// Notes the commands that the text would be, if anything ran it.
    fn mention(&mut self, text: &str) {
        for command in text.split(['$', '`', '(', ')', ';', '&', '|', '\n']) {
            let words = command.split_whitespace().take(MAX_MENTIONED_WORDS);
            let words: CommandWords =
                words.map(|it| Some(it.replace(['\'', '"', '\\'], ""))).collect();
            if !words.is_empty() && self.mentioned.last() != Some(&words) {
                self.mentioned.push(words);
            }
        }
    }

    fn pieces(
        &mut self,
        source: &str,
        pieces: &[WordPieceWithSource],
        quoted: bool,
        word: &mut Unquoted,
    ) {
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            match piece {
                WordPiece::Text(text) => {
                    // An expansion that the parser took for text.
                    self.unsure |= ["`", "$(", "${", "$["].iter().any(|it| text.contains(it));
                    let is_pattern = text.contains(['*', '?', '[', '{', '$']);
                    word.expands |= !quoted && is_pattern && !is_literal(text);
                    word.text += text;
                }
                WordPiece::SingleQuotedText(text) => word.text += text,
                WordPiece::DoubleQuotedSequence(pieces) => self.pieces(source, pieces, true, word),
                WordPiece::EscapeSequence(escape) => match escape.strip_prefix('\\') {
                    Some("\n") => {}
                    Some(escaped) => word.text += escaped,
                    None => word.expands = true,
                },
                _ => {
                    word.expands = true;
                    self.expansion(piece, source.get(*start_index..*end_index));
                }
            }
        }
    }

    fn expansion(&mut self, piece: &WordPiece, source: Option<&str>) {
        match piece {
            WordPiece::TildeExpansion(_)
            | WordPiece::ParameterExpansion(ParameterExpr::Parameter {
                parameter: Parameter::Named(_) | Parameter::Positional(_) | Parameter::Special(_),
                indirect: false,
            }) => {}
            WordPiece::CommandSubstitution(inner) => {
                // With these inside, parsers disagree on which `)` is the last.
                self.unsure |= may_have_comment(inner) || inner.starts_with('(');
                self.program(inner);
            }
            WordPiece::BackquotedCommandSubstitution(inner) => {
                // Bash strips a layer of backslashes first.
                self.unsure |= inner.contains(['\\', '`']) || may_have_comment(inner);
                self.program(inner);
            }
            WordPiece::AnsiCQuotedText(text) => {
                // `sh` has no such quotes, and would end this one at an escaped `'`.
                self.unsure |= text.contains('\'');
                self.mention(text);
            }
            // These can assign, or evaluate a value as code.
            WordPiece::ArithmeticExpression(expression) => self.evaluated(&expression.value),
            _ => match source.and_then(|it| it.strip_prefix("${")?.strip_suffix('}')) {
                Some(inner) => {
                    self.unsure |= inner.contains("<(") || inner.contains(">(");
                    self.evaluated(inner);
                }
                None => self.unsure = true,
            },
        }
    }
}

/// `[` is a program, and `{}` is how `find` and `xargs` mark a file.
fn is_literal(text: &str) -> bool {
    text == "[" || !text.replace("{}", "").contains(['*', '?', '[', '{', '$'])
}
