// SPDX-License-Identifier: GPL-2.0

//! What a requester may do with its send queue.

use super::{send::Sends, Qp};
use crate::{
    datagram::Received,
    engine::{
        Count, Counter, Datagram, Destination, Flaw, Local, Operation, Payload, Refusal, Request,
        Rows, SendLimits, SendQueue, Setback, SMALL_REQUEST,
    },
    memory::{stripes, Fault, Memory},
    Device, Wake,
};
use ferrule_kapi::{
    abi::{
        Access, Completion, CompletionKind, Key, Opcode, QpState, QpType, SendFlags, SendHead,
        Status,
    },
    ib::{Entry, Miss, Span},
    trace,
};
use kernel::sync::rcu;

/// The most requests to start in one run.
const REQUEST_BUDGET: u32 = 128;
/// A Q_Key with this bit asks for the sending QP's own.
const CONTROLLED_QKEY: u32 = 1 << 31;

impl From<Fault> for Setback {
    #[inline]
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Length => Status::LocalLength.into(),
            Fault::Protection => Status::LocalProtection.into(),
            Fault::Absent => Self::Pending,
        }
    }
}

/// Why a copy between two QPs of one device stopped.
pub(crate) enum Halt {
    /// The requester's own buffers are at fault.
    Local(Setback),
    Refused(Refusal),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Local(fault.into())
    }
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// A QP's send queue, locked for one run of its requester.
pub struct Sending<'a> {
    pub(crate) qp: &'a Qp,
    pub(crate) rcu: &'a rcu::Guard,
    pub(crate) memory: Memory<'a>,
    pub(super) sends: &'a mut Sends,
    now: u64,
    /// How many more requests may start. It is 0 from the outset while the queue drains.
    budget: u32,
    may_start: bool,
    failed: bool,
    sent: u64,
}

impl<'a> Sending<'a> {
    #[inline]
    pub(super) fn new(
        qp: &'a Qp,
        sends: &'a mut Sends,
        may_start: bool,
        now: u64,
        rcu: &'a rcu::Guard,
    ) -> Self {
        Self {
            qp,
            rcu,
            memory: Memory::new(&qp.device.regions, rcu),
            sends,
            now,
            budget: if may_start { REQUEST_BUDGET } else { 0 },
            may_start,
            failed: false,
            sent: 0,
        }
    }

    /// Ends the run, and returns when the next is due.
    #[inline]
    pub(super) fn finish(self, wake: Option<Wake>) -> Option<Wake> {
        self.add(Counter::Sends, self.sent);
        match self.sends.patience.end_run(wake?) {
            _ if self.failed => Some(Wake::Never),
            Wake::Never | Wake::At(_) if self.may_start && self.budget == 0 => Some(Wake::Soon),
            wake => Some(wake),
        }
    }

    /// The QP's device.
    #[inline]
    pub fn device(&self) -> &'a Device {
        &self.qp.device
    }

    /// Has the requester run again soon, since the request cannot go on yet.
    pub(crate) fn wait(&mut self) {
        self.sends.patience.waiting = true;
    }

    #[cold]
    fn set_back(&mut self, setback: impl Into<Setback>) -> Setback {
        let setback = setback.into();
        self.sends.patience.waiting |= setback == Setback::Pending;
        setback
    }

    /// Notes why a request is to fail, for when its turn comes.
    #[cold]
    fn doom(&mut self, status: Status, cause: &'static str) -> Status {
        self.sends.cause = Some((status, cause));
        status
    }

    #[inline(always)]
    pub(super) fn parse(&self, entry: &Entry<'_>) -> Result<Request, Flaw> {
        let qp = self.qp;
        let limits = SendLimits {
            qp_type: qp.qp_type,
            kernel: !qp.owner.is_user(),
            sges: qp.capacity.send_sges,
            inline_bytes: qp.capacity.inline_bytes,
            message_bytes: if qp.qp_type.is_datagram() {
                qp.device.mtu()
            } else {
                self.sends.max_message
            },
        };
        let total = |count| entry.buffers(count).total_length();
        Request::parse(&entry.send(), &limits, total)
    }

    /// The time at the start of the run.
    #[inline]
    pub fn now(&self) -> u64 {
        self.now
    }

    /// The RCU section that the run is in.
    #[inline]
    pub fn rcu(&self) -> &'a rcu::Guard {
        self.rcu
    }

    /// Passes `visit` the pieces of a `range` of the request at `position`.
    #[inline(always)]
    pub(crate) fn walk<E: From<Fault>>(
        &mut self,
        position: u32,
        payload: Payload,
        access: Access,
        range: (u32, usize),
        mut visit: impl FnMut(usize, Span<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let entry = self
            .sends
            .queue
            .entry(position, self.rcu)
            .ok_or(Fault::Length)?;
        match payload {
            Payload::Inline => visit(
                0,
                entry
                    .inline()
                    .slice(range.0 as usize, range.1)
                    .ok_or(Fault::Length)?,
            ),
            Payload::Buffers(count) => {
                self.memory
                    .walk(entry.buffers(count), self.qp.domain, access, range, visit)
            }
        }
    }

    /// Passes `store` the pieces of a `range` of the buffers that take a request's result.
    #[inline(always)]
    fn walk_result(
        &mut self,
        position: u32,
        range: (u32, usize),
        mut store: impl FnMut(usize, Span<'_>) -> Result<(), Miss>,
    ) -> Result<(), Setback> {
        let entry = self.sends.queue.entry(position, self.rcu);
        let payload = Payload::Buffers(entry.map_or(0, |entry| entry.num_sge()));
        let stored = self.walk(
            position,
            payload,
            Access::LOCAL_WRITE,
            range,
            |done, span| store(done, span).map_err(Fault::from),
        );
        stored.map_err(|fault| self.set_back(fault))
    }

    /// Checks the keys and ranges of all the buffers that the oldest request sends from.
    pub(crate) fn check_source(&mut self, request: &Request) -> Result<(), Setback> {
        let all = (0, request.length as usize);
        let result = self.walk(0, request.payload, Access::default(), all, |_, _| Ok(()));
        self.memory.release();
        result
    }

    /// Ends the key of the buffer that the oldest request has read into.
    #[cold]
    fn invalidate_buffer(&mut self) -> Result<(), Status> {
        let entry = self.sends.queue.entry(0, self.rcu);
        let buffer = entry.and_then(|entry| entry.buffers(entry.num_sge()).next());
        let key = Key(buffer.ok_or(Status::LocalOperation)?.sge().lkey);
        self.execute(&Local::Invalidate(key))
    }

    /// The start and the length of the request at `position`, for a trace.
    #[inline(never)]
    fn summary(&self, position: u32) -> (SendHead, u32) {
        let summary = self.sends.queue.entry(position, self.rcu).map(|entry| {
            let length = self.parse(&entry).map_or(0, |request| request.length);
            (entry.send().head, length)
        });
        summary.unwrap_or_default()
    }

    /// The opcode and flags of the oldest request.
    #[inline]
    fn oldest(&self) -> (Option<Opcode>, SendFlags) {
        let entry = self.sends.queue.entry(0, self.rcu);
        let (opcode, flags) = entry
            .map(|entry| entry.opcode_and_flags())
            .unwrap_or_default();
        (Opcode::from_raw(opcode), SendFlags(flags))
    }

    /// Takes the oldest request off the queue, and publishes its `completion`.
    fn retire(&mut self, completion: Completion) {
        self.sends.started = self.sends.started.saturating_sub(1);
        // The slot is given back first, so that a program may post again as soon as it has polled.
        if let Some(work) = self.sends.queue.retire(&self.qp.owner) {
            self.failed |= !self.qp.publish(&self.qp.send_cq, work, &completion, false);
        }
    }
}

#[inline]
fn completion_kind(opcode: Option<Opcode>) -> CompletionKind {
    use Opcode::*;
    match opcode {
        None | Some(Send | SendWithImmediate | SendWithInvalidate) => CompletionKind::Send,
        Some(Write | WriteWithImmediate) => CompletionKind::Write,
        Some(Read | ReadWithInvalidate) => CompletionKind::Read,
        Some(CompareSwap) => CompletionKind::CompareSwap,
        Some(FetchAdd) => CompletionKind::FetchAdd,
        Some(Invalidate) => CompletionKind::Invalidate,
        Some(Bind) => CompletionKind::Bind,
        Some(Flush) => CompletionKind::Flush,
        Some(AtomicWrite) => CompletionKind::AtomicWrite,
        Some(Register) => CompletionKind::Register,
    }
}

impl Count for Sending<'_> {
    #[inline]
    fn add(&self, counter: Counter, amount: u64) {
        self.qp.add(counter, amount);
    }
}

impl SendQueue for Sending<'_> {
    #[inline(always)]
    fn request(&mut self, position: u32) -> Option<Result<Request, Status>> {
        if self.failed || !self.sends.queue.has(position) {
            return None;
        }
        let (qp, fresh) = (self.qp, position >= self.sends.started);
        if fresh {
            self.budget = self.budget.checked_sub(1)?;
            self.sends.started = position + 1;
            if let Some(status) = qp.device.faults.status_of_request(qp.number) {
                return Some(Err(
                    self.doom(status, "was made to fail by `ferrule inject`")
                ));
            }
        }
        let entry = self.sends.queue.entry(position, self.rcu)?;
        if fresh {
            trace::post_send(&qp.device.ib, qp.number, || self.summary(position));
        }
        Some(self.parse(&entry).map_err(Status::from))
    }

    #[inline(always)]
    fn is_in_no_hurry(&mut self, position: u32, request: &Request) -> bool {
        let queue = &mut self.sends.queue;
        queue.has(position + 1)
            && (!self.qp.signals(request.flags)
                || queue
                    .entry(position + 1, self.rcu)
                    .is_some_and(|next| next.send().length <= SMALL_REQUEST))
    }

    #[inline(always)]
    fn gather(
        &mut self,
        position: u32,
        request: &Request,
        offset: u32,
        buffer: &mut [u8],
    ) -> Result<(), Setback> {
        let range = (offset, buffer.len());
        self.walk(
            position,
            request.payload,
            Access::default(),
            range,
            |done, span| {
                span.read(&mut buffer[done..][..span.len()])
                    .map_err(Fault::from)
            },
        )
        .map_err(|fault| self.set_back(fault))
    }

    #[inline]
    fn scatter(&mut self, position: u32, offset: u32, data: &[u8]) -> Result<(), Setback> {
        self.walk_result(position, (offset, data.len()), |done, span| {
            span.write(data[done..][..span.len()].into())
        })
    }

    fn gather_rows(
        &mut self,
        position: u32,
        request: &Request,
        offset: u32,
        packets: &mut [u8],
        rows: Rows,
    ) -> Result<(), Setback> {
        let range = (offset, rows.length() as usize);
        let gathered = self.walk(
            position,
            request.payload,
            Access::default(),
            range,
            |done, span| {
                span.read_striped(packets, stripes(rows, done))
                    .map_err(Fault::from)
            },
        );
        gathered.map_err(|fault| self.set_back(fault))
    }

    fn scatter_rows(
        &mut self,
        position: u32,
        offset: u32,
        packets: &[u8],
        rows: Rows,
    ) -> Result<(), Setback> {
        self.walk_result(position, (offset, rows.length() as usize), |done, span| {
            span.write_striped(packets, stripes(rows, done))
        })
    }

    fn execute(&mut self, operation: &Local) -> Result<(), Status> {
        self.memory.release();
        let status = match operation {
            Local::Bind { .. } => Status::Bind,
            _ => Status::LocalOperation,
        };
        let qp = self.qp;
        let result = qp
            .device
            .regions
            .execute(operation, qp.domain, qp.number, self.rcu);
        result.map_err(|objection| self.doom(status, objection))
    }

    fn resolve(&mut self, datagram: &Datagram) -> Result<Destination, Status> {
        let address = self.qp.device.addresses.get(datagram.ah, self.rcu);
        let address = address.filter(|address| address.domain == self.qp.domain);
        let Some(address) = address else {
            let cause = "names no address handle of this protection domain";
            return Err(self.doom(Status::LocalOperation, cause));
        };
        let controlled = datagram.qkey & CONTROLLED_QKEY != 0;
        Ok(Destination {
            path: address.path,
            qpn: datagram.qpn,
            qkey: if controlled {
                self.sends.attributes.qkey
            } else {
                datagram.qkey
            },
        })
    }

    fn deliver_locally(&mut self, request: &Request, to: &Destination) -> Result<(), Setback> {
        let Operation::Datagram(_, trailer) = request.operation else {
            return Err(Status::LocalOperation.into());
        };
        if !to.path.local && !to.path.destination.is_multicast() {
            return Ok(());
        }
        // A bad buffer is an error even if nobody is there to receive it.
        let (payload, all) = (request.payload, (0, request.length as usize));
        let probed = self.walk(0, payload, Access::default(), all, |_, span| {
            span.probe().map(drop).map_err(Fault::from)
        });
        self.memory.release();
        probed.map_err(|fault| self.set_back(fault))?;
        let received = Received {
            path: to.path,
            source: self.qp.number,
            destination: to.qpn,
            qkey: to.qkey,
            length: request.length,
            trailer,
            solicited: request.flags.contains(SendFlags::SOLICITED),
        };
        let (qp, mut result) = (self.qp, Ok(()));
        qp.device.deliver(&received, self.rcu, |sink| {
            let copied = self.walk(0, payload, Access::default(), all, |done, span| {
                sink.put(done, span).map_err(Halt::from)
            });
            self.memory.release();
            match copied {
                Ok(()) => Ok(true),
                Err(Halt::Refused(refusal)) => Err(refusal),
                Err(Halt::Local(setback)) => {
                    result = Err(setback);
                    Ok(false)
                }
            }
        });
        result
    }

    #[inline]
    fn complete(&mut self, length: u32) {
        if self.failed {
            return;
        }
        let (opcode, flags) = self.oldest();
        if opcode == Some(Opcode::ReadWithInvalidate) {
            if let Err(status) = self.invalidate_buffer() {
                return self.fail(status);
            }
        }
        let kind = completion_kind(opcode);
        self.sent += u64::from(kind == CompletionKind::Send);
        if self.qp.signals(flags) {
            return self.retire(Completion {
                length,
                ..Completion::new(Status::Success, kind)
            });
        }
        self.sends.started = self.sends.started.saturating_sub(1);
        self.sends.queue.skip();
    }

    #[cold]
    fn fail(&mut self, status: Status) {
        if core::mem::replace(&mut self.failed, true) {
            return;
        }
        match status {
            Status::RetriesExceeded => self.count(Counter::RetriesExceeded),
            Status::RnrRetriesExceeded => self.count(Counter::RnrRetriesExceeded),
            _ => {}
        }
        self.explain(status);
        // The state changes first, so that whoever sees the completion finds it changed.
        let qp = self.qp;
        let sending = [QpState::ReadyToSend, QpState::SendDrain];
        if qp.qp_type == QpType::Rc
            || !sending
                .into_iter()
                .any(|state| qp.step(state, QpState::SendError))
        {
            qp.fail();
        }
        self.retire(Completion::new(status, completion_kind(self.oldest().0)));
    }
}
