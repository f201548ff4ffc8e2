// SPDX-License-Identifier: GPL-2.0

//! One direction of the network.

use super::{MICROSECOND, MILLISECOND};
use crate::model::train::Train;
use std::{cmp::Reverse, collections::BinaryHeap};

/// How a link treats packets. Chances are per thousand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Weather {
    pub(crate) latency: u64,
    /// How long each packet occupies the link.
    pub(crate) packet_time: u64,
    /// How many packets can wait for the link before it drops the next.
    pub(crate) queue: Option<u64>,
    pub(crate) loss: u32,
    pub(crate) duplication: u32,
    /// The chance that a packet is held up for as long as `jitter`, so that others overtake it.
    pub(crate) reordering: u32,
    pub(crate) jitter: u64,
    /// The chance of a congestion mark.
    pub(crate) marking: u32,
    /// Faults stop for this long, after lasting as long. That makes any loss survivable.
    pub(crate) calm: Option<u64>,
    /// Whether it drops all that is not sent plainly.
    pub(crate) plain_only: bool,
}

impl Weather {
    pub(crate) const CLEAN: Self = Self {
        latency: 10 * MICROSECOND,
        packet_time: 0,
        queue: None,
        loss: 0,
        duplication: 0,
        reordering: 0,
        jitter: MILLISECOND,
        marking: 0,
        calm: None,
        plain_only: false,
    };
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Delivery {
    time: u64,
    number: u64,
    pub(crate) marked: bool,
    pub(crate) packet: Vec<u8>,
}

pub(crate) struct Link {
    weather: Weather,
    random: fastrand::Rng,
    travelling: BinaryHeap<Reverse<Delivery>>,
    pub(crate) sent: u64,
    pub(crate) sent_plainly: u64,
    pub(crate) dropped: u64,
}

impl Link {
    pub(super) fn new(weather: Weather, random: fastrand::Rng) -> Self {
        Self {
            weather,
            random,
            travelling: BinaryHeap::new(),
            sent: 0,
            sent_plainly: 0,
            dropped: 0,
        }
    }

    fn happens(&mut self, now: u64, chance: u32) -> bool {
        let calm = self.weather.calm.is_some_and(|calm| now / calm % 2 == 1);
        chance != 0 && !calm && self.random.u32(..1000) < chance
    }

    /// `busy_until` is when the link will have sent all that waits for it.
    pub(super) fn carry(&mut self, now: u64, train: Train, busy_until: &mut u64) {
        let weather = self.weather;
        for packet in train.packets {
            self.sent += 1;
            self.sent_plainly += u64::from(train.plain);
            let longest_wait = weather.queue.map(|queue| queue * weather.packet_time);
            if longest_wait.is_some_and(|wait| *busy_until > now + wait) {
                self.dropped += 1;
                continue;
            }
            *busy_until = now.max(*busy_until) + weather.packet_time;
            if (weather.plain_only && !train.plain) || self.happens(now, weather.loss) {
                self.dropped += 1;
                continue;
            }
            if self.happens(now, weather.duplication) {
                self.launch(now, *busy_until, packet.clone());
            }
            self.launch(now, *busy_until, packet);
        }
    }

    fn launch(&mut self, now: u64, sent: u64, packet: Vec<u8>) {
        let mut time = sent + self.weather.latency;
        if self.happens(now, self.weather.reordering) {
            time += self.random.u64(..=self.weather.jitter);
        }
        let marked = self.happens(now, self.weather.marking);
        self.travelling.push(Reverse(Delivery {
            time,
            number: self.sent,
            marked,
            packet,
        }));
    }

    pub(super) fn next_arrival(&self) -> Option<u64> {
        self.travelling.peek().map(|next| next.0.time)
    }

    pub(super) fn take_arrived(&mut self, now: u64) -> Option<Delivery> {
        self.next_arrival().filter(|&time| time <= now)?;
        self.travelling.pop().map(|next| next.0)
    }
}
