// SPDX-License-Identifier: GPL-2.0

//! What a group holds is bounded in size and in time.

use super::{moved, write_frames};
use crate::{
    program::Program,
    protocol::{
        frame::MAX_BODY,
        group::IDLE_LIMIT,
        link::DEPTH,
        stream::{FIRST_WINDOW, OVERHEAD, SEND_LIMIT},
        streams::LEFTOVER_BUDGET,
    },
    uapi::Cause,
    world::{Step, World, PATIENCE},
};
use std::collections::VecDeque;

fn idle(world: &mut World, millis: u64) {
    for _ in 0..millis / 500 {
        world.wait(500);
        world.apply(Step::Flush);
    }
}

#[test]
fn a_stream_that_is_not_read_holds_one_window_and_one_send_queue() {
    for len in [1, MAX_BODY] {
        let mut world = moved(1);
        for _ in 0..6000 {
            world.call(false, 0, |program, engine, now| {
                program.write(engine, len, now)
            });
            world.apply(Step::Flush);
        }
        let messages = FIRST_WINDOW / (len + OVERHEAD) + SEND_LIMIT.div_ceil(len + OVERHEAD);
        assert_eq!(world.hosts[0].programs[0].written.get(), messages * len);

        // Reading must wake the writer.
        for _ in 0..300 {
            world.read_everything();
            world.apply(Step::Flush);
        }
        world.call(false, 0, |program, engine, now| {
            program.write(engine, len, now)
        });
        assert_eq!(
            world.hosts[0].programs[0].written.get(),
            (messages + 1) * len
        );
    }
}

/// Keeps a stream busy for a second on a link that takes `pace` ms for each frame, and `delay`
/// ms to return credit. Returns the frames that it carried in the second half, and the most that
/// it held then.
fn load_a_link(pace: u64, delay: u64) -> (usize, usize) {
    let mut world = moved(1);
    let (mut carried, mut held, mut returning) = (0, 0, VecDeque::new());
    let [out, back] = world.links[0].clone();
    for millis in 0..1000 {
        write_frames(&mut world, 16);
        if millis == 500 {
            (carried, held) = (0, 0);
        }
        held = held.max(out.frames.borrow().len());
        carried += usize::from(millis % pace == 0 && world.deliver(false, 0));
        world.read_everything();
        returning.push_back(back.frames.take());
        if millis >= delay {
            back.frames.replace(returning.pop_front().unwrap());
            while world.deliver(true, 0) {}
        }
        world.wait(1);
        returning
            .back_mut()
            .into_iter()
            .for_each(|last| last.extend(back.frames.take()));
    }
    (carried, held)
}

#[test]
fn a_slow_link_is_kept_busy_with_a_short_queue() {
    let (carried, held) = load_a_link(4, 0);
    assert_eq!(carried, 125);
    assert!(held < usize::from(DEPTH / 2), "it held {held} frames");
}

#[test]
fn a_long_link_gets_more_than_the_least_limit() {
    let (carried, _) = load_a_link(1, 15);
    assert!(carried > 480, "it carried {carried} frames of 500");
}

#[test]
fn leftovers_last_for_twice_the_time_out() {
    let mut world = moved(1);
    write_frames(&mut world, 10);
    world.apply(Step::Close {
        side: false,
        connection: 0,
    });
    let is_reset = |world: &World| world.hosts[1].engine.stream(2).unwrap().is_reset();
    idle(&mut world, 2 * PATIENCE - 1000);
    assert!(!is_reset(&world));
    idle(&mut world, 2000);
    assert!(is_reset(&world));
    assert_eq!(world.hosts[0].engine.stream_count(), 0);
}

#[test]
fn leftovers_beyond_the_budget_are_reset() {
    let mut world = World::new(1);
    let each = SEND_LIMIT.next_multiple_of(MAX_BODY + OVERHEAD);
    for number in 0..(LEFTOVER_BUDGET / each + 5) as u16 {
        world.hosts[0].programs[0] = Program::new(100 + number, true);
        world.hosts[1].programs[0] = Program::new(100 + number, false);
        world.apply(Step::Offer { connection: 0 });
        world.apply(Step::Flush);
        write_frames(&mut world, 4);
        world.apply(Step::Flush);
        write_frames(&mut world, 20);
        world.apply(Step::Close {
            side: false,
            connection: 0,
        });
    }
    assert_eq!(world.hosts[0].engine.stream_count(), LEFTOVER_BUDGET / each);
}

#[test]
fn only_a_group_without_streams_ends_of_idleness() {
    for (mut world, expected) in [(World::new(1), Some(Cause::Idle)), (moved(1), None)] {
        idle(&mut world, IDLE_LIMIT + 2000);
        assert_eq!(world.hosts[0].engine.ended(), expected);
    }
}
