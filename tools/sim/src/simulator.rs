// SPDX-License-Identifier: GPL-2.0

//! Two hosts, each with one QP, joined by a faulty link and driven by a fake clock.

mod host;
mod link;
mod script;
mod step;
mod verdict;

pub(crate) use host::{Host, Pace};
pub(crate) use link::{Link, Weather};
pub(crate) use script::Script;
pub(crate) use step::{Fault, Step, Verb};

use crate::abi::{QpAttributes, QpType, Qpn};
use crate::model::{memory::Memory, qp};

pub(crate) const MICROSECOND: u64 = 1_000;
pub(crate) const MILLISECOND: u64 = 1_000_000;
/// A run that needs more has a livelock.
const MAX_EVENTS: u32 = 2_000_000;

/// Everything that decides a run.
#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub(crate) seed: u64,
    pub(crate) qp_type: QpType,
    /// Whether the kernel posts, which decides between registering and binding.
    pub(crate) kernel: bool,
    pub(crate) mtu: u32,
    pub(crate) first_psns: [u32; 2],
    pub(crate) send_depth: u32,
    pub(crate) max_reads: u8,
    pub(crate) timeout: u8,
    pub(crate) retry_count: u8,
    pub(crate) rnr_retry: u8,
    pub(crate) min_rnr_timer: u8,
    pub(crate) steps: [Vec<Step>; 2],
    pub(crate) weather: Weather,
    pub(crate) pace: Pace,
    /// The event before which the second host's QP is torn down.
    pub(crate) teardown: Option<u32>,
}

impl Scenario {
    /// The first host posts `steps` on an RC QP, over a clean link.
    pub(crate) fn of(steps: impl IntoIterator<Item = Step>) -> Self {
        Self {
            seed: 1,
            qp_type: QpType::Rc,
            kernel: false,
            mtu: 256,
            first_psns: [0xff_ff00, 7],
            send_depth: 128,
            max_reads: 16,
            timeout: 14,
            retry_count: 7,
            rnr_retry: 7,
            min_rnr_timer: 12,
            steps: [steps.into_iter().collect(), Vec::new()],
            weather: Weather::CLEAN,
            pace: Pace::FREE,
            teardown: None,
        }
    }

    fn attributes(&self, side: usize) -> QpAttributes {
        QpAttributes {
            send_depth: self.send_depth,
            peer: qpn(1 - side),
            mtu: self.mtu,
            send_psn: self.first_psns[side],
            receive_psn: self.first_psns[1 - side],
            timeout: self.timeout,
            retry_count: self.retry_count,
            rnr_retry: self.rnr_retry,
            min_rnr_timer: self.min_rnr_timer,
            max_reads_out: self.max_reads,
            max_reads_in: self.max_reads,
            ..QpAttributes::default()
        }
    }

    /// Runs until nothing more can happen.
    pub(crate) fn run(&self) -> Outcome {
        self.run_together(1).remove(0)
    }

    /// Runs `count` pairs of hosts, whose packets all take turns on one link each way.
    pub(crate) fn run_together(&self, count: u64) -> Vec<Outcome> {
        let mut pairs: Vec<_> = (0..count)
            .map(|index| self.start(self.seed.wrapping_add(index)))
            .collect();
        crate::shelf::REFUSAL_INTERVAL.set(self.pace.shortage);
        let mut busy_until = [0; 2];
        let mut now = 0;
        for event in 0.. {
            assert!(event < MAX_EVENTS, "the run does not end");
            if self.teardown == Some(event) {
                pairs[0].hosts[1].tear_down();
            }
            let events = pairs.iter().enumerate().flat_map(|(index, pair)| {
                (0..2).flat_map(move |side| {
                    let times = [
                        pair.hosts[side].next_event(),
                        pair.links[side].next_arrival(),
                    ];
                    let times = times.into_iter().flatten();
                    times.map(move |time| (time, index, side))
                })
            });
            let Some((time, index, side)) = events.min() else {
                break;
            };
            now = time.max(now);
            let Outcome { hosts, links, .. } = &mut pairs[index];
            let train = hosts[side].run(now, &mut links[side]);
            links[1 - side].carry(now, train, &mut busy_until[1 - side]);
        }
        pairs
    }

    fn start(&self, seed: u64) -> Outcome {
        let mut random = fastrand::Rng::with_seed(seed);
        let initial = [0, 1].map(|side| {
            let local = self.steps[side].iter().map(Step::bytes).sum::<u32>();
            let shared = self.steps[1 - side]
                .iter()
                .map(Step::end)
                .max()
                .unwrap_or(0);
            Memory::random(
                random.u64(..),
                local as usize,
                shared.next_multiple_of(8) as usize,
            )
        });
        let mut expected = initial.clone();
        let mut scripts = [0, 1].map(|side| Script::write(self, side, &mut expected));
        let hosts = [0, 1].map(|side| {
            let qp = qp::Qp::new(initial[side].clone(), qp::limits(self.qp_type, self.kernel));
            let mut host = Host::new(
                qpn(side),
                qp,
                &self.attributes(side),
                self.pace,
                random.fork(),
            );
            host.sends = std::mem::take(&mut scripts[side].sends);
            host.receives = std::mem::take(&mut scripts[1 - side].receives);
            host
        });
        // Each host reads from the link with its own number.
        let links = [0, 1].map(|_| Link::new(self.weather, random.fork()));
        Outcome {
            hosts,
            links,
            scripts,
            initial,
            expected,
        }
    }
}

pub(crate) fn qpn(side: usize) -> Qpn {
    Qpn::new(0x11 + side as u32)
}

/// What happened in a run, beside what should have.
pub(crate) struct Outcome {
    pub(crate) hosts: [Host; 2],
    /// The link towards each host.
    pub(crate) links: [Link; 2],
    pub(crate) scripts: [Script; 2],
    pub(crate) initial: [Memory; 2],
    pub(crate) expected: [Memory; 2],
}
