//! Decides what a `Spec` stores for a value that may be secret: the text, or a reference to it.

use std::collections::HashMap;

use volery_secrets::{Literal, secrets_in};

use super::pointer;
use crate::placeholders::{Piece, escape, fill_or_report, pieces, placeholders};
use crate::redact::is_credential_name;
use crate::reference::Reference;
use crate::report::{FileId, Location, Reporter};
use crate::syntax::{Node, Scalar, Style, parse};
use crate::{Env, root};

/// The kind of setting that holds a value.
#[derive(Clone, Copy)]
pub enum SettingKind<'a> {
    Key,
    /// A header, or a variable of an MCP server, of this name.
    Header(&'a str),
    /// An environment variable or proxy setting of this name.
    Other(&'a str),
}

#[derive(Default)]
pub struct SecretClassifier {
    /// The parsed files as they were written, before imports and merges moved their values.
    documents: HashMap<FileId, Node>,
}

impl SecretClassifier {
    /// The text to store, or `None` after an error.
    pub fn stored(
        &mut self,
        scalar: &Scalar,
        location: Location,
        holder: SettingKind,
        env: Env,
        report: &mut Reporter,
    ) -> Option<String> {
        let text = &*scalar.text;
        if let Style::Imported(file) = scalar.style {
            let escaped = escape(text);
            if !spells_secret(&escaped, holder) && Reference::parse(text).is_none() {
                return Some(escaped);
            }
            report.add_secret_file(report.file(file).path.clone());
            return Some(Reference { file: &report.file(file).path, pointer: None }.stored());
        }
        if Reference::parse(text).is_some() {
            let filled = fill_or_report(text, location, env, report)?;
            let written = Reference::parse(&filled)?;
            if written.file.as_os_str().is_empty() {
                report.error(location, "this reference names no file");
                return None;
            }
            let file = root::resolve(report.folder_of(location.file), written.file, env);
            if written.pointer.is_none() {
                report.add_secret_file(file.clone());
            }
            return Some(Reference { file: &file, ..written }.stored());
        }
        if !spells_secret(text, holder) {
            return Some(text.into());
        }
        report.conceal(location);
        if matches!(holder, SettingKind::Key)
            && text.starts_with("${")
            && placeholders(text).count() == 0
        {
            let help = "a variable's name has only letters, digits and `_`";
            report.error(location, "this is not a valid placeholder").help(help);
            return None;
        }
        let document =
            self.documents.entry(location.file).or_insert_with(|| parse(location.file, report));
        let Some(pointer) = pointer::to(document, location) else {
            report.error(location, "a secret must be written as a value, not as a key");
            return None;
        };
        Some(Reference { file: &report.file(location.file).path, pointer: Some(&pointer) }.stored())
    }
}

/// Whether `text` itself gives a secret away, rather than only naming variables.
pub fn spells_secret(text: &str, holder: SettingKind) -> bool {
    let has_default = || placeholders(text).any(|p| p.default.is_some_and(|d| !d.is_empty()));
    let has_literal = |text| pieces(text).any(|piece| matches!(piece, Piece::Text(_)));
    match holder {
        SettingKind::Key => has_default() || has_literal(text),
        SettingKind::Header(name) if is_credential_name(name) => {
            let is_scheme = |word: &str| word.len() <= 10 && word.chars().all(char::is_alphabetic);
            let token =
                text.split_once(' ').filter(|(word, rest)| is_scheme(word) && !rest.is_empty());
            !text.trim().is_empty()
                && (has_default() || has_literal(token.map_or(text, |(_, token)| token)))
        }
        SettingKind::Other(name) if is_credential_name(name) && has_default() => true,
        SettingKind::Header(name) | SettingKind::Other(name) => {
            let holds_literal = |piece| match piece {
                Piece::Text(text) => !Literal::in_prose(text).is_empty(),
                _ => false,
            };
            has_literal_password(text)
                || pieces(text).any(holds_literal)
                || placeholders(text).next().is_none() && !secrets_in(name, text).is_empty()
        }
    }
}

/// As in `http://user:password@proxy`.
pub fn has_literal_password(text: &str) -> bool {
    let authority = text.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let user_info = authority.and_then(|authority| authority.rsplit_once('@'));
    let password = user_info.and_then(|(user_info, _)| user_info.split_once(':'));
    password.is_some_and(|(_, password)| spells_secret(password, SettingKind::Key))
}
