//! Calls the tools as a model does: JSON in, text out.

#![allow(clippy::unwrap_used, clippy::print_stdout)]

mod account;
mod arguments;
mod documents;
mod edits;
mod overflow;
mod patch;
mod read;
mod rules;
mod sandboxed;
mod scratch;
mod search;
mod server;
mod services;
mod shell;
mod users_files;
mod web;

use libtest_mimic::{Arguments, Trial};

macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub fn tests() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().trim_start_matches("tools::");
            vec![$($crate::trial(format!("{module}::{}", stringify!($test)), $test)),*]
        }
    };
}
use tests;

fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    // A skip is reported under the thread's name.
    let thread = std::thread::Builder::new().name(name.clone());
    Trial::test(name, move || thread.spawn(test)?.join().map_err(|_| "see the panic above".into()))
}

fn main() {
    volery_sandbox::run_helper_if_asked(&[
        volery_sandbox::HELPER_ROLES,
        volery_tools::HELPER_ROLES,
    ]);
    account::host_if_asked();
    let modules = [
        sandboxed::tests,
        arguments::tests,
        read::tests,
        patch::tests,
        edits::tests,
        documents::tests,
        shell::tests,
        web::tests,
        rules::tests,
        search::tests,
        services::tests,
        overflow::tests,
        users_files::tests,
    ];
    let trials = modules.into_iter().flat_map(|tests| tests()).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
