//! Lists what bash would run and open for a command line, without running anything.
//!
//! Only constructs that are understood in full leave the result sure. Whatever else is met is
//! still searched for commands, so that a denied one is refused and not merely asked about.

use brush_parser::ast::{
    AndOr, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    IoFileRedirectKind as Kind, IoFileRedirectTarget, IoRedirect, RedirectList, SimpleCommand,
};
use brush_parser::word::{self, Parameter, ParameterExpr, WordPiece, WordPieceWithSource};
use brush_parser::{ParserOptions, Token, parse_tokens, uncached_tokenize_str};
use serde::{Deserialize, Serialize};
use volery_sandbox::Worker;
use volery_spec::Words;
use volery_spec::text::head;

use super::programs;

const MAX_BYTES: usize = 32 << 10;
const MAX_COMMANDS: usize = 64;
const MAX_WORDS: usize = 48;
const MAX_WORD_BYTES: usize = 200;
/// The grammar backtracks, so its time can grow exponentially with these.
const MAX_GROUPS: usize = 8;
const MAX_EXPANSIONS_IN_WORD: usize = 4;

/// Some malformed lines make the parser panic, overflow its stack or allocate without end.
pub(crate) static PARSER: Worker = Worker::new("read-command-line", parts_as_json).brief();

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Parts {
    pub(crate) commands: Vec<Words>,
    pub(crate) targets: Vec<Target>,
    pub(crate) unsure: bool,
    /// Whether relative targets may lie elsewhere than they seem to.
    pub(crate) changes_folder: bool,
}

/// The file of a redirect.
#[derive(Serialize, Deserialize)]
pub(crate) struct Target {
    /// `None` if it takes an expansion to tell.
    pub(crate) path: Option<String>,
    pub(crate) writes: bool,
}

pub(crate) fn parts(line: &str) -> Parts {
    let json = PARSER.call_blocking(line.as_bytes()).ok();
    let parts = json.and_then(|json| serde_json::from_str(&json).ok());
    parts.unwrap_or(Parts { unsure: true, ..Parts::default() })
}

fn parts_as_json(line: &[u8]) -> Result<String, String> {
    let line = String::from_utf8_lossy(line);
    let mut parts = Parts { unsure: may_be_misread(&line), ..Parts::default() };
    parts.program(&line);
    serde_json::to_string(&parts).map_err(|error| error.to_string())
}

/// Text on which the parser and bash are known to differ.
fn may_be_misread(text: &str) -> bool {
    // The parser loses a substitution that stands between `<<` and its document.
    let after_here_tag = |(at, _)| text.get(at..).and_then(|rest: &str| rest.lines().next());
    let mut here_lines = text.match_indices("<<").filter_map(after_here_tag);
    let is_plain = |rest: &str| {
        let is_closed = |quote| rest.matches(quote).count().is_multiple_of(2);
        !rest.contains(['$', '`', '\\', '(', ')']) && is_closed('"') && is_closed('\'')
    };
    text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t'))
        || here_lines.any(|rest| !rest.starts_with("<<<") && !is_plain(rest))
        // The parser joins lines too late to see an operator that is split between them.
        || text.match_indices("\\\n").any(|(at, _)| text.get(..at).is_some_and(|it| it.ends_with(['$', '<', '>', '('])))
}

/// As `bash -c` starts.
fn options() -> ParserOptions {
    ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() }
}

fn opens_group(token: &Token) -> bool {
    matches!(token.to_str(), "(" | "{" | "[[" | "if" | "case" | "do" | "coproc")
}

fn is_tractable(word: &str) -> bool {
    let expansions: usize = ["$(", "${", "$["].iter().map(|it| word.matches(it).count()).sum();
    let brackets = word.matches(['(', '[']).count();
    expansions == 0 || (expansions <= MAX_EXPANSIONS_IN_WORD && brackets <= MAX_GROUPS)
}

impl Parts {
    fn program(&mut self, text: &str) {
        let options = options();
        let tokens = (text.len() <= MAX_BYTES)
            .then(|| uncached_tokenize_str(text, &options.tokenizer_options()).ok())
            .flatten()
            .filter(|tokens| tokens.iter().filter(|it| opens_group(it)).count() <= MAX_GROUPS);
        match tokens.and_then(|tokens| parse_tokens(&tokens, &options).ok()) {
            Some(program) => program.complete_commands.iter().for_each(|list| self.list(list)),
            None => self.unsure = true,
        }
    }

    fn list(&mut self, list: &CompoundList) {
        for item in &list.0 {
            let more = item.0.additional.iter().map(|(AndOr::And(it) | AndOr::Or(it))| it);
            for pipeline in [&item.0.first].into_iter().chain(more) {
                pipeline.seq.iter().for_each(|command| self.command(command));
            }
        }
    }

    fn command(&mut self, command: &Command) {
        match command {
            Command::Simple(simple) => self.simple(simple),
            Command::Compound(compound, redirects) => self.compound(compound, redirects.as_ref()),
            Command::Function(function) => {
                self.unsure = true;
                self.compound(&function.body.0, function.body.1.as_ref());
            }
            // It evaluates arithmetic, which can run commands.
            Command::ExtendedTest(..) => self.unsure = true,
        }
    }

    fn compound(&mut self, compound: &CompoundCommand, redirects: Option<&RedirectList>) {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list),
            CompoundCommand::ForClause(clause) => {
                // The variables that steer programs, such as `PATH`, are in upper case.
                let name = &clause.variable_name;
                self.unsure |= name.contains(char::is_uppercase) || name.ends_with("_proxy");
                clause.values.iter().flatten().for_each(|value| drop(self.word(&value.value)));
                self.list(&clause.body.list);
            }
            CompoundCommand::IfClause(clause) => {
                self.list(&clause.condition);
                self.list(&clause.then);
                for branch in clause.elses.iter().flatten() {
                    branch.condition.iter().chain([&branch.body]).for_each(|list| self.list(list));
                }
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0);
                self.list(&clause.1.list);
            }
            CompoundCommand::CaseClause(clause) => {
                self.unsure = true;
                clause.cases.iter().flat_map(|case| &case.cmd).for_each(|list| self.list(list));
            }
            CompoundCommand::Arithmetic(_)
            | CompoundCommand::ArithmeticForClause(_)
            | CompoundCommand::Coprocess(_) => self.unsure = true,
        }
        redirects.iter().flat_map(|list| &list.0).for_each(|redirect| self.redirect(redirect));
    }

    fn simple(&mut self, simple: &SimpleCommand) {
        for item in simple.prefix.iter().flat_map(|prefix| &prefix.0) {
            // What is not a redirect here is an assignment.
            self.unsure |= self.item(item).is_some();
        }
        let mut words: Words = simple.word_or_name.iter().map(|it| self.word(&it.value)).collect();
        for item in simple.suffix.iter().flat_map(|suffix| &suffix.0) {
            words.extend(self.item(item));
        }
        if words.is_empty() {
            return;
        }
        self.unsure |= programs::may_run_others(&words);
        self.changes_folder |= programs::changes_folder(&words);
        if words.len() > MAX_WORDS {
            words.truncate(MAX_WORDS);
            words.push(None);
        }
        for (index, word) in words.iter_mut().enumerate() {
            if let Some(long) = word.as_ref().filter(|word| word.len() > MAX_WORD_BYTES) {
                // With a space in it, it equals no word of a rule.
                *word = (index > 0).then(|| format!("{} …", head(long, 20)));
            }
        }
        for words in std::iter::successors(Some(words), programs::wrapped) {
            if self.commands.len() == MAX_COMMANDS {
                self.unsure = true;
            } else if !self.commands.contains(&words) {
                self.commands.push(words);
            }
        }
    }

    /// The word that the item adds to its command, if it adds one.
    fn item(&mut self, item: &Item) -> Option<Option<String>> {
        match item {
            Item::IoRedirect(redirect) => {
                self.redirect(redirect);
                None
            }
            Item::Word(word) | Item::AssignmentWord(_, word) => Some(self.word(&word.value)),
            Item::ProcessSubstitution(_, subshell) => {
                self.list(&subshell.list);
                Some(None)
            }
        }
    }

    fn redirect(&mut self, redirect: &IoRedirect) {
        let (path, writes) = match redirect {
            IoRedirect::File(_, kind, target) => match target {
                IoFileRedirectTarget::Fd(_) => return,
                IoFileRedirectTarget::ProcessSubstitution(_, it) => return self.list(&it.list),
                IoFileRedirectTarget::Filename(word) => {
                    (self.word(&word.value), !matches!(kind, Kind::Read))
                }
                IoFileRedirectTarget::Duplicate(word) => {
                    let is_descriptor = |c: char| c.is_ascii_digit();
                    if word.value == "-" || word.value.chars().all(is_descriptor) {
                        return;
                    }
                    // `>&name` writes a file, and bash expands that name twice.
                    self.unsure = true;
                    (self.word(&word.value), true)
                }
            },
            IoRedirect::OutputAndError(word, _) => (self.word(&word.value), true),
            IoRedirect::HereString(_, word) => return drop(self.word(&word.value)),
            IoRedirect::HereDocument(_, document) => {
                let (end, text) = (&document.here_end.value, &document.doc.value);
                // Where a document ends must be beyond doubt, since commands follow it.
                let name = end.trim_matches(['\'', '"']);
                self.unsure |= !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                if document.requires_expansion {
                    self.unsure |= text.contains("\\\n");
                    let pieces = is_tractable(text).then(|| word::parse_heredoc(text, &options()));
                    match pieces {
                        Some(Ok(pieces)) => drop(self.pieces(&pieces, true)),
                        _ => self.unsure = true,
                    }
                }
                return;
            }
        };
        if !matches!(path.as_deref(), Some("/dev/null" | "/dev/stdout" | "/dev/stderr")) {
            self.targets.push(Target { path, writes });
        }
    }

    /// The word without its quotes, if nothing in it expands.
    fn word(&mut self, text: &str) -> Option<String> {
        // `{name}>file` assigns to a variable.
        self.unsure |= text.len() > 2
            && text.starts_with('{')
            && text.ends_with('}')
            && !text.contains([',', '.']);
        match is_tractable(text).then(|| word::parse(text, &options())) {
            Some(Ok(pieces)) => self.pieces(&pieces, false),
            _ => {
                self.unsure = true;
                None
            }
        }
    }

    fn pieces(&mut self, pieces: &[WordPieceWithSource], quoted: bool) -> Option<String> {
        // Every piece is visited, also after one that is unknown.
        let texts: Vec<_> = pieces.iter().map(|it| self.piece(&it.piece, quoted)).collect();
        texts.into_iter().collect()
    }

    fn piece(&mut self, piece: &WordPiece, quoted: bool) -> Option<String> {
        match piece {
            WordPiece::Text(text) => {
                // An expansion that the parser took for text.
                self.unsure |= ["`", "$(", "${", "$["].iter().any(|it| text.contains(it));
                let expands =
                    text.contains(['*', '?', '[', '{', '$']) && text != "[" && text != "{}";
                (quoted || !expands).then(|| text.clone())
            }
            WordPiece::SingleQuotedText(text) => Some(text.clone()),
            WordPiece::DoubleQuotedSequence(pieces) => self.pieces(pieces, true),
            WordPiece::EscapeSequence(escape) => match escape.strip_prefix('\\') {
                Some("\n") => Some(String::new()),
                other => other.map(String::from),
            },
            WordPiece::TildeExpansion(_)
            | WordPiece::ParameterExpansion(ParameterExpr::Parameter {
                parameter: Parameter::Named(_) | Parameter::Positional(_) | Parameter::Special(_),
                indirect: false,
            }) => None,
            WordPiece::CommandSubstitution(inner) => {
                // With these inside, parsers disagree on which `)` is the last.
                self.unsure |= inner.contains('#') || inner.starts_with('(');
                self.program(inner);
                None
            }
            WordPiece::BackquotedCommandSubstitution(inner) => {
                // Bash strips a layer of backslashes first.
                self.unsure |= inner.contains(['\\', '`', '#']);
                self.program(inner);
                None
            }
            WordPiece::AnsiCQuotedText(text) => {
                // `sh` has no such quotes, and would end this one at an escaped `'`.
                self.unsure |= text.contains('\'');
                None
            }
            // These can assign, or evaluate a value as code.
            WordPiece::ParameterExpansion(_)
            | WordPiece::ArithmeticExpression(_)
            | WordPiece::GettextDoubleQuotedSequence(_) => {
                self.unsure = true;
                None
            }
        }
    }
}
