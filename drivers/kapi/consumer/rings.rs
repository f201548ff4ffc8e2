// SPDX-License-Identifier: GPL-2.0

//! The buffers that are posted to a QP. Work requests complete in order, so each queue is a ring.

use super::{
    buffer::Buffer,
    queue_pair::{Destroyed, Target},
};
use crate::c;
use core::mem::{zeroed, ManuallyDrop};
use kernel::{
    error::to_result,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// Only one send in this many asks for a completion, which then stands for them all.
const SIGNAL_EVERY: usize = 8;
/// The most sends that share a doorbell.
const LIST_LEN: usize = 8;

/// The size of a connection's queues and messages. A message has a head and a body, and the
/// receiver gets them in separate buffers.
#[derive(Clone, Copy)]
pub struct Shape {
    /// How many receives are kept posted, apart from one that is being handled.
    pub receives: u16,
    /// The length of every head.
    pub head_len: u16,
    /// The greatest length of a body.
    pub max_body: u32,
}

impl Shape {
    /// The length of both rings. Sends complete late and in batches, so they need the slack.
    pub(super) fn depth(&self) -> usize {
        usize::from(self.receives) + 2 * SIGNAL_EVERY
    }
}

/// A buffer's DMA mapping, which must be dropped before the buffer and before the device.
struct Mapping {
    device: *mut c::ib_device,
    direction: c::dma_data_direction,
    piece: c::ib_sge,
}

impl Mapping {
    /// # Safety
    ///
    /// `start` must be `len` bytes from kmalloc. They and the device must outlive the mapping.
    unsafe fn new(
        target: Target,
        start: *const u8,
        len: usize,
        direction: c::dma_data_direction,
    ) -> Result<Self> {
        let Target { device, lkey, .. } = target;
        let length = len.try_into()?;
        // SAFETY: The device is live, and memory from kmalloc can be mapped.
        let addr = unsafe { c::ib_dma_map_single(device, start.cast_mut().cast(), len, direction) };
        // SAFETY: The device is live.
        to_result(unsafe { c::ib_dma_mapping_error(device, addr) })?;
        let piece = c::ib_sge { addr, length, lkey };
        Ok(Self {
            device,
            direction,
            piece,
        })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let c::ib_sge { addr, length, .. } = self.piece;
        // SAFETY: This is what `new` mapped, and the device outlives it.
        unsafe { c::ib_dma_unmap_single(self.device, addr, length as usize, self.direction) }
    }
}

/// One work request's memory. The mappings come first, so that they are dropped first.
struct Posted<T> {
    mappings: (Mapping, Option<Mapping>),
    buffers: T,
}

impl<T> Posted<T> {
    fn pieces(&self) -> ([c::ib_sge; 2], c_int) {
        match &self.mappings {
            (head, Some(body)) => ([head.piece, body.piece], 2),
            (head, None) => ([head.piece; 2], 1),
        }
    }
}

/// Where posts go, and the completion handler that they name.
#[derive(Clone, Copy)]
pub(super) struct Gate {
    pub(super) target: Target,
    pub(super) done: *mut c::ib_cqe,
}

struct Ring<T> {
    /// `None` unless the QP may be posted to.
    gate: Option<Gate>,
    /// Dropping the ring frees no buffer, since the device may still have them.
    slots: KVec<Option<ManuallyDrop<Posted<T>>>>,
    posted: usize,
    completed: usize,
}

// SAFETY: Verbs and DMA mappings may be used from any thread.
unsafe impl<T: Send> Send for Ring<T> {}

impl<T> Ring<T> {
    fn new(len: usize) -> Result<Self> {
        let mut slots = KVec::with_capacity(len, GFP_KERNEL)?;
        for _ in 0..len {
            slots.push(None, GFP_KERNEL)?;
        }
        Ok(Self {
            gate: None,
            slots,
            posted: 0,
            completed: 0,
        })
    }

    fn room(&self) -> usize {
        self.slots.len() - (self.posted - self.completed)
    }

    fn open_gate(&self) -> Result<Gate> {
        let gate = self.gate.ok_or(ENOTCONN)?;
        (self.room() > 0).then_some(gate).ok_or(ENOBUFS)
    }

    fn push(&mut self, posted: Posted<T>) {
        let slot = self.posted % self.slots.len();
        self.slots[slot] = Some(ManuallyDrop::new(posted));
        self.posted += 1;
    }

    /// # Safety
    ///
    /// The oldest work request must have completed, or its QP must be gone.
    unsafe fn pop(&mut self) -> Option<T> {
        let slot = self.completed.checked_rem(self.slots.len())?;
        let posted = ManuallyDrop::into_inner(self.slots[slot].take()?);
        self.completed += 1;
        Some(posted.buffers)
    }
}

type SendBuffers = (KVec<u8>, Option<Arc<Buffer>>);

#[pin_data]
struct Sends {
    /// How many of the ring's sends the device has been given. A software device does its work in
    /// the post, so only this lock is held then, and it is taken before the ring's.
    #[pin]
    flushed: Mutex<usize>,
    #[pin]
    ring: Mutex<Ring<SendBuffers>>,
}

/// Posts sends. It may outlive its connection, and then refuses them.
#[derive(Clone)]
pub struct Sender(Arc<Sends>);

impl Sender {
    /// How many entries of the send queue are free. [`super::Receiver::sent`] tells of more.
    pub fn room(&self) -> usize {
        self.0.ring.lock().room()
    }

    /// Sends one message. The connection holds `body` for as long as the device may read it.
    pub fn send(&self, head: &[u8], body: Option<&Arc<Buffer>>) -> Result {
        self.queue(head, body)?;
        self.flush()
    }

    /// Gives a message its place in the order. It leaves at the next [`Self::flush`].
    pub fn queue(&self, head: &[u8], body: Option<&Arc<Buffer>>) -> Result {
        let body = body.filter(|body| !body.bytes.is_empty()).cloned();
        let mut head_copy = KVec::new();
        head_copy.extend_from_slice(head, GFP_KERNEL)?;
        if head.is_empty() {
            return Err(EINVAL);
        }

        let mut ring = self.0.ring.lock();
        let Gate { target, .. } = ring.open_gate()?;
        // SAFETY: A `KVec` that is not empty is from kmalloc. `Posted` keeps it, unchanged, for
        // longer than the mapping, and the ring is emptied before the device can go.
        let map = |bytes: &KVec<u8>| unsafe {
            Mapping::new(target, bytes.as_ptr(), bytes.len(), c::DMA_TO_DEVICE)
        };
        let body_mapping = body.as_ref().map(|body| map(&body.bytes)).transpose()?;
        ring.push(Posted {
            mappings: (map(&head_copy)?, body_mapping),
            buffers: (head_copy, body),
        });
        Ok(())
    }

    /// Posts what is queued. After a failure, nothing more can be sent.
    pub fn flush(&self) -> Result {
        let mut flushed = self.0.flushed.lock();
        let end = self.0.ring.lock().posted;
        while *flushed < end {
            let numbers = *flushed..end.min(*flushed + LIST_LEN);
            *flushed = numbers.end;
            // SAFETY: The lock is held, and none of these has been posted.
            unsafe { self.post(numbers) }.inspect_err(|_| self.0.ring.lock().gate = None)?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The caller must hold `flushed`, and `numbers` must be the next one to `LIST_LEN` sends.
    unsafe fn post(&self, numbers: core::ops::Range<usize>) -> Result {
        // SAFETY: Zeros are valid work requests and pieces.
        let mut list: [(c::ib_send_wr, [c::ib_sge; 2]); LIST_LEN] = unsafe { zeroed() };
        let mut first = core::ptr::null_mut();
        let ring = self.0.ring.lock();
        let Gate { target, done } = ring.gate.ok_or(ENOTCONN)?;
        for ((request, pieces), number) in list.iter_mut().zip(numbers.rev()) {
            let queued = ring.slots[number % ring.slots.len()].as_ref();
            (*pieces, request.num_sge) = queued.ok_or(EINVAL)?.pieces();
            request.sg_list = pieces.as_mut_ptr();
            request.__bindgen_anon_1.wr_cqe = done;
            request.opcode = c::IB_WR_SEND;
            if (number + 1) % SIGNAL_EVERY == 0 {
                request.send_flags = c::IB_SEND_SIGNALED as c_int;
            }
            request.next = first;
            first = request;
        }
        drop(ring);
        // SAFETY: The gate was open, and closing it waits for the caller's lock, so the QP and the
        // handler are live. The ring keeps the memory until these complete.
        to_result(unsafe { c::ib_post_send(target.qp, first) })
    }
}

/// The two buffers of a receive.
#[derive(Default)]
pub(super) struct Message {
    pub(super) head: KVec<u8>,
    pub(super) body: KVec<u8>,
}

/// Proof that nothing more is posted.
pub(super) struct Closed(());

/// Both rings of a connection.
pub(super) struct Rings {
    shape: Shape,
    pub(super) sender: Sender,
    receives: Pin<KBox<Mutex<Ring<Message>>>>,
}

impl Rings {
    pub(super) fn new(shape: Shape) -> Result<Self> {
        let (sends, receives) = (Ring::new(shape.depth())?, Ring::new(shape.depth())?);
        let sends = pin_init!(Sends {
            flushed <- new_mutex!(0),
            ring <- new_mutex!(sends),
        });
        Ok(Self {
            shape,
            sender: Sender(Arc::pin_init(sends, GFP_KERNEL)?),
            receives: KBox::pin_init(new_mutex!(receives), GFP_KERNEL)?,
        })
    }

    /// # Safety
    ///
    /// The gates must stay valid until [`Self::close`], and [`Self::free`] must be called before
    /// the rings are dropped or the device can go.
    pub(super) unsafe fn open(&self, send: Gate, receive: Gate) {
        self.sender.0.ring.lock().gate = Some(send);
        self.receives.lock().gate = Some(receive);
    }

    /// Posts a receive, using the buffers of `message` again if they are still there.
    pub(super) fn post_receive(&self, mut message: Message) -> Result {
        let (head_len, max_body) = (self.shape.head_len.into(), self.shape.max_body as usize);
        for (buffer, len) in [(&mut message.head, head_len), (&mut message.body, max_body)] {
            buffer.clear();
            buffer.reserve(len, GFP_KERNEL)?;
        }

        let mut ring = self.receives.lock();
        let Gate { target, done } = ring.open_gate()?;
        // SAFETY: Each buffer has that capacity, which is not zero, from kmalloc. `Posted` keeps
        // it for longer than the mapping, and the ring is emptied before the device can go.
        let map = |buffer: &mut KVec<u8>, len| unsafe {
            Mapping::new(target, buffer.as_mut_ptr(), len, c::DMA_FROM_DEVICE)
        };
        let posted = Posted {
            mappings: (
                map(&mut message.head, head_len)?,
                Some(map(&mut message.body, max_body)?),
            ),
            buffers: message,
        };
        let (mut pieces, count) = posted.pieces();
        // SAFETY: Zeros are a valid work request.
        let mut request: c::ib_recv_wr = unsafe { zeroed() };
        request.__bindgen_anon_1.wr_cqe = done;
        (request.sg_list, request.num_sge) = (pieces.as_mut_ptr(), count);
        // SAFETY: The gate is open, so the QP and the handler are live. The ring takes the memory
        // before its lock lets a completion in.
        to_result(unsafe { c::ib_post_recv(target.qp, &request) })?;
        ring.push(posted);
        Ok(())
    }

    /// # Safety
    ///
    /// The oldest receive must have succeeded, with `len` bytes.
    pub(super) unsafe fn complete_receive(&self, len: usize) -> Option<Message> {
        let head_len = len.min(self.shape.head_len.into());
        let body_len = (len - head_len).min(self.shape.max_body as usize);
        // SAFETY: The receive has completed, and the device wrote these bytes, within capacity.
        unsafe {
            let mut message = self.receives.lock().pop()?;
            message.head.inc_len(head_len);
            message.body.inc_len(body_len);
            Some(message)
        }
    }

    /// # Safety
    ///
    /// The oldest signalled send must have succeeded.
    pub(super) unsafe fn complete_sends(&self) {
        let mut ring = self.sender.0.ring.lock();
        for _ in 0..SIGNAL_EVERY {
            // SAFETY: A send completes only after those before it.
            drop(unsafe { ring.pop() });
        }
    }

    /// Closes both gates, which waits for whoever is posting.
    pub(super) fn close(&self) -> Closed {
        let _doorbell = self.sender.0.flushed.lock();
        self.sender.0.ring.lock().gate = None;
        self.receives.lock().gate = None;
        Closed(())
    }

    /// Unmaps and frees what was still posted.
    pub(super) fn free(&self, _quiet: Destroyed) {
        // SAFETY: The QP is gone.
        unsafe {
            while self.sender.0.ring.lock().pop().is_some() {}
            while self.receives.lock().pop().is_some() {}
        }
    }
}
