//! Risky settings that wait for trust, as a person is shown them.

use std::fmt;
use std::path::PathBuf;

use volery_config::risks::Risk;
use volery_spec::text::printable;

/// Settings that wait for the user's trust.
#[derive(Debug, thiserror::Error)]
#[error(
    "{} has settings that you have not trusted:{}\nRead them, then run `volery trust{}`.",
    printable(&.root.to_string_lossy()), RiskListing(.risks), self.argument()
)]
pub struct Untrusted {
    pub root: PathBuf,
    /// The project file, if one was named.
    pub file: Option<PathBuf>,
    pub risks: Vec<Risk>,
}

impl Untrusted {
    fn argument(&self) -> String {
        let is_here =
            std::env::current_dir().is_ok_and(|it| volery_config::find_root(&it) == self.root);
        let path = self.file.as_ref().or(Some(&self.root).filter(|_| !is_here));
        let word = path.map(|path| volery_spec::text::shell_word(&path.to_string_lossy()));
        word.map_or(String::new(), |word| format!(" {}", printable(&word)))
    }
}

/// Risky settings for people to read, grouped by what they do. It starts with a line break.
pub struct RiskListing<'a>(pub &'a [Risk]);

impl fmt::Display for RiskListing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut risks: Vec<_> = self.0.iter().collect();
        risks.sort_by_key(|risk| risk.effect);
        for alike in risks.chunk_by(|a, b| a.effect == b.effect) {
            write!(f, "\n  {}:", alike[0].effect)?;
            for Risk { setting, value, scripts, .. } in alike {
                let scripts = scripts.iter().map(|it| format!(" (runs {})", it.display()));
                let line = format!("{setting}: {value}{}", scripts.collect::<String>());
                write!(f, "\n    {}", printable(&line).replace('\n', "\\n"))?;
            }
        }
        Ok(())
    }
}
