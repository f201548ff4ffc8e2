// SPDX-License-Identifier: GPL-2.0

//! Whatever happens to the links, and whenever, every byte arrives once and in order.

use super::{moved, seeded, write_frames};
use crate::{
    platform::FAIL_AFTER,
    program::End,
    protocol::frame::MAX_BODY,
    uapi::Cause,
    world::{Step, World, PATIENCE},
};
use arbitrary::Unstructured;
use proptest::{collection::vec, prelude::*};

/// Endings are made rare, since little can happen after one.
fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = any::<([u8; 12], u8)>().prop_map(|(bytes, luck)| {
        match Unstructured::new(&bytes).arbitrary().unwrap() {
            Step::ShutDown { .. } | Step::Close { .. } if luck > 40 => Step::Flush,
            step => step,
        }
    });
    vec(step, 0..200)
}

fn assert_every_byte_arrived(world: &mut World) {
    world.conclude();
    for (program, _) in world.pairs() {
        assert_eq!(program.end.get(), Some(End::Clean));
    }
    for _ in 0..10 {
        world.apply(Step::AddLink);
        world.apply(Step::Flush);
        world.wait(1000);
    }
    for host in &world.hosts {
        assert_eq!((host.engine.ended(), host.engine.stream_count()), (None, 0));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_failure_of_links_loses_a_byte(steps in steps()) {
        let mut world = World::new(2);
        for step in steps.into_iter().filter(|step| !matches!(step, Step::Close { .. })) {
            world.apply(step);
        }
        assert_every_byte_arrived(&mut world);
    }

    #[test]
    fn a_close_delivers_what_was_written_or_resets(steps in steps()) {
        let mut world = World::new(2);
        steps.into_iter().for_each(|step| world.apply(step));
        world.conclude();
        prop_assert!(world.hosts.iter().all(|host| host.engine.ended().is_none()));
    }

    #[test]
    fn a_group_that_ends_never_fakes_a_clean_end(before in steps(), side: bool, after in steps()) {
        let mut world = World::new(2);
        before.into_iter().for_each(|step| world.apply(step));
        world.call(side, 0, |_, engine, now| engine.end(Cause::Removed, now));
        after.into_iter().for_each(|step| world.apply(step));
        world.conclude();
    }

    #[test]
    fn running_out_of_memory_never_fakes_a_clean_end(steps in steps(), allocations in 0..40u32) {
        let mut world = World::new(2);
        FAIL_AFTER.set(Some(allocations));
        steps.into_iter().for_each(|step| world.apply(step));
        FAIL_AFTER.set(None);
        world.conclude();
    }

    #[test]
    fn no_frame_causes_a_panic(input in vec(any::<u8>(), 0..2000)) {
        crate::fuzz::frames(&input);
    }
}

/// A move and a transfer each way, with `fault` applied after `rounds` rounds of frames.
/// Returns false if it was over by then.
fn transfer_with_fault(rounds: usize, fault: &[Step]) -> bool {
    let mut world = World::new(2);
    world.apply(Step::Offer { connection: 0 });
    for round in 0..rounds {
        for side in [false, true].into_iter().filter(|_| round < 24) {
            world.apply(Step::Write {
                side,
                connection: 0,
                len: 20_000,
                times: 0,
            });
        }
        world.read_everything();
        if !world.deliver_round() {
            return false;
        }
    }
    fault.iter().for_each(|step| world.apply(*step));
    assert_every_byte_arrived(&mut world);
    let on_rdma = world.hosts[1].programs[0].read_on_rdma.get();
    assert!(rounds < 5 || on_rdma > 0, "nothing moved");
    true
}

#[test]
fn failover_at_every_step_of_a_transfer() {
    for side in [false, true] {
        let fail = |link| Step::Fail { side, link };
        let cut = |link| Step::Cut {
            side,
            link,
            cut: true,
        };
        let faults = [
            &[fail(0)][..],
            &[fail(1)],
            &[cut(0)],
            &[cut(1)],
            &[fail(0), cut(1)],
        ];
        for fault in faults {
            let rounds = (0..).take_while(|rounds| transfer_with_fault(*rounds, fault));
            assert!(rounds.count() >= 24);
        }
    }
}

fn time_to_read(world: &mut World, len: usize) -> u64 {
    let start = world.now;
    loop {
        world.apply(Step::Flush);
        world.read_everything();
        if world.hosts[1].programs[0].read.get() == len {
            return world.now - start;
        }
        world.wait(1);
    }
}

#[test]
fn a_port_that_goes_down_costs_no_time_and_a_silent_link_200_ms() {
    let cut = Step::Cut {
        side: false,
        link: 1,
        cut: true,
    };
    for (noticed, expected) in [(true, 0), (false, 200)] {
        let mut world = moved(2);
        world.wait(20);
        world.apply(Step::Flush);
        world.apply(cut);
        write_frames(&mut world, 4);
        if noticed {
            world.apply(Step::Fail {
                side: true,
                link: 1,
            });
        }
        assert_eq!(time_to_read(&mut world, 4 * MAX_BODY), expected);
    }
}

#[test]
fn one_stream_uses_both_links_but_not_a_drained_one() {
    for (drained, expected) in [(false, [2, 2]), (true, [4, 0])] {
        let mut world = moved(2);
        world.apply(Step::Drain {
            side: true,
            link: 0,
            drained,
        });
        world.apply(Step::Flush);
        write_frames(&mut world, 4);
        let frames = world
            .links
            .iter()
            .map(|lanes| lanes[0].frames.borrow().len());
        assert_eq!(frames.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn with_no_link_a_group_waits_and_then_resets() {
    for (outage, end) in [(PATIENCE - 1, End::Clean), (PATIENCE, End::Reset)] {
        let mut world = moved(1);
        world.apply(Step::Cut {
            side: false,
            link: 0,
            cut: true,
        });
        write_frames(&mut world, 1);
        for side in [false, true] {
            world.apply(Step::Fail { side, link: 0 });
        }
        world.wait(outage);
        world.conclude();
        assert_eq!(world.hosts[1].programs[0].end.get(), Some(end));
    }
}
