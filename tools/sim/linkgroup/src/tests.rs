// SPDX-License-Identifier: GPL-2.0

mod failover;
mod handshake;
mod limits;
mod uapi;

use crate::world::{Step, World};
use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, unless `PROPTEST_RNG_SEED` or `PROPTEST_CASES` says otherwise.
fn seeded() -> Config {
    let config = Config::default();
    Config {
        rng_seed: match config.rng_seed {
            RngSeed::Random => RngSeed::Fixed(1),
            chosen => chosen,
        },
        failure_persistence: None,
        ..config
    }
}

/// A world in which connection 0 has moved. Its client is on host 0.
fn moved(links: usize) -> World {
    let mut world = World::new(links);
    world.apply(Step::Offer { connection: 0 });
    world.apply(Step::Flush);
    world
}

/// Host 0 writes `times` whole frames to connection 0.
fn write_frames(world: &mut World, times: usize) {
    for _ in 0..times {
        world.apply(Step::Write {
            side: false,
            connection: 0,
            len: u16::MAX,
            times: 0,
        });
    }
}
