// SPDX-License-Identifier: GPL-2.0

//! Draws scenarios.

use crate::abi::QpType;
use crate::simulator::{Fault, Pace, Scenario, Step, Verb, Weather, MICROSECOND, MILLISECOND};
use proptest::{option, prelude::*, sample::select, test_runner::RngSeed};

/// The same cases in every run, unless `PROPTEST_RNG_SEED` or `PROPTEST_CASES` says otherwise.
pub(super) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(4791),
        failure_persistence: None,
        max_shrink_iters: 4000,
        ..ProptestConfig::default()
    }
}

/// Mostly zero.
fn sometimes(most: u64) -> impl Strategy<Value = u64> {
    (0..4, 0..=most).prop_map(|(choice, value)| if choice == 3 { value } else { 0 })
}

fn chance(most: u64) -> impl Strategy<Value = u32> {
    (any::<bool>(), 0..=most as u32).prop_map(|(on, chance)| chance * u32::from(on))
}

/// Lengths around the multiples of the MTU, and now and then one beyond the largest window.
fn length(mtu: u32) -> impl Strategy<Value = u32> {
    (0..32, 0..5_u32, 0..mtu, 0..80_000_u32).prop_map(move |(choice, packets, part, long)| {
        match choice {
            0..8 => part % 64,
            8..16 => (packets * mtu + part % 3).saturating_sub(1),
            16..31 => packets * mtu + part,
            _ => long,
        }
    })
}

fn step(verbs: &'static [Verb], mtu: u32) -> impl Strategy<Value = Step> {
    let times = (sometimes(100 * MICROSECOND), sometimes(500 * MICROSECOND));
    (select(verbs), length(mtu), 0..2 * mtu, 0..32_u8, times).prop_map(
        |(verb, length, offset, bits, (pause, receive_delay))| Step {
            offset,
            fence: bits >= 28,
            solicited: bits & 1 != 0,
            inline: bits & 2 != 0,
            pause,
            receive_delay,
            ..Step::new(verb, length)
        },
    )
}

pub(super) fn clean_weather() -> impl Strategy<Value = Weather> {
    (1..300 * MICROSECOND, sometimes(2 * MICROSECOND)).prop_map(|(latency, packet_time)| Weather {
        latency,
        packet_time,
        ..Weather::CLEAN
    })
}

/// Any fault, in storms that are shorter than the retries of [`scenario`] last.
pub(super) fn bad_weather() -> impl Strategy<Value = Weather> {
    let loss = prop_oneof![8 => chance(100), 4 => chance(500), 1 => Just(1000)];
    let jitter = select(&[10 * MICROSECOND, MILLISECOND, 20 * MILLISECOND][..]);
    let faults = (loss, chance(200), chance(300), jitter, chance(200), 0..16);
    (clean_weather(), faults).prop_map(
        |(weather, (loss, duplication, reordering, jitter, marking, choice))| Weather {
            loss,
            duplication,
            reordering,
            jitter,
            marking,
            calm: Some(150 * MILLISECOND),
            plain_only: choice == 15,
            ..weather
        },
    )
}

fn pace() -> impl Strategy<Value = Pace> {
    let limit = || option::weighted(0.4, 1..20_u32);
    (limit(), limit(), limit(), limit(), limit()).prop_map(
        |(packets_in, packets_out, requests, shortage, pages)| Pace {
            packets_in,
            packets_out,
            requests,
            shortage,
            pages,
        },
    )
}

/// Good requests from both hosts, over a clean link.
pub(super) fn scenario(qp_type: QpType) -> impl Strategy<Value = Scenario> {
    let verbs = match qp_type {
        QpType::Rc => Verb::RC,
        QpType::Uc => Verb::UC,
        QpType::Ud | QpType::Gsi => Verb::UD,
    };
    let with_mtu = |mtu| {
        let steps = |count| prop::collection::vec(step(verbs, mtu), count);
        (Just(mtu), steps(1..14), steps(0..5))
    };
    let traffic = prop_oneof![
        4 => with_mtu(256),
        1 => with_mtu(512),
        1 => with_mtu(1024),
        1 => with_mtu(2048),
        1 => with_mtu(4096),
    ];
    let psn = || prop_oneof![0..1_u32 << 24, 0xff_ffe0..1_u32 << 24];
    let max_reads = select(&[1_u8, 2, 3, 16][..]);
    let settings = (
        any::<u64>(),
        any::<bool>(),
        [psn(), psn()],
        select(&[1_u32, 7, 128, 1023][..]),
        max_reads,
        5..15_u8,
    );
    (traffic, settings, pace(), clean_weather()).prop_map(
        move |(traffic, settings, pace, weather)| {
            let (mtu, first, second) = traffic;
            let (seed, kernel, first_psns, send_depth, max_reads, min_rnr_timer) = settings;
            Scenario {
                seed,
                qp_type,
                kernel,
                mtu,
                first_psns,
                send_depth,
                max_reads,
                min_rnr_timer,
                steps: [first, second],
                weather,
                pace,
                ..Scenario::of([])
            }
        },
    )
}

/// More requests than may be in flight, posted at once.
pub(super) fn long_scenario() -> impl Strategy<Value = Scenario> {
    (scenario(QpType::Rc), 10..60_usize).prop_map(|(mut scenario, repeats)| {
        for steps in &mut scenario.steps {
            for step in steps.iter_mut() {
                step.pause = 0;
                step.length %= 8 * scenario.mtu;
            }
            *steps = steps.repeat(repeats);
        }
        scenario
    })
}

/// Requests from the first host alone, one of which is bad.
pub(super) fn faulty_scenario() -> impl Strategy<Value = Scenario> {
    let indices = any::<[prop::sample::Index; 2]>();
    (scenario(QpType::Rc), indices).prop_map(|(mut scenario, [step, fault])| {
        scenario.steps[1].clear();
        let step = step.get_mut(&mut scenario.steps[0]);
        let faults: Vec<_> = Fault::ALL
            .iter()
            .filter(|fault| fault.suits(step.verb))
            .collect();
        step.fault = Some(**fault.get(&faults));
        scenario
    })
}
