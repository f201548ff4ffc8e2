// SPDX-License-Identifier: GPL-2.0

//! How long a stream of requests takes, and how many packets.

use crate::engine::Counter;
use crate::simulator::{Outcome, Scenario, Step, Verb, Weather, MICROSECOND, MILLISECOND};

const LINK: Weather = Weather {
    packet_time: 500,
    ..Weather::CLEAN
};
const ROUND_TRIP: u64 = 2 * LINK.latency;
const PACKETS: usize = 25_600;

fn bulk(verb: Verb, packets: usize) -> Vec<Step> {
    vec![Step::new(verb, 64 * 256); packets / 64]
}

/// Each kind of traffic, in that many packets of 256 bytes or less.
fn streams(packets: usize) -> [Vec<Step>; 5] {
    [
        bulk(Verb::Write, packets),
        bulk(Verb::Read, packets),
        vec![Step::new(Verb::Send, 64); packets],
        vec![Step::new(Verb::FetchAdd, 8); packets],
        [Step::new(Verb::Read, 1024), Step::new(Verb::Send, 1024)].repeat(packets / 8),
    ]
}

fn scenario(steps: &[Step], weather: Weather) -> Scenario {
    Scenario {
        weather,
        max_reads: 64,
        ..Scenario::of(steps.to_vec())
    }
}

fn run(steps: &[Step], weather: Weather) -> Outcome {
    let outcome = scenario(steps, weather).run();
    outcome.assert_exact();
    outcome
}

fn drops(outcome: &Outcome) -> u64 {
    outcome.links.iter().map(|link| link.dropped).sum()
}

#[test]
fn a_clean_link_is_kept_full() {
    for steps in streams(PACKETS) {
        assert!(run(&steps, LINK).duration() <= PACKETS as u64 * LINK.packet_time + 2 * ROUND_TRIP);
    }
}

#[test]
fn small_messages_share_acknowledgements() {
    let outcome = run(&vec![Step::new(Verb::Send, 64); PACKETS], LINK);
    let acknowledgements = outcome.links[0].sent;
    assert!(acknowledgements < PACKETS as u64 / 16, "{acknowledgements}");
}

#[test]
fn a_loss_costs_round_trips_and_no_retry() {
    for steps in streams(PACKETS) {
        let outcome = Scenario {
            retry_count: 1,
            timeout: 20,
            ..scenario(&steps, Weather { loss: 10, ..LINK })
        }
        .run();
        outcome.assert_exact();
        assert!(drops(&outcome) > 200);
        // That includes the smaller window, and is far below one time-out in all.
        assert!(outcome.duration() < drops(&outcome) * 10 * ROUND_TRIP);
    }
}

#[test]
fn little_is_sent_again_beside_what_was_lost() {
    for (verb, towards) in [(Verb::Write, 1), (Verb::Send, 1), (Verb::Read, 0)] {
        let outcome = run(&bulk(verb, PACKETS), Weather { loss: 10, ..LINK });
        let sent = outcome.links[towards].sent;
        assert!(sent < PACKETS as u64 * 106 / 100, "{sent} for {verb:?}");
    }
}

#[test]
fn eight_qps_share_a_link_with_a_short_queue() {
    let packets = PACKETS / 8;
    for verb in [Verb::Write, Verb::Read] {
        for (packet_time, queue) in [(330_000, 15), (88_000, 58), (9_000, 58)] {
            let weather = Weather {
                packet_time,
                queue: Some(queue),
                latency: 23 * MICROSECOND,
                ..LINK
            };
            let outcomes = scenario(&bulk(verb, packets), weather).run_together(8);
            outcomes.iter().for_each(Outcome::assert_exact);
            assert!(outcomes.iter().all(|outcome| drops(outcome) > 0));
            let times = outcomes.iter().map(Outcome::duration);
            let (first, last) = (times.clone().min().unwrap(), times.max().unwrap());
            assert!(last < 2 * first, "{verb:?}, {weather:?}");
            assert!(
                last * 85 < PACKETS as u64 * packet_time * 100,
                "{verb:?}, {weather:?}"
            );
        }
    }
}

#[test]
fn a_lone_request_that_is_lost_does_not_wait_for_the_time_out() {
    let step = Step {
        pause: 20 * MILLISECOND,
        ..Step::new(Verb::Send, 8)
    };
    let outcome = run(&[step; 500], Weather { loss: 30, ..LINK });
    assert!(drops(&outcome) > 10);
    let posted = (1..).map(|index| index * step.pause);
    let mut times = outcome.hosts[0].completed_at.iter().zip(posted);
    assert!(times.all(|(completed, posted)| completed - posted < 10 * MILLISECOND));
}

#[test]
fn probes_stay_quick_under_heavy_loss() {
    for steps in streams(PACKETS / 2) {
        let outcome = run(&steps, Weather { loss: 150, ..LINK });
        let each = outcome.duration() / drops(&outcome);
        assert!(
            each < 350 * MICROSECOND,
            "{each} ns for {:?}",
            steps[0].verb
        );
    }
}

#[test]
fn a_link_that_takes_only_plain_trains_reaches_full_speed() {
    let packets = 6 * PACKETS;
    for steps in streams(packets) {
        let outcome = run(
            &steps,
            Weather {
                plain_only: true,
                ..LINK
            },
        );
        let last_quarter = outcome.duration() - outcome.hosts[0].completed_at[steps.len() * 3 / 4];
        assert!(last_quarter <= packets as u64 / 4 * LINK.packet_time);
        assert!(outcome.counter(0, Counter::Retransmissions) < 20);
    }
}

#[test]
fn rare_loss_leaves_many_trains_in_the_fast_form() {
    let outcome = run(&bulk(Verb::Write, PACKETS), Weather { loss: 1, ..LINK });
    let link = &outcome.links[1];
    assert!((1..link.sent * 2 / 3).contains(&link.sent_plainly));
}

#[test]
fn congestion_marks_slow_the_sender() {
    for steps in streams(PACKETS) {
        let marked = run(
            &steps,
            Weather {
                marking: 100,
                ..LINK
            },
        );
        assert!(marked.duration() > 2 * run(&steps, LINK).duration());
        assert_eq!(marked.counter(0, Counter::Retransmissions), 0);
        assert!(
            marked.counter(1, Counter::SentCongestion)
                <= marked.duration() / (50 * MICROSECOND) + 1
        );
    }
}

#[test]
fn a_stray_ack_does_not_split_the_stream() {
    let outcome = run(
        &bulk(Verb::Write, PACKETS),
        Weather {
            duplication: 10,
            ..LINK
        },
    );
    let duplicates = outcome.counter(1, Counter::DuplicateRequest);
    assert!(outcome.links[0].sent <= PACKETS as u64 / 64 + 2 * duplicates);
}

#[test]
fn a_burst_on_a_gigabit_link_is_not_taken_for_lost() {
    let small = Step {
        pause: 20 * MILLISECOND,
        ..Step::new(Verb::Send, 8)
    };
    let steps = [vec![small; 30], vec![Step::new(Verb::Write, 1 << 20)]].concat();
    let weather = Weather {
        packet_time: 4096 * 8,
        ..LINK
    };
    let outcome = Scenario {
        mtu: 4096,
        ..scenario(&steps.repeat(3), weather)
    }
    .run();
    outcome.assert_exact();
    assert_eq!(outcome.counter(0, Counter::Retransmissions), 0);
}

#[test]
fn probes_stop_once_a_long_round_trip_is_known() {
    for steps in streams(PACKETS / 4) {
        let outcome = run(
            &steps,
            Weather {
                latency: 10 * MILLISECOND,
                ..LINK
            },
        );
        assert!(outcome.counter(0, Counter::Retransmissions) <= 2);
    }
}
