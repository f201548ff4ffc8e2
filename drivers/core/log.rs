// SPDX-License-Identifier: GPL-2.0

//! The causes of recent failures, in words, for `ferrule why`.
//!
//! No record holds an address of memory, since that of a kernel consumer is the kernel's own.

use ferrule_kapi::{
    abi::{Gid, Qpn, Status},
    ib::{DeviceName, Identity},
    library::Name,
    new_spinlock_bh,
    sync::SpinLockBh,
    task::now,
};
use kernel::{
    fmt,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

/// Of each [`Gravity`].
const RECORDS: usize = 256;
/// How many of the newest records a new one may be a repeat of.
const RECENT: usize = 8;

/// Each kind has records of its own, so that a peer's packets cannot push a failure out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Gravity {
    /// A request or a QP has failed.
    Failure,
    /// Something that may explain a failure, such as a dropped packet.
    Note,
}

/// The other end of a QP, and the addresses between the two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Peer {
    pub(crate) local: Gid,
    pub(crate) remote: Gid,
    /// Not known for a stray packet.
    pub(crate) qp: Option<Qpn>,
}

/// What happened to whom.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Incident {
    pub(crate) device: DeviceName,
    pub(crate) qp: Option<Qpn>,
    /// Who made the QP. Only that user and the administrator may read the record.
    pub(crate) owner: Option<Identity>,
    pub(crate) peer: Option<Peer>,
    /// The status of the completion that it explains.
    pub(crate) status: Option<Status>,
    /// The ID of a user's request.
    pub(crate) request: Option<u64>,
    pub(crate) cause: Name<192>,
}

impl Incident {
    /// One that concerns a whole device.
    pub(crate) fn new(device: DeviceName, cause: fmt::Arguments<'_>) -> Self {
        Self {
            device,
            qp: None,
            owner: None,
            peer: None,
            status: None,
            request: None,
            cause: Name::format(cause),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Record {
    /// Rises from record to record.
    pub(crate) number: u64,
    /// When it last happened.
    pub(crate) time: u64,
    pub(crate) repeats: u64,
    pub(crate) incident: Incident,
}

struct Ring {
    records: KVVec<Option<Record>>,
    next: usize,
}

impl Ring {
    fn new() -> Result<Self> {
        let records = KVVec::from_elem(None, RECORDS, GFP_KERNEL)?;
        Ok(Self { records, next: 0 })
    }

    fn add(&mut self, incident: Incident, numbers: &Atomic<u64>) {
        for age in 1..=RECENT {
            let recent = &mut self.records[(self.next + RECORDS - age) % RECORDS];
            if let Some(record) = recent.as_mut().filter(|it| it.incident == incident) {
                (record.time, record.repeats) = (now(), record.repeats + 1);
                return;
            }
        }
        self.records[self.next] = Some(Record {
            number: numbers.fetch_add(1, Relaxed),
            time: now(),
            repeats: 0,
            incident,
        });
        self.next = (self.next + 1) % RECORDS;
    }

    fn first_from(&self, number: u64) -> Option<Record> {
        let later = self
            .records
            .iter()
            .flatten()
            .filter(|it| it.number >= number);
        later.min_by_key(|record| record.number).copied()
    }
}

/// One for all devices, so that it outlasts them and holds both ends of a local connection.
#[pin_data]
pub(crate) struct Log {
    numbers: Atomic<u64>,
    #[pin]
    failures: SpinLockBh<Ring>,
    #[pin]
    notes: SpinLockBh<Ring>,
}

impl Log {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let log = try_pin_init!(Self {
            numbers: Atomic::new(0),
            failures <- new_spinlock_bh!(Ring::new()?),
            notes <- new_spinlock_bh!(Ring::new()?),
        });
        Arc::pin_init(log, GFP_KERNEL)
    }

    pub(crate) fn add(&self, gravity: Gravity, incident: Incident) {
        let ring = match gravity {
            Gravity::Failure => Some(self.failures.lock()),
            // A flood of bad packets must not make CPUs wait for each other.
            Gravity::Note => self.notes.try_lock(),
        };
        if let Some(mut ring) = ring {
            ring.add(incident, &self.numbers);
        }
    }

    /// The oldest record whose number is `number` or more.
    pub(crate) fn first_from(&self, number: u64) -> Option<Record> {
        let failure = self.failures.lock().first_from(number);
        let note = self.notes.lock().first_from(number);
        let both = [failure, note].into_iter().flatten();
        both.min_by_key(|record| record.number)
    }
}
