//! Holds the README, the docs and the examples' pages to the real command line, and to each other.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory, Parser};
use pulldown_cmark::{CodeBlockKind, Event, Options, Tag, TagEnd};

use crate::args::ProgramArgs;

const SHELL_OPERATORS: [&str; 8] = [";", "&&", "||", "|", "&", ">", ">>", "<"];

#[derive(Default)]
struct ManualPage {
    path: PathBuf,
    anchors: Vec<String>,
    links: Vec<String>,
    /// The lines of shell blocks.
    lines: Vec<String>,
    /// Inline code, and the lines of other blocks, which may leave out or stand for arguments.
    mentions: Vec<String>,
}

impl ManualPage {
    fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        let mut page = Self { path, ..Self::default() };
        let (mut content, mut is_shell) = (String::new(), false);
        for event in pulldown_cmark::Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => content.clear(),
                Event::End(TagEnd::Heading(_)) => {
                    content.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                    page.anchors.push(content.to_lowercase().replace(' ', "-"));
                }
                Event::Start(Tag::CodeBlock(kind)) => {
                    is_shell = matches!(kind, CodeBlockKind::Fenced(name) if ["sh", "console"].contains(&&*name));
                    content.clear();
                }
                Event::End(TagEnd::CodeBlock) => {
                    let list = if is_shell { &mut page.lines } else { &mut page.mentions };
                    list.extend(content.replace("\\\n", "").lines().map(String::from));
                }
                Event::Text(text) => content += &text,
                Event::Code(code) => {
                    content += &code;
                    page.mentions.push(code.into_string());
                }
                _ => {}
            }
        }
        page
    }
}

fn top() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

fn pages() -> Vec<ManualPage> {
    let top = top();
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let mut folders = vec![top.join("docs"), top.join("examples"), top.clone()];
    for parent in ["docs", "examples"] {
        folders.extend(entries(&top.join(parent)).filter(|path| path.is_dir()));
    }
    let files = folders.iter().flat_map(|folder| entries(folder));
    files
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .map(ManualPage::read)
        .collect()
}

/// The words of each `volery` command in a line of shell.
fn commands(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(&line.replace("$(", " ; ").replace(')', " ; "));
    let words = words.unwrap_or_else(|| panic!("a quote is left open in: {line}"));
    let is_prefix = |word: &&String| ["$", "sudo"].contains(&word.as_str()) || word.contains('=');
    let each = words.split(|word| SHELL_OPERATORS.contains(&word.as_str()));
    each.map(|words| Vec::from_iter(words.iter().skip_while(is_prefix).cloned()))
        .filter(|words| words.first().is_some_and(|program| program == "volery"))
        .collect()
}

/// The first word that is written like a command or an option of `command`, and is none.
fn unknown_word<'a>(mut command: &Command, arguments: &'a str) -> Option<&'a str> {
    let mut words = arguments.split([' ', '[', ']', '=']).filter(|word| !word.is_empty());
    words.find(|word| match (word.strip_prefix("--"), command.find_subcommand(word)) {
        (Some(name), _) => !command.get_arguments().any(|it| it.get_long() == Some(name)),
        (None, Some(inner)) => {
            command = inner;
            false
        }
        (None, None) => command.has_subcommands() && word.chars().all(|c| c.is_ascii_lowercase()),
    })
}

#[test]
fn every_command_in_the_manual_is_one_that_volery_takes() {
    let (mut cli, mut faults, mut parsed) = (ProgramArgs::command(), Vec::new(), 0);
    cli.build();
    for ManualPage { path, lines, mentions, .. } in pages() {
        for words in lines.iter().filter(|it| it.contains("volery")).flat_map(|it| commands(it)) {
            parsed += 1;
            // Help and the version are errors too, on stdout.
            if let Some(error) =
                ProgramArgs::try_parse_from(&words).err().filter(|it| it.use_stderr())
            {
                faults.push(format!("{}: {}\n{error}", path.display(), words.join(" ")));
            }
        }
        for mention in &mentions {
            if let Some(word) =
                mention.strip_prefix("volery ").and_then(|it| unknown_word(&cli, it))
            {
                faults.push(format!("{}: no `{word}` in `{mention}`", path.display()));
            }
        }
    }
    assert!(parsed > 50, "only {parsed} commands were found");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_command_is_in_the_manual() {
    let names = |page: &ManualPage, words: &str| {
        let texts = page.mentions.iter().chain(&page.lines);
        let mut texts = texts.map(|text| text.strip_prefix("volery ").unwrap_or(text));
        texts.any(|text| format!("{text} ").starts_with(&format!("{words} ")))
    };
    let (mut pages, mut missing) = (pages(), Vec::new());
    // That page names commands only to give their routes.
    pages.retain(|page| !page.path.ends_with("docs/reference/api.md"));
    let list = pages.iter().find(|page| page.path.ends_with("docs/reference/commands.md")).unwrap();
    for command in ProgramArgs::command().get_subcommands().filter(|it| !it.is_hide_set()) {
        let name = command.get_name();
        missing.extend((!names(list, name)).then(|| name.to_owned()));
        for verb in command.get_subcommands().map(Command::get_name) {
            let (whole, table) = (format!("{name} {verb}"), format!("{name} …"));
            let has =
                |page: &ManualPage| names(page, &whole) || names(page, &table) && names(page, verb);
            missing.extend((!pages.iter().any(has)).then_some(whole));
        }
    }
    assert_eq!(missing, [""; 0]);
}

#[test]
fn every_source_file_that_the_architecture_names_exists() {
    let ManualPage { mentions, .. } = ManualPage::read(top().join("ARCHITECTURE.md"));
    let is_file = |it: &&String| it.contains("/src/") && !it.contains("NAME");
    let files: Vec<_> = mentions.iter().filter(is_file).collect();
    let missing: Vec<_> =
        files.iter().filter(|it| !top().join("crates").join(it).exists()).collect();
    assert!(!files.is_empty() && missing.is_empty(), "{missing:?}");
}

#[test]
fn every_link_leads_somewhere_and_the_index_leads_to_every_page() {
    let (pages, mut faults, mut listed) = (pages(), Vec::new(), Vec::new());
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => Some(page.path.clone()),
                _ => page.path.with_file_name(file).canonicalize().ok(),
            };
            let has_anchor = |target: &PathBuf| {
                let mut pages = pages.iter().filter(|it| it.path == *target);
                anchor.is_empty() || pages.any(|it| it.anchors.iter().any(|it| it == anchor))
            };
            match target.filter(has_anchor) {
                None => faults.push(format!("{}: {link} leads nowhere", page.path.display())),
                Some(_)
                    if ["crates/", "packaging/", "bench/"].iter().any(|it| file.contains(it)) =>
                {
                    faults.push(format!("{}: {link} is not in the packages", page.path.display()));
                }
                Some(target) if page.path.ends_with("docs/README.md") => listed.push(target),
                Some(_) => {}
            }
        }
    }
    for ManualPage { path, .. } in pages.iter().filter(|it| it.path.starts_with(top().join("docs")))
    {
        if !path.ends_with("README.md") && !listed.contains(path) {
            faults.push(format!("docs/README.md has no link to {}", path.display()));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
