//! A backlog and loose tasks, with erratic agents and a meddling user. At every commit the run is
//! forked and the host is killed. Each fork must land all that can land, once, and no branch may ever
//! move to a commit whose checks the journal does not show to have passed.

mod repository;
mod world;

use std::collections::BTreeSet;

use fastrand::Rng;

use self::world::{HOPELESS, ITEMS, World};

const COMMITS: usize = 260;
/// Finishing a fork takes hundreds of inputs, so outside the queue's steps only some are forked.
const FORK_EVERY: usize = 16;

fn simulate(seed: u64) -> BTreeSet<&'static str> {
    let mut world = World::new(Rng::with_seed(seed));
    for commit in 0..COMMITS {
        let before = world.clone();
        world.take_any_step();
        if before.is_merging() || world.is_merging() || commit % FORK_EVERY == 0 {
            // Killed with the effect carried out and its result lost, and killed after the commit.
            for mut fork in [before.with_repository_of(&world), world.clone()] {
                fork.finish();
                let landed = fork.landed_items();
                let possible =
                    ITEMS.iter().map(|(name, _)| *name).filter(|it| !HOPELESS.contains(it));
                assert_eq!(landed, possible.collect(), "not all that can land has");
            }
        }
    }
    world.finish();
    world.seen
}

#[test]
fn a_branch_moves_only_to_checked_commits_and_all_that_can_land_does_once() {
    let seeds = std::env::var("VOLERY_SIMULATION_SEEDS").map_or(6, |it| it.parse().unwrap());
    let seen: BTreeSet<_> =
        (0..seeds).inspect(|seed| println!("seed {seed}")).flat_map(simulate).collect();
    let expected =
        ["batch failed", "checkout", "conflict", "halted", "markers", "reviewed", "taken over"];
    assert_eq!(Vec::from_iter(expected.into_iter().filter(|kind| !seen.contains(kind))), [""; 0]);
}
