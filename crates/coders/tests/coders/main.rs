//! The real Claude Code and Codex against a scripted model, and the others against recordings.
//! This executable is also the parent of each CLI, and the player of recordings.

#![allow(clippy::unwrap_used)]

mod homes;
mod launches;
mod player;
mod quirks;
mod real;
mod replays;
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
    volery_sandbox::run_helper_if_asked(&[volery_sandbox::HELPER_ROLES]);
    match std::env::args().nth(1).as_deref() {
        Some(real::EMPTY_SERVER) => return real::serve_no_tools(),
        Some(player::PLAY) => return player::play(),
        _ => {}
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
        quirks::claude_counts_sub_agents_and_has_its_questions_declined,
        quirks::claude_fails_when_a_hook_blocks_its_prompt,
        quirks::codex_hides_no_shell_and_no_moved_file,
        quirks::codex_counts_sub_agents,
        replays::a_call_is_allowed_and_the_conversation_resumes: ["gemini", "opencode", "pi"],
        replays::a_call_is_denied: ["gemini", "opencode", "pi"],
        replays::an_interrupt_is_honoured: ["gemini", "opencode", "pi"],
        replays::a_steer_joins_the_turn: ["opencode", "pi"],
        replays::an_unknown_bookmark_is_forgotten: ["gemini", "opencode"],
        replays::gemini_is_never_sent_a_second_prompt,
        replays::only_the_protocol_can_name_our_server,
        replays::opencode_shows_the_arguments_of_a_remote_call,
        replays::codex_answers_a_steer_that_it_took_as_its_turn_ended,
        replays::an_edit_names_every_path,
        replays::other_acp_agents_get_instructions_and_a_model: ["antigravity", "custom"],
        homes::a_package_comes_with_its_dependencies_and_its_interpreter,
        homes::nothing_that_an_agent_leaves_in_the_home_leads_a_write_elsewhere,
        homes::settings_that_cannot_be_read_are_named,
        launches::a_command_reads_its_prompt_and_prints_its_result,
        launches::no_process_outlives_its_turn: ["dropped", "closed", "deaf"],
        launches::an_exit_without_a_result_is_no_answer: ["claude-code", "codex", "gemini", "pi"],
        launches::odd_output_is_skipped_and_bounded,
        launches::pi_forgets_a_lost_session,
        launches::only_bypass_lifts_permissions_in_a_pane,
        launches::opencode_keeps_the_users_denials,
        launches::programs_and_vendors_are_found,
    };
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit();
}
