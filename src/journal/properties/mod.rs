//! Seeded property tests: the machine's invariants hold under any interleaving of inputs and crashes.

mod approvals;
mod format_1;
mod simulation;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::Answer;
use simulation::{Action, CHOICES, World, action};

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..Config::default() })]

    #[test]
    fn invariants_hold_under_any_interleaving(actions in proptest::collection::vec(action(), 1..90)) {
        let mut world = World::new();
        for action in actions {
            world.act(action);
            world.check_moment();
        }
        world.check_journal();
    }

    #[test]
    fn a_goal_left_alone_ends(actions in proptest::collection::vec(action(), 0..40), choices in any::<[u8; 8]>()) {
        let mut world = World::new();
        actions.into_iter().for_each(|action| world.act(action));
        for choice in choices.into_iter().cycle().take(5000) {
            if world.machine.is_idle() {
                break;
            }
            // The goal must end whatever the server does, even if it fails after each reply.
            world.act(Action::Work { choice: choice % CHOICES, check_fails: true });
            world.act(Action::Answer(if choice % 2 == 0 { Answer::Allowed } else { Answer::TimedOut }));
            world.act(Action::Advance(30));
        }
        prop_assert!(world.machine.is_idle());
    }
}
