//! Lists what bash would run and open for a command line, without running anything.
//!
//! A line that sets things or runs its arguments is indirect: its commands are listed, but may not
//! mean what they say. One that may run a command which is not listed is unsure.

use brush_parser::ast::{
    AndOr, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    IoFileRedirectKind as Kind, IoFileRedirectTarget, IoRedirect, RedirectList, SimpleCommand,
};
use brush_parser::{Token, parse_tokens, uncached_tokenize_str};
use volery_sandbox::Worker;
use volery_spec::text::tail;
use volery_spec::{CommandWords, StepFailure, UNKNOWN_VALUE};

use super::effect::CommandEffect;
use super::parts::{MAX_GROUPS, ParsedLine, RedirectFile, options};
use super::programs;
use super::words::{is_one_word, named_file};

const MAX_BYTES: usize = 32 << 10;
const MAX_COMMANDS: usize = 64;
const MAX_MENTIONS: usize = 256;
const MAX_WORDS: usize = 48;
const MAX_WORD_BYTES: usize = 200;

/// Some malformed lines make the parser panic, overflow its stack or allocate without end.
pub(crate) const PARSER: Worker = Worker::new("read-command-line", parts_as_json).brief();

pub(crate) fn parts(line: &str) -> ParsedLine {
    let json = PARSER.call_blocking(line.as_bytes()).ok();
    let parts = json.and_then(|json| serde_json::from_str(&json).ok());
    parts.unwrap_or(ParsedLine { unsure: true, ..ParsedLine::default() })
}

fn parts_as_json(line: &[u8]) -> Result<String, StepFailure> {
    let mut parts = ParsedLine::default();
    parts.script(&String::from_utf8_lossy(line));
    // In a plain line, nothing runs quoted text.
    if !parts.indirect {
        parts.mentioned.clear();
    }
    parts.unsure |= parts.mentioned.len() > MAX_MENTIONS;
    parts.mentioned.truncate(MAX_MENTIONS);
    parts.mentioned.iter_mut().for_each(shorten);
    serde_json::to_string(&parts).map_err(|error| error.to_string().into())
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

fn opens_group(token: &Token) -> bool {
    matches!(token.to_str(), "(" | "{" | "[[" | "if" | "case" | "do" | "coproc")
}

/// Keeps the journal small.
fn shorten(words: &mut CommandWords) {
    if words.len() > MAX_WORDS {
        words.truncate(MAX_WORDS);
        words.push(None);
    }
    for word in words.iter_mut().flatten().filter(|word| word.len() > MAX_WORD_BYTES) {
        // With a space in it, it equals no word of a rule. A program keeps its file's name.
        *word = format!("… {}", tail(word, 40));
    }
}

impl ParsedLine {
    fn script(&mut self, text: &str) {
        self.unsure |= may_be_misread(text);
        self.program(text);
    }

    pub(super) fn program(&mut self, text: &str) {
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
                self.indirect = true;
                self.compound(&function.body.0, function.body.1.as_ref());
            }
            // It evaluates arithmetic, which can run commands.
            Command::ExtendedTest(test, redirects) => {
                let text = test.to_string();
                self.unsure |= text.contains("<(") || text.contains(">(");
                self.evaluated(&text);
                redirects.iter().flat_map(|list| &list.0).for_each(|it| self.redirect(it));
            }
        }
    }

    fn compound(&mut self, compound: &CompoundCommand, redirects: Option<&RedirectList>) {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list),
            CompoundCommand::ForClause(clause) => {
                // The variables that steer programs, such as `PATH`, are in upper case.
                let name = &clause.variable_name;
                self.indirect |= name.contains(char::is_uppercase) || name.ends_with("_proxy");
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
                self.indirect = true;
                let patterns = clause.cases.iter().flat_map(|case| &case.patterns);
                patterns.chain([&clause.value]).for_each(|word| drop(self.word(&word.value)));
                clause.cases.iter().flat_map(|case| &case.cmd).for_each(|list| self.list(list));
            }
            CompoundCommand::Arithmetic(command) => self.evaluated(&command.expr.value),
            CompoundCommand::ArithmeticForClause(clause) => {
                self.indirect = true;
                let parts = [&clause.initializer, &clause.condition, &clause.updater];
                parts.into_iter().flatten().for_each(|part| self.evaluated(&part.value));
                self.list(&clause.body.list);
            }
            CompoundCommand::Coprocess(_) => self.unsure = true,
        }
        redirects.iter().flat_map(|list| &list.0).for_each(|redirect| self.redirect(redirect));
    }

    fn simple(&mut self, simple: &SimpleCommand) {
        for item in simple.prefix.iter().flat_map(|prefix| &prefix.0) {
            match item {
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    _ = self.assignment(&word.value)
                }
                other => _ = self.item(other, &[]),
            }
        }
        let program = simple.word_or_name.iter();
        let mut words: CommandWords =
            program.map(|it| self.word(&it.value).or_else(|| named_file(&it.value))).collect();
        for item in simple.suffix.iter().flat_map(|suffix| &suffix.0) {
            words.extend(self.item(item, &words));
        }
        self.run(words);
    }

    /// Lists the command, and those that it starts.
    fn run(&mut self, mut words: CommandWords) {
        if words.is_empty() {
            return;
        } else if self.commands.len() >= MAX_COMMANDS {
            self.unsure = true;
            return;
        }
        let effect = programs::effect(&words);
        self.changes_folder |= programs::changes_folder(&words);
        shorten(&mut words);
        if !self.commands.contains(&words) {
            self.commands.push(words);
        }
        self.indirect |= !matches!(effect, CommandEffect::None);
        match effect {
            CommandEffect::None | CommandEffect::Sets => {}
            CommandEffect::Runs(commands) => commands.into_iter().for_each(|words| self.run(words)),
            CommandEffect::Interprets(text) => self.script(&text),
            CommandEffect::Unknown => self.unsure = true,
        }
    }

    /// The word that the item adds to the words `before` it, if it adds one.
    fn item(&mut self, item: &Item, before: &[Option<String>]) -> Option<Option<String>> {
        match item {
            Item::IoRedirect(redirect) => {
                self.redirect(redirect);
                None
            }
            Item::AssignmentWord(_, word) if programs::takes_assignments(before) => {
                let name = self.assignment(&word.value);
                Some(self.word(&word.value).or(Some(format!("{name}=…"))))
            }
            Item::Word(word) | Item::AssignmentWord(_, word) => {
                let is_file = programs::takes_script(before) || programs::takes_assignments(before);
                let is_folder = || programs::takes_folder(before) && is_one_word(&word.value);
                let known = self.word(&word.value);
                let known = known.or_else(|| named_file(&word.value).filter(|_| is_file));
                Some(known.or_else(|| is_folder().then(|| UNKNOWN_VALUE.into())))
            }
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
                    self.expanded(text);
                }
                return;
            }
        };
        if !matches!(path.as_deref(), Some("/dev/null" | "/dev/stdout" | "/dev/stderr")) {
            self.targets.push(RedirectFile { path, writes });
        }
    }
}
