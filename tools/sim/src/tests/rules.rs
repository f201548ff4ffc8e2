// SPDX-License-Identifier: GPL-2.0

//! Grants, bursts, timers and the state table.

use super::strategies::seeded;
use crate::abi::{Access, Key, QpAttributes, QpState};
use crate::engine::{rnr_delay, Allowed, Burst, Grant, Queue, Retries, Rows};
use proptest::prelude::*;

/// `enum ib_rnr_timeout` of `include/rdma/ib_verbs.h`, whose names give milliseconds.
const RNR_TIMERS: &str = "655_36 000_01 000_02 000_03 000_04 000_06 000_08 000_12 \
    000_16 000_24 000_32 000_48 000_64 000_96 001_28 001_92 002_56 003_84 005_12 007_68 \
    010_24 015_36 020_48 030_72 040_96 061_44 081_92 122_88 163_84 245_76 327_68 491_52";

#[test]
fn rnr_delays_are_the_kernels() {
    let nanoseconds = |name: &str| name.replace('_', "").parse::<u64>().unwrap() * 10_000;
    let expected: Vec<_> = RNR_TIMERS.split(' ').map(nanoseconds).collect();
    assert_eq!((0..32).map(rnr_delay).collect::<Vec<_>>(), expected);
}

fn retries(timeout: u8, retry_count: u8, rnr_retry: u8) -> Retries {
    let mut retries = Retries::default();
    retries.configure(&QpAttributes {
        timeout,
        retry_count,
        rnr_retry,
        ..Default::default()
    });
    retries
}

#[test]
fn the_time_out_is_the_ibas_with_a_floor() {
    let timeouts = [0, 1, 14, 31].map(|exponent| retries(exponent, 0, 0).timeout());
    assert_eq!(
        timeouts,
        [
            None,
            Some(8_000_000),
            Some(67_108_864),
            Some(8_796_093_022_208)
        ]
    );
}

#[test]
fn progress_gives_every_retry_back() {
    for limit in 0..=7 {
        let mut retries = retries(14, limit, limit);
        for _ in 0..2 {
            assert_eq!((0..1000).filter(|_| retries.retry()).count(), limit.into());
            let expected = if limit == 7 { 1000 } else { limit.into() };
            assert_eq!((0..1000).filter(|_| retries.retry_rnr()).count(), expected);
            retries.progress();
        }
    }
}

#[test]
fn each_state_allows_what_the_iba_says() {
    use QpState::*;
    let states = |test: fn(Allowed) -> bool| -> Vec<_> {
        (0..256)
            .filter_map(QpState::from_raw)
            .filter(|&state| test(Allowed::by(state)))
            .collect()
    };
    assert_eq!(
        states(|row| row.send == Queue::Closed),
        [Reset, Init, ReadyToReceive]
    );
    assert_eq!(states(|row| row.send == Queue::Running), [ReadyToSend]);
    assert_eq!(states(|row| row.send.is_active()), [ReadyToSend, SendDrain]);
    assert_eq!(
        states(|row| row.send == Queue::Flushing),
        [SendError, Error]
    );
    assert_eq!(states(|row| row.receive == Queue::Closed), [Reset]);
    assert_eq!(
        states(|row| row.receive.is_active()),
        [ReadyToReceive, ReadyToSend, SendDrain, SendError]
    );
    assert_eq!(states(|row| row.receive == Queue::Flushing), [Error]);
}

const TRIP: u64 = 1000;
const START: u64 = 1_000_000;

/// Four doorbells that came a trip apart, the last of them at `START`, and were not held.
fn burst() -> Burst {
    let mut burst = Burst::default();
    for trips in (0..4).rev() {
        assert_eq!(burst.hold(START - trips * TRIP, TRIP, 1, trips != 0), None);
    }
    burst
}

#[test]
fn a_burst_is_held_until_one_fixed_time() {
    let mut burst = burst();
    let until = START + 8 * TRIP;
    for now in (START..until).step_by(TRIP as usize) {
        assert_eq!(burst.hold(now, TRIP, 2, true), Some(until));
    }
    assert_eq!(burst.hold(until, TRIP, 2, true), None);
    burst.released(until, TRIP);
    assert_eq!(burst.hold(until, TRIP, 1, true), Some(until + 8 * TRIP));
}

#[test]
fn a_hold_that_gathers_nothing_is_not_repeated_at_once() {
    let mut burst = burst();
    assert!(burst.hold(START, TRIP, 1, true).is_some());
    burst.released(START + 8 * TRIP, TRIP);
    let held = |step| burst.hold(START + 8 * TRIP + step, TRIP, 1, true).is_some();
    // The streak of three that it has must grow to twelve.
    assert_eq!((1..100).position(held), Some(8));
}

#[test]
fn a_program_that_waits_after_four_requests_gets_batches_of_four() {
    let mut burst = burst();
    let mut waits = 0;
    let mut now = START;
    for _ in 0..1000 {
        let holds = [1, 2, 3, 4].map(|unsent| burst.hold(now, TRIP, unsent, true));
        assert!(holds[..3].iter().all(Option::is_some));
        waits += u32::from(holds[3].is_some());
        now = holds[3].unwrap_or(now);
        burst.released(now, TRIP);
        now += 3 * TRIP;
    }
    // Once to learn it, and once for each trial of larger batches.
    assert_eq!(waits, 8);
}

#[test]
fn a_pause_a_waiter_or_a_full_train_ends_the_hold() {
    assert_eq!(burst().hold(START + 2 * TRIP, TRIP, 1, true), None);
    assert_eq!(burst().hold(START, TRIP, 1, false), None);
    assert_eq!(burst().hold(START, TRIP, 62, true), None);
}

/// Numbers near both ends of the range, where sums overflow.
fn edge() -> impl Strategy<Value = u64> {
    prop_oneof![0..16_u64, u64::MAX - 16..=u64::MAX, any::<u64>()]
}

fn grant(access: u32, address: u64, length: u64) -> Grant {
    Grant {
        key: Key(0x101),
        domain: 1,
        access: Access(access),
        address,
        length,
    }
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn no_hold_is_longer_than_half_a_millisecond(
        doorbells in prop::collection::vec((0..100_000_u64, edge(), 0..70_u32), 1..20),
    ) {
        let (mut burst, mut now) = (Burst::default(), 0);
        for (pause, trip, unsent) in doorbells {
            now += pause;
            let until = burst.hold(now, trip, unsent, true);
            prop_assert!(until.is_none_or(|until| now < until && until <= now + 500_000));
        }
    }

    #[test]
    fn each_byte_of_rows_is_located((count, width, gap) in (1..6_u32, 1..9_u32, 0..4_usize)) {
        let rows = Rows { count, width, start: gap, stride: width as usize + gap };
        let places = rows.each().flat_map(|(_, row)| row.clone().map(move |at| (at, row.end - at)));
        for (offset, place) in places.enumerate() {
            prop_assert_eq!(rows.locate(offset), place);
        }
    }

    #[test]
    fn a_grant_covers_exactly_its_range([start, size, address, length] in [edge(), edge(), edge(), edge()]) {
        let end = |start: u64, length: u64| u128::from(start) + u128::from(length);
        let inside = address >= start && end(address, length) <= end(start, size);
        prop_assert_eq!(grant(0, start, size).offset_of(address, length), inside.then(|| address - start));
    }

    #[test]
    fn a_grant_needs_its_key_its_domain_and_every_right(
        (key, domain, held, wanted) in (0x100..0x103_u32, 0..3_u64, 0..16_u32, 0..16_u32),
    ) {
        let allowed = key == 0x101 && domain == 1 && wanted & !held == 0;
        prop_assert_eq!(grant(held, 0, 0).allows(Key(key), domain, Access(wanted)), allowed);
    }
}
