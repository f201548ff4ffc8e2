// SPDX-License-Identifier: GPL-2.0

//! Drives the engines of one QP as the kernel does, and checks their deadlines after each run.

use super::{Link, MICROSECOND};
use crate::abi::{QpAttributes, QpType, Qpn};
use crate::engine::{Arrival, ReceiveQueue, Refusal, Rows};
use crate::model::{
    qp::Qp,
    requester::{ready_requester, Requester},
    train::{parse, Train},
    work::Work,
};
use crate::transport::{
    packet::{Body, Header, Middles},
    Resource, Responder, UnreliableRequester, UnreliableResponder,
};
use std::collections::VecDeque;

/// How soon a run that was cut short goes on.
const RESUME: u64 = MICROSECOND;

/// The most that one run may do. Each run draws its own limits below these.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    pub(crate) packets_in: Option<u32>,
    pub(crate) packets_out: Option<u32>,
    pub(crate) requests: Option<u32>,
    /// One packet in so many finds no memory to wait in beyond a gap.
    pub(crate) shortage: Option<u32>,
    /// Accesses to memory before one meets a page fault.
    pub(crate) pages: Option<u32>,
}

impl Pace {
    pub(crate) const FREE: Self = Self {
        packets_in: None,
        packets_out: None,
        requests: None,
        shortage: None,
        pages: None,
    };
}

enum Engines {
    Reliable(Box<Requester>, Box<Responder<Vec<Resource>>>),
    Unreliable(UnreliableRequester, UnreliableResponder),
    TornDown,
}

pub(crate) struct Host {
    pub(crate) qp: Qp,
    /// When each request completed.
    pub(crate) completed_at: Vec<u64>,
    /// What the program has yet to post, and when.
    pub(super) sends: VecDeque<(u64, Work)>,
    pub(super) receives: VecDeque<(u64, u32)>,
    qpn: Qpn,
    engines: Engines,
    /// The packets that wait for a page: requests, and responses.
    backlogs: [VecDeque<Vec<u8>>; 2],
    waits_for_ever: bool,
    wake: Option<u64>,
    pace: Pace,
    random: fastrand::Rng,
}

impl Host {
    pub(super) fn new(
        qpn: Qpn,
        qp: Qp,
        attributes: &QpAttributes,
        pace: Pace,
        random: fastrand::Rng,
    ) -> Self {
        let engines = if qp.limits.qp_type == QpType::Rc {
            let resources = vec![Resource::default(); attributes.max_reads_in.into()];
            Engines::Reliable(
                Box::new(ready_requester(attributes)),
                Box::new(Responder::new(attributes, resources)),
            )
        } else {
            Engines::Unreliable(
                UnreliableRequester::new(qpn, attributes),
                UnreliableResponder::new(attributes),
            )
        };
        Self {
            qp,
            completed_at: Vec::new(),
            sends: VecDeque::new(),
            receives: VecDeque::new(),
            qpn,
            engines,
            backlogs: Default::default(),
            waits_for_ever: attributes.timeout == 0,
            wake: None,
            pace,
            random,
        }
    }

    pub(super) fn tear_down(&mut self) {
        self.engines = Engines::TornDown;
        self.wake = None;
        self.qp.enter_error();
    }

    pub(super) fn next_event(&self) -> Option<u64> {
        let post = self.sends.front().map(|send| send.0);
        post.into_iter().chain(self.wake).min()
    }

    fn draw(&mut self, least: u32, most: Option<u32>) -> u32 {
        most.map_or(u32::MAX, |most| self.random.u32(least..=most))
    }

    /// Posts what is due, takes the packets that have arrived, and polls.
    pub(super) fn run(&mut self, now: u64, link: &mut Link) -> Train {
        while self.sends.front().is_some_and(|send| send.0 <= now) {
            self.qp.post(self.sends.pop_front().unwrap().1);
        }
        while self
            .receives
            .front()
            .is_some_and(|receive| receive.0 <= now)
        {
            self.qp
                .receives
                .push_back(self.receives.pop_front().unwrap().1);
        }
        self.qp.budget = self.draw(0, self.pace.requests);
        // A fault ends sooner or later, and then all the pages of a row are there.
        let served = self.qp.waiting && self.random.bool();
        self.qp.present = self.draw(0, self.pace.pages.filter(|_| !served));
        (self.qp.out_of_budget, self.qp.waiting) = (false, false);
        let mut train = Train::with_room(self.draw(0, self.pace.packets_out) as usize);
        let was_stopped = self.qp.failed;
        for half in 0..2 {
            while let Some(packet) = self.backlogs[half].pop_front() {
                let (header, data) = parse(&packet);
                if !self.handle(now, &header, data, false, &mut train) {
                    self.backlogs[half].push_front(packet);
                    break;
                }
            }
        }
        for _ in 0..self.draw(1, self.pace.packets_in) {
            let Some(delivery) = link.take_arrived(now) else {
                break;
            };
            let (header, data) = parse(&delivery.packet);
            assert_eq!(header.destination, self.qpn);
            let half = usize::from(header.body.is_response());
            if !self.backlogs[half].is_empty()
                || !self.handle(now, &header, data, delivery.marked, &mut train)
            {
                self.backlogs[half].push_back(delivery.packet);
            }
        }
        let deadline = self.poll(now, &mut train);
        assert!(
            !was_stopped || train.packets.is_empty(),
            "a packet after a stop"
        );
        let cut_short = train.overflowed || self.qp.out_of_budget || self.qp.waiting;
        self.check_deadline(now, deadline, cut_short);
        self.wake = if cut_short {
            Some(now + RESUME)
        } else {
            deadline
        };
        self.completed_at.resize(self.qp.completions.len(), now);
        train
    }

    /// Whether the requester and the responder are called. After a stop the core calls neither,
    /// but the one that caused it is, to see that it stays silent.
    fn gates(&self) -> (bool, bool) {
        let refused = !self.qp.refusals.is_empty();
        (!self.qp.failed || !refused, !self.qp.failed || refused)
    }

    /// `false` if the packet has to wait.
    fn handle(
        &mut self,
        now: u64,
        header: &Header,
        data: &[u8],
        marked: bool,
        train: &mut Train,
    ) -> bool {
        let (requester_runs, responder_runs) = self.gates();
        let qp = &mut self.qp;
        // The kernel offers a row when middle packets happen to lie side by side.
        let row = Rows {
            count: 1,
            width: data.len() as u32,
            start: 0,
            stride: data.len(),
        };
        let as_row = Middles::starting_with(header).is_some() && self.random.bool();
        match &mut self.engines {
            Engines::Reliable(requester, _) if header.body.is_response() && requester_runs => {
                if marked && matches!(header.body, Body::ReadResponse(..)) {
                    requester.congested();
                }
                (as_row && requester.handle_rows(now, header, data, row, qp))
                    || requester.handle(now, header, data, qp)
            }
            Engines::Reliable(_, responder) if !header.body.is_response() && responder_runs => {
                if marked {
                    responder.congested(now);
                }
                (as_row && responder.handle_rows(header, data, row, qp))
                    || responder.handle(header, data, qp, train)
            }
            Engines::Unreliable(_, responder) if !qp.failed => match header.body {
                Body::Datagram { trailer, .. } => {
                    let arrival = Arrival {
                        length: data.len() as u32,
                        trailer,
                        solicited: header.solicited,
                        written: false,
                    };
                    let placed = qp.take_receive().and_then(|()| qp.place(0, data));
                    match placed.and_then(|()| qp.finish(arrival)) {
                        Ok(()) => {}
                        Err(Refusal::Pending) => return false,
                        Err(refusal) => qp.refuse(refusal),
                    }
                    true
                }
                _ => {
                    assert!(header.unreliable && !header.ack_request);
                    (as_row && responder.handle_rows(header, data, row, qp))
                        || responder.handle(header, data, qp)
                }
            },
            _ => true,
        }
    }

    fn poll(&mut self, now: u64, train: &mut Train) -> Option<u64> {
        if let ((_, true), Engines::Reliable(_, responder)) = (self.gates(), &mut self.engines) {
            responder.poll(&mut self.qp, train);
        }
        match (self.gates(), &mut self.engines) {
            ((true, _), Engines::Reliable(requester, _)) if self.backlogs[1].is_empty() => {
                requester.poll(now, &mut self.qp, train)
            }
            (_, Engines::Unreliable(requester, _)) => {
                requester.poll(&mut self.qp, train);
                None
            }
            _ => None,
        }
    }

    fn check_deadline(&self, now: u64, deadline: Option<u64>, cut_short: bool) {
        match deadline {
            Some(deadline) => {
                assert!(!self.qp.sends.is_empty(), "a deadline with no request");
                assert!(deadline > now, "a deadline that has passed");
            }
            None => assert!(
                self.qp.sends.is_empty() || cut_short || self.waits_for_ever,
                "a request waits, and nothing will wake it"
            ),
        }
    }
}
