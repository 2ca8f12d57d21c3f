//! The `@file:` and `@literal:` references that a `Spec` stores in place of secrets.

use std::path::Path;

pub(crate) const FILE_PREFIX: &str = "@file:";

pub(crate) const LITERAL_PREFIX: &str = "@literal:";

/// A secret that lies in a file.
pub(crate) struct Reference<'a> {
    pub file: &'a Path,
    /// The keys that lead to it, unless it is the whole file.
    pub pointer: Option<&'a str>,
}

impl<'a> Reference<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        if let Some(file) = text.strip_prefix(FILE_PREFIX) {
            return Some(Self { file: file.trim().as_ref(), pointer: None });
        }
        let (file, pointer) = text.strip_prefix(LITERAL_PREFIX)?.rsplit_once('#')?;
        Some(Self { file: file.as_ref(), pointer: Some(pointer) })
    }

    pub fn stored(&self) -> String {
        match self.pointer {
            Some(pointer) => format!("{LITERAL_PREFIX}{}#{pointer}", self.file.display()),
            None => format!("{FILE_PREFIX}{}", self.file.display()),
        }
    }
}
