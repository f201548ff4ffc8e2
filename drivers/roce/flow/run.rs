// SPDX-License-Identifier: GPL-2.0

//! Gathers an engine's packets into trains, and hands those to the network stack.
//!
//! A train crosses IP, the firewall and the qdisc once. Its packets are as long as the first, but
//! for the last, which may be shorter.

use super::{source_port, Course, Egress, FlowState};
use crate::transport::{
    envelope::PORT,
    icrc::{Icrc, ICRC},
    packet::Header,
    Wire,
};
use ferrule_core::{
    engine::{Count, Counter},
    Device, Wake,
};
use ferrule_kapi::{
    abi::{Path, Qpn},
    net::{backlog_is_busy, Outgoing, Route, Spool},
    sync::SpinLockBhGuard,
    task::{current_cpu, now},
    trace,
};
use kernel::sync::rcu;

/// The most packets that receive offload would merge.
const TRAIN_PACKETS: usize = 64;
/// What is left of an IP packet's 64 KiB after the headers.
const TRAIN_BYTES: usize = 0xffff - 48;
/// What one run may send before others get their turn.
const BYTE_BUDGET: usize = 256 << 10;
/// What a trip through the network stack counts for in that budget.
const TRAIN_COST: usize = 4 << 10;
/// What a packet counts for beside its bytes, so that small ones cannot flood a backlog either.
const PACKET_COST: usize = 64;
/// How long to wait for memory, or for a queue to move.
const PAUSE: u64 = 100_000;

/// The packets at the start of the spool's room.
#[derive(Default)]
struct Train {
    packets: usize,
    bytes: usize,
    /// The length of its first packet, or 0 once a shorter one has ended it.
    open_size: usize,
    size: usize,
}

impl Train {
    fn cost(&self) -> usize {
        TRAIN_COST + self.bytes + self.packets * PACKET_COST
    }

    #[inline(always)]
    fn extend(&mut self, count: usize, size: usize) {
        // The packet that the size was chosen for may have failed before it was written.
        if self.packets == 0 {
            (self.size, self.open_size) = (size, size);
        } else if size < self.size {
            self.open_size = 0;
        }
        self.packets += count;
        self.bytes += count * size;
    }
}

/// Writes the ICRC at the end of `packet`, which will have the IPv4 ID `id`.
#[inline(always)]
fn seal(packet: &mut [u8], icrc: &Icrc, id: u16, device: &Device) {
    if let Some((packet, end)) = packet.split_last_chunk_mut() {
        trace::packet_sent(device.ib(), packet);
        *end = icrc.of(packet, id);
    }
}

/// One run of an engine on a [`Flow`](super::Flow).
pub(crate) struct Run<'a> {
    egress: &'a Egress,
    flow: &'a mut FlowState,
    device: &'a Device,
    rcu: &'a rcu::Guard,
    spool: Option<SpinLockBhGuard<'a, Spool>>,
    /// When to go on, once the run has had to stop.
    blocked: Option<Wake>,
    plain: bool,
    train: Train,
    reserved: usize,
    cost: usize,
    packets: usize,
    bytes: usize,
    dropped: usize,
}

impl<'a> Run<'a> {
    #[inline]
    pub(super) fn new(
        egress: &'a Egress,
        flow: &'a mut FlowState,
        device: &'a Device,
        rcu: &'a rcu::Guard,
    ) -> Self {
        Self {
            egress,
            flow,
            device,
            rcu,
            spool: None,
            blocked: None,
            plain: false,
            train: Train::default(),
            reserved: 0,
            cost: 0,
            packets: 0,
            bytes: 0,
            dropped: 0,
        }
    }

    /// Takes this CPU's spool, unless the packets must wait.
    fn begin(&mut self) -> Result<(), Wake> {
        let here = current_cpu();
        if let Some(cpu) = self
            .flow
            .cpu
            .filter(|cpu| *cpu != here && backlog_is_busy(*cpu))
        {
            return Err(Wake::OnCpu(cpu));
        }
        if self
            .flow
            .pacer
            .as_mut()
            .is_some_and(|pacer| pacer.must_wait(self.egress))
        {
            return Err(Wake::At(now() + PAUSE));
        }
        self.spool = Some(self.egress.spools.local().try_lock().ok_or(Wake::Soon)?);
        self.flow.cpu = Some(here);
        Ok(())
    }

    /// Sends the open train, and makes room for one that starts with a packet of `size` bytes.
    #[inline(never)]
    fn start_train(&mut self, size: usize) -> Result<(), Wake> {
        if let Some(wake) = self.blocked {
            return Err(wake);
        }
        // The last train stays open, for the engine to ask for an acknowledgement in.
        if self.cost + self.train.cost() >= BYTE_BUDGET {
            return Err(Wake::Soon);
        }
        self.flush();
        if self.spool.is_none() {
            self.begin()?;
        }
        let spool = self.spool.as_mut().ok_or(Wake::Soon)?;
        let room = spool.room().len();
        // A fresh block spares a long train a cut, but a short one is not worth looking for one.
        let fresh = room < (size * TRAIN_PACKETS).min(TRAIN_BYTES - size) && spool.recycle();
        if !fresh && room < size && !spool.renew() {
            return Err(Wake::At(now() + PAUSE));
        }
        (self.train.size, self.train.open_size) = (size, size);
        Ok(())
    }

    /// Sends the open train. Without a route it is lost, as it would be on a broken link.
    fn flush(&mut self) {
        let train = core::mem::take(&mut self.train);
        if train.packets == 0 {
            return;
        }
        if self.device.is_cut_off() || self.transmit(&train).is_none() {
            self.dropped += train.packets;
        }
        self.flow.next_id = self.flow.next_id.wrapping_add(train.packets as u16);
        self.packets += train.packets;
        self.bytes += train.bytes;
        self.cost += train.cost();
    }

    #[inline]
    fn transmit(&mut self, train: &Train) -> Option<()> {
        let rcu = self.rcu;
        let course = &mut self.flow.course;
        let namespace = self.egress.namespace.try_access_with_guard(rcu)?;
        if !course
            .route
            .as_ref()
            .is_some_and(|(route, _)| route.is_current(rcu))
        {
            course.route = Route::find(namespace, &course.path, course.source_port, PORT)
                .ok()
                .map(|route| {
                    let whole = route.keeps_trains_whole(rcu);
                    (route, whole)
                });
        }
        let (route, whole) = course.route.as_ref()?;
        let mut payload = self.spool.as_mut()?.lend(train.bytes)?;
        let id = self.flow.next_id;
        let headers = course.envelope.sized(train.bytes, id);
        let packet = if train.packets == 1 {
            Outgoing::new(headers.bytes(), payload).ok()?
        } else if *whole && !self.plain {
            let mut packet = Outgoing::new(headers.bytes(), payload).ok()?;
            packet.cut_into(train.size as u16);
            packet
        } else {
            let mut packet =
                Outgoing::new(headers.bytes(), payload.split_off_front(train.size)).ok()?;
            for index in 1..train.packets {
                let next = payload.split_off_front(train.size);
                let headers = course
                    .envelope
                    .sized(next.length(), id.wrapping_add(index as u16));
                packet
                    .append(Outgoing::new(headers.bytes(), next).ok()?)
                    .ok()?;
            }
            packet
        };
        packet
            .send(
                route,
                u32::from(course.source_port).wrapping_mul(0x9e37_79b9),
                rcu,
            )
            .then_some(())
    }

    /// Ends the run, and returns when the next is due. `deadline` is the engine's own.
    #[inline]
    pub(crate) fn close(mut self, deadline: Option<u64>, counters: &impl Count) -> Wake {
        if self.spool.is_some() {
            self.flush();
            counters.add(Counter::SentPackets, (self.packets - self.dropped) as u64);
            counters.add(Counter::SentBytes, self.bytes as u64);
            counters.add(Counter::SendErrors, self.dropped as u64);
            if let Some((pacer, spool)) = self.flow.pacer.as_mut().zip(self.spool.as_deref()) {
                pacer.sent(self.cost, spool);
            }
            // A route holds up the removal of its namespace, and QP1 outlives its netdev.
            if self.flow.datagrams {
                self.flow.course.route = None;
            }
        }
        match (self.blocked, deadline) {
            (Some(Wake::At(retry)), Some(deadline)) => Wake::At(retry.min(deadline)),
            (Some(wake), _) => wake,
            (None, deadline) => deadline.into(),
        }
    }
}

impl Wire for Run<'_> {
    #[inline(always)]
    fn reserve(&mut self, length: usize) -> Option<&mut [u8]> {
        let size = length + ICRC;
        let end = self.train.bytes + size;
        let joins = size <= self.train.open_size
            && self.train.packets < TRAIN_PACKETS
            && end <= TRAIN_BYTES
            && self
                .spool
                .as_mut()
                .is_some_and(|spool| end <= spool.room().len());
        if !joins {
            self.start_train(size)
                .map_err(|wake| self.blocked = Some(wake))
                .ok()?;
        }
        self.reserved = length;
        self.spool
            .as_mut()?
            .room()
            .get_mut(self.train.bytes..)?
            .get_mut(..length)
    }

    #[inline(always)]
    fn commit(&mut self) {
        let size = self.reserved + ICRC;
        let room = self
            .spool
            .as_mut()
            .and_then(|spool| spool.room().get_mut(self.train.bytes..)?.get_mut(..size));
        if let Some(packet) = room {
            let id = self.flow.next_id.wrapping_add(self.train.packets as u16);
            seal(packet, &self.flow.course.icrc, id, self.device);
            self.train.extend(1, size);
        }
    }

    fn reserve_many(&mut self, length: usize, most: u32) -> Option<(&mut [u8], usize)> {
        self.reserve(length)?;
        let (size, train) = (length + ICRC, &self.train);
        let room = self.spool.as_mut()?.room();
        let end = room.len().min(TRAIN_BYTES);
        let room = room.get_mut(train.bytes..end)?;
        // A packet that is shorter than the first ends its train.
        let places = if train.packets == 0 || size == train.size {
            TRAIN_PACKETS - train.packets
        } else {
            1
        };
        let count = places.min(most as usize).min(room.len() / size);
        Some((&mut room[..count * size], size))
    }

    fn commit_many(&mut self, count: u32) {
        let size = self.reserved + ICRC;
        let room = self
            .spool
            .as_mut()
            .map_or(&mut [][..], |spool| spool.room());
        let (icrc, train) = (self.flow.course.icrc, &mut self.train);
        let mut id = self.flow.next_id.wrapping_add(train.packets as u16);
        let packets = room
            .get_mut(train.bytes..)
            .unwrap_or_default()
            .chunks_exact_mut(size);
        for packet in packets.take(count as usize) {
            seal(packet, &icrc, id, self.device);
            id = id.wrapping_add(1);
        }
        train.extend(count as usize, size);
    }

    fn ask_for_acknowledgement(&mut self) -> bool {
        let mut ask = || {
            let last = self.train.packets.checked_sub(1)?;
            let place = last * self.train.size..self.train.bytes;
            let room = self.spool.as_mut()?.room();
            let (packet, end) = room.get_mut(place)?.split_last_chunk_mut()?;
            Header::request_ack(packet);
            let id = self.flow.next_id.wrapping_add(last as u16);
            *end = self.flow.course.icrc.of(packet, id);
            Some(())
        };
        ask().is_some()
    }

    fn aim(&mut self, path: &Path) -> bool {
        if self.flow.course.path != *path {
            self.flush();
            self.flow.course = Course::new(path, source_port(path, self.flow.qpn, Qpn::default()));
        }
        self.egress
            .namespace
            .try_access_with_guard(self.rcu)
            .is_some()
    }

    #[inline]
    fn send_plainly(&mut self) {
        self.plain = true;
    }
}
