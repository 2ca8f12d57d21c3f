//! The message of the one commit that a backlog's task becomes.

use volery_core::BacklogEntry;
use volery_spec::text;

const SUBJECT_CHARS: usize = 72;
const BODY_WIDTH: usize = 72;
const BODY_BYTES: usize = 4000;
/// A shorter subject, such as "wip", describes no change.
const FEWEST_WORDS: usize = 2;

pub(super) struct CommitMessage {
    pub name: String,
    /// What the task was asked to do.
    pub request: String,
    pub report: String,
    /// How the commits end that Volery made of the task's uncommitted files.
    pub own_mark: String,
}

impl CommitMessage {
    /// An agent's first commit describes the change in the repository's own style, and its later
    /// ones mend it. If it made none, the request and the report describe it.
    pub fn write(&self, commits: &[String]) -> String {
        let is_described = |message: &&String| {
            let subject = message.lines().next().unwrap_or_default();
            !message.contains(&self.own_mark) && subject.split_whitespace().count() >= FEWEST_WORDS
        };
        let paragraphs = match commits.split_first().filter(|(first, _)| is_described(first)) {
            Some((first, later)) => {
                let subjects = later.iter().filter(is_described).filter_map(|it| it.lines().next());
                let subjects: Vec<_> = subjects.map(|subject| format!("- {subject}")).collect();
                vec![text::head(first, BODY_BYTES).to_owned(), subjects.join("\n")]
            }
            None => {
                let (subject, rest) = subject_of(&self.request);
                vec![subject, wrapped(rest), wrapped(&self.report)]
            }
        };
        let trailer = BacklogEntry::trailer(&self.name);
        let all = paragraphs.into_iter().chain([trailer]).filter(|it| !it.trim().is_empty());
        all.map(|it| text::printable(it.trim())).collect::<Vec<_>>().join("\n\n")
    }
}

/// The request's first sentence, and what the body must still say of the request.
fn subject_of(request: &str) -> (String, &str) {
    let request = request.trim();
    let line = request.lines().next().unwrap_or_default();
    let (sentence, rest) = request.split_at(line.find(". ").map_or(line.len(), |at| at + 1));
    let sentence = sentence.trim_start_matches(['#', ' ']).trim_end_matches(['.', '。', ':', ' ']);
    if sentence.chars().count() <= SUBJECT_CHARS {
        return (sentence.into(), rest);
    }
    let cut = textwrap::wrap(sentence, SUBJECT_CHARS - 3).swap_remove(0);
    (format!("{}...", cut.trim_end_matches([',', ';'])), request)
}

/// Paths and URLs stay whole.
fn wrapped(body: &str) -> String {
    let options = textwrap::Options::new(BODY_WIDTH)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text::head(body.trim(), BODY_BYTES), options)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(request: &str, commits: &[&str]) -> String {
        let (name, report, own_mark) = ("weeks".into(), "Added `w`.".into(), "Task t_1".into());
        let commits: Vec<String> = commits.iter().map(|it| (*it).into()).collect();
        CommitMessage { name, request: request.into(), report, own_mark }.write(&commits)
    }

    #[test]
    fn the_agents_first_commit_describes_the_change() {
        let commits = ["feat: parse weeks\n\nWhy.", "Parse\n\nTask t_1", "Mend the lint", "wip"];
        let wanted = "feat: parse weeks\n\nWhy.\n\n- Mend the lint\n\nVolery-Task: weeks";
        assert_eq!(message("Parse weeks.", &commits), wanted);
    }

    #[test]
    fn otherwise_the_request_and_the_report_do() {
        let wanted = "Parse weeks\n\nKeep v1.2 as it is.\n\nAdded `w`.\n\nVolery-Task: weeks";
        for commits in [&[][..], &["wip"], &["Parse it\n\nTask t_1", "Resolve the conflict"]] {
            assert_eq!(message("Parse weeks. Keep v1.2 as it is.", commits), wanted);
        }
        let long = message(&"Parse weeks and days, ".repeat(6), &[]);
        assert!(long.lines().all(|line| line.chars().count() <= 72), "{long}");
        assert!(long.lines().next().unwrap().ends_with("..."), "{long}");
    }
}
