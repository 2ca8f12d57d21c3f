//! The client against a server built on the official Python SDK. This executable is also the
//! process that stands between it and a stdio server.

#![allow(clippy::unwrap_used)]

mod scene;
mod trials;

use libtest_mimic::{Arguments, Trial};

use scene::Scene;
use scene::Way::{self, *};

fn trial(name: &str, way: Way, test: impl AsyncFn(Scene) + Send + 'static) -> Trial {
    let name = format!("{name}::{way:?}");
    // A skip is reported under the thread's name.
    let thread = std::thread::Builder::new().name(name.clone());
    Trial::test(name, move || {
        let running = thread.spawn(move || {
            let Some(scene) = Scene::new(way) else { return };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let limited =
                async { tokio::time::timeout(volery_testkit::PATIENCE * 2, test(scene)).await };
            runtime.unwrap().block_on(limited).unwrap();
        })?;
        running.join().map_err(|_| "see the panic above".into())
    })
}

macro_rules! trials {
    ($($test:ident: $ways:expr,)*) => {
        [$(Vec::from($ways.map(|way| trial(stringify!($test), way, trials::$test)))),*]
    };
}

fn main() {
    volery_sandbox::run_helper_if_asked(&[volery_sandbox::HELPER_ROLES]);
    let trials = trials! {
        tools_are_listed_called_and_listed_again_when_they_change: [Stdio, Http, ModernStdio, ModernHttp],
        a_call_that_is_dropped_or_too_slow_is_cancelled: [Stdio, Http],
        a_server_that_dies_is_reported_and_the_call_is_not_repeated: [Stdio, Http],
        a_program_gets_a_clean_environment_and_bounded_messages: [Stdio],
        a_program_that_cannot_start_says_why_and_backs_off: [Stdio],
        dropping_the_hub_ends_a_program_that_clings_on: [Stdio],
        headers_are_sent_and_follow_no_redirect: [Http],
    };
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit();
}
