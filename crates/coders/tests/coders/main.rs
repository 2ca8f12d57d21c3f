//! The real Claude Code and Codex against a scripted model, and the others against recordings.
//! This executable is also the parent of each CLI, and the player of recordings.

#![allow(clippy::unwrap_used)]

mod real;
mod scene;

use libtest_mimic::{Arguments, Trial};
use volery_testkit::coders::Cli::{Claude, Codex};

/// A test returns `None` when it is skipped.
fn trial(name: String, test: impl FnOnce() -> Option<()> + Send + 'static) -> Trial {
    // A skip is reported under the thread's name.
    let thread = std::thread::Builder::new().name(name.clone());
    Trial::test(name, move || {
        thread.spawn(test)?.join().map(drop).map_err(|_| "see the panic above".into())
    })
}

macro_rules! trials {
    ($($test:path $(: $cases:expr)?,)*) => { [$(trials!(@one $test $(: $cases)?)),*] };
    (@one $test:path) => { vec![trial(stringify!($test).into(), $test)] };
    (@one $test:path: $cases:expr) => {
        Vec::from($cases.map(|case| {
            let name = format!("{}::{case:?}", stringify!($test)).replace('"', "");
            trial(name, move || $test(case))
        }))
    };
}

fn main() {
    volery_sandbox::run_helper_if_asked();
    if std::env::args().nth(1).as_deref() == Some(real::EMPTY_SERVER) {
        return real::serve_no_tools();
    }
    let trials = trials! {
        real::a_turn_asks_acts_counts_and_resumes: [Claude, Codex],
        real::steers_join_the_turn_also_at_its_very_end: [Claude, Codex],
        real::an_interrupt_ends_the_command_and_keeps_the_conversation: [Claude, Codex],
        real::a_kill_in_the_first_call_resumes: [Claude, Codex],
        real::an_unknown_bookmark_is_forgotten: [Claude, Codex],
        real::only_our_own_tools_need_no_approval: [Claude, Codex],
        real::a_refused_key_fails_with_advice: [Claude, Codex],
        real::bypass_never_asks: [Claude, Codex],
        real::a_pane_gets_the_prompt_the_instructions_and_our_tools: [Claude, Codex],
        real::claude_counts_sub_agents_and_has_its_questions_declined,
        real::codex_hides_no_shell_and_no_moved_file,
    };
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit();
}
