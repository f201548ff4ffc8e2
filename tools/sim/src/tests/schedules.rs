// SPDX-License-Identifier: GPL-2.0

//! Random schedules between two hosts.

use super::strategies::{bad_weather, faulty_scenario, long_scenario, scenario, seeded};
use crate::abi::{QpType, Status};
use crate::engine::Counter;
use crate::model::qp::Effect;
use crate::simulator::{Outcome, Scenario, Weather, MILLISECOND};
use proptest::prelude::*;

fn with_receives_ready(mut scenario: Scenario) -> Scenario {
    scenario
        .steps
        .iter_mut()
        .flatten()
        .for_each(|step| step.receive_delay = 0);
    scenario
}

/// Gives each message a place of its own, and makes it one that `qp_type` can carry.
fn unreliable_scenario() -> impl Strategy<Value = Scenario> {
    prop_oneof![3 => scenario(QpType::Uc), 1 => scenario(QpType::Ud)].prop_map(|mut scenario| {
        for steps in &mut scenario.steps {
            let mut offset = 0;
            for step in steps {
                if scenario.qp_type.is_datagram() {
                    step.length %= scenario.mtu + 1;
                }
                step.offset = offset;
                offset += step.length + 1;
            }
        }
        with_receives_ready(scenario)
    })
}

/// Every request succeeded, and each message that arrived is one that was sent, and whole.
fn assert_whole_or_absent(outcome: &Outcome, side: usize) {
    let (script, peer) = (&outcome.scripts[side], &outcome.hosts[1 - side].qp);
    assert_eq!(outcome.completions(side).len(), script.requests.len());
    assert_eq!(outcome.first_error(side), None);
    for effect in &peer.effects {
        let index = script
            .effects
            .iter()
            .position(|sent| sent == effect)
            .expect("a sent message");
        if let Effect::Wrote(_) = effect {
            let mut requests = script.requests.iter();
            let target = &requests
                .find(|request| request.effects.contains(&index))
                .unwrap()
                .target;
            assert!(
                peer.memory.bytes[target.clone()]
                    == outcome.expected[1 - side].bytes[target.clone()]
            );
        }
    }
    outcome.assert_confined(side);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn survivable_faults_change_no_result(scenario in scenario(QpType::Rc), weather in bad_weather()) {
        Scenario { weather, ..scenario }.run().assert_exact();
    }

    #[test]
    fn long_queues_survive_too(scenario in long_scenario(), weather in bad_weather()) {
        Scenario { weather, ..scenario }.run().assert_exact();
    }

    #[test]
    fn a_clean_link_sees_no_packet_twice(scenario in scenario(QpType::Rc)) {
        let outcome = with_receives_ready(scenario).run();
        outcome.assert_exact();
        for side in 0..2 {
            prop_assert_eq!(outcome.counter(side, Counter::Retransmissions), 0);
            prop_assert_eq!(outcome.counter(side, Counter::DuplicateRequest), 0);
            prop_assert_eq!(outcome.links[side].sent_plainly, 0);
        }
    }

    #[test]
    fn a_clean_link_needs_no_timer(scenario in scenario(QpType::Rc), marking in 0..1000_u32) {
        let weather = Weather { marking, ..scenario.weather };
        Scenario { timeout: 0, retry_count: 0, weather, ..scenario }.run().assert_exact();
    }

    #[test]
    fn a_bad_request_gets_its_status_and_touches_nothing(scenario in faulty_scenario()) {
        scenario.run().assert_exact();
    }

    #[test]
    fn a_bad_request_needs_no_timer(scenario in faulty_scenario()) {
        Scenario { timeout: 0, retry_count: 0, ..scenario }.run().assert_exact();
    }

    #[test]
    fn a_bad_request_touches_nothing_on_a_bad_link(
        scenario in faulty_scenario(),
        weather in bad_weather(),
    ) {
        let outcome = Scenario { weather, ..scenario }.run();
        outcome.assert_consistent();
        outcome.assert_carried_out(0);
        let (index, status) = outcome.first_error(0).unwrap();
        // A responder that has refused a request is silent, so its last answers can be lost.
        let unanswered = status == Status::RetriesExceeded && outcome.scripts[0].refusal.is_some();
        prop_assert!(unanswered || outcome.scripts[0].requests[index].completion == Err(status));
    }

    #[test]
    fn teardown_at_any_step_settles_both_sides(
        scenario in scenario(QpType::Rc),
        weather in bad_weather(),
        event in 0..80_u32,
    ) {
        let outcome = Scenario { weather, teardown: Some(event), ..scenario }.run();
        outcome.assert_consistent();
        prop_assert!(matches!(outcome.first_error(0), None | Some((_, Status::RetriesExceeded))));
        prop_assert!(matches!(outcome.first_error(1), None | Some((_, Status::Flushed))));
    }

    #[test]
    fn too_few_retries_fail_cleanly(
        scenario in scenario(QpType::Rc),
        weather in bad_weather(),
        (timeout, retry_count, rnr_retry) in (1..14_u8, 0..3_u8, 0..3_u8),
    ) {
        let weather = Weather { calm: Some(1000 * MILLISECOND), ..weather };
        let outcome = Scenario { weather, timeout, retry_count, rnr_retry, ..scenario }.run();
        outcome.assert_consistent();
        for (_, status) in (0..2).filter_map(|side| outcome.first_error(side)) {
            prop_assert!(matches!(status, Status::RetriesExceeded | Status::RnrRetriesExceeded));
        }
    }

    #[test]
    fn unreliable_messages_all_cross_a_clean_link(scenario in unreliable_scenario()) {
        scenario.run().assert_exact();
    }

    #[test]
    fn unreliable_messages_arrive_whole_or_not_at_all(
        scenario in unreliable_scenario(),
        weather in bad_weather(),
    ) {
        let outcome = Scenario { weather, ..scenario }.run();
        for side in 0..2 {
            assert_whole_or_absent(&outcome, side);
            if weather.duplication == 0 && weather.reordering == 0 {
                let mut sent = outcome.scripts[side].effects.iter();
                let mut arrived = outcome.hosts[1 - side].qp.effects.iter();
                prop_assert!(arrived.all(|effect| sent.any(|sent| sent == effect)));
            }
        }
    }
}
