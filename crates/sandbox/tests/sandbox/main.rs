//! Runs real commands in every back end. This executable is also their supervisor and, for tests
//! that kill the host, the host.

#![allow(clippy::unwrap_used, clippy::print_stdout)]

mod bounds;
mod containers;
mod denied;
mod files;
mod git;
mod lifetime;
mod loopback;
mod programs;
mod reach;
mod reuse;
mod scene;
mod streams;

use libtest_mimic::{Arguments, Trial};

use scene::{Kind, Scene};

/// A test, and the back ends that it runs in.
type Test = (&'static str, fn(&Scene), &'static [Kind]);

macro_rules! tests {
    ($($test:ident in $kinds:expr),* $(,)?) => {
        pub const TESTS: &[$crate::Test] = &[$((stringify!($test), $test, $kinds)),*];
    };
}
use tests;

fn main() {
    volery_sandbox::run_helper_if_asked(&[volery_sandbox::HELPER_ROLES]);
    scene::host_if_asked();

    let mut trials = Vec::new();
    for &(name, test, kinds) in [
        bounds::TESTS,
        containers::TESTS,
        denied::TESTS,
        files::TESTS,
        git::TESTS,
        lifetime::TESTS,
        loopback::TESTS,
        reach::TESTS,
        reuse::TESTS,
        programs::TESTS,
        streams::TESTS,
    ]
    .into_iter()
    .flatten()
    {
        for &kind in kinds {
            let name = format!("{name}::{kind:?}");
            // A skip is reported under the thread's name.
            let thread = std::thread::Builder::new().name(name.clone());
            trials.push(Trial::test(name, move || {
                let running = thread.spawn(move || Scene::new(kind).iter().for_each(test))?;
                running.join().map_err(|_| "see the panic above".into())
            }));
        }
    }
    let conclusion = libtest_mimic::run(&Arguments::from_args(), trials);
    *scene::IMAGES.lock().unwrap_or_else(std::sync::PoisonError::into_inner) = [None, None];
    conclusion.exit();
}
