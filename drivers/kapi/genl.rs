// SPDX-License-Identifier: GPL-2.0

//! A generic netlink family with commands, dumps and at most one multicast group, in every namespace.
//!
//! The `kernel` crate's families can only multicast, and only in the first namespace.

use crate::{c, inet::Net};
use core::{marker::PhantomData, mem::zeroed};
use kernel::{
    container_of,
    error::{from_result, to_result},
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    task::Kuid,
    types::Opaque,
};

/// The type of an attribute that requests may carry.
#[derive(Clone, Copy)]
pub enum Policy {
    /// An integer of 32 or 64 bits.
    Uint,
    /// At most this many bytes.
    Binary(u16),
}

/// What a family looks like from user space.
pub struct Description {
    /// The family's name.
    pub name: &'static CStr,
    /// Its version.
    pub version: u32,
    /// The name of its multicast group.
    pub group: Option<&'static CStr>,
    /// The attributes of requests. Any other is refused.
    pub attributes: &'static [(u16, Policy)],
    /// The commands that change something. They need `CAP_NET_ADMIN`.
    pub changes: &'static [u8],
    /// The commands that anyone may dump.
    pub dumps: &'static [u8],
}

/// Why a change was refused: an error number, and words for the user.
pub struct Refusal(pub Error, pub &'static CStr);

/// Carries out a family's commands. Several may run at once.
pub trait Handler: Send + Sync {
    /// Handles one of [`Description::changes`].
    fn change(&self, request: &Request<'_>) -> Result<(), Refusal>;

    /// Handles one of [`Description::dumps`], from [`Dump::position`] on.
    fn dump(&self, request: &Request<'_>, dump: &mut Dump<'_>) -> Result;
}

/// A request whose attributes have passed the policy.
pub struct Request<'a>(&'a c::genl_info);

impl Request<'_> {
    /// Its command.
    pub fn command(&self) -> u8 {
        // SAFETY: A request has a header.
        unsafe { (*self.0.genlhdr).cmd }
    }

    /// The namespace of the socket that it came from.
    pub fn net(&self) -> &Net {
        // SAFETY: That socket holds its namespace.
        unsafe { Net::from_raw(c::genl_info_net(self.0)) }
    }

    /// The value of an attribute.
    pub fn bytes(&self, attribute: u16) -> Option<&[u8]> {
        // SAFETY: `attrs` is null or has `maxattr + 1` entries, each null or pointing to an
        // attribute whose length has been checked.
        unsafe {
            if self.0.attrs.is_null() || u32::from(attribute) > (*self.0.family).maxattr {
                return None;
            }
            let header = *self.0.attrs.add(attribute.into());
            let len = usize::from(header.as_ref()?.nla_len) - size_of::<c::nlattr>();
            Some(core::slice::from_raw_parts(header.add(1).cast(), len))
        }
    }

    /// The value of a [`Policy::Uint`].
    pub fn uint(&self, attribute: u16) -> Option<u64> {
        let bytes = self.bytes(attribute)?;
        let short = bytes
            .try_into()
            .map(|short| u32::from_ne_bytes(short).into());
        short.or(bytes.try_into().map(u64::from_ne_bytes)).ok()
    }
}

/// A message that is being written. Its methods fail with `EMSGSIZE` when it is full.
pub struct Message<'a>(*mut c::sk_buff, PhantomData<&'a mut c::sk_buff>);

impl Message<'_> {
    /// Appends one message to `skb`, or nothing.
    ///
    /// # Safety
    ///
    /// `skb` must be the caller's to write, and `family` must be live.
    unsafe fn append(
        skb: *mut c::sk_buff,
        (family, port, sequence): (*const c::genl_family, u32, u32),
        (flags, command): (u32, u8),
        fill: impl FnOnce(&mut Message<'_>) -> Result,
    ) -> Result {
        // SAFETY: The caller's promise.
        let header =
            unsafe { c::genlmsg_put(skb, port, sequence, family, flags as c_int, command) };
        if header.is_null() {
            return Err(EMSGSIZE);
        }
        let outcome = fill(&mut Message(skb, PhantomData));
        // SAFETY: `header` is that of the last message in `skb`.
        unsafe {
            match outcome {
                Ok(()) => c::genlmsg_end(skb, header),
                Err(_) => c::genlmsg_cancel(skb, header),
            }
        }
        outcome
    }

    /// Adds an attribute.
    pub fn bytes(&mut self, attribute: u16, value: &[u8]) -> Result {
        let len = i16::try_from(value.len())?.into();
        // SAFETY: The buffer is ours to write, and the value is valid for reading.
        to_result(unsafe { c::nla_put(self.0, attribute.into(), len, value.as_ptr().cast()) })
    }

    /// Adds an integer, in 32 bits if it fits.
    pub fn uint(&mut self, attribute: u16, value: u64) -> Result {
        match u32::try_from(value) {
            Ok(short) => self.bytes(attribute, &short.to_ne_bytes()),
            Err(_) => self.bytes(attribute, &value.to_ne_bytes()),
        }
    }
}

/// One instalment of a dump.
pub struct Dump<'a> {
    skb: *mut c::sk_buff,
    callback: *mut c::netlink_callback,
    request: &'a Request<'a>,
    position: &'a mut u64,
}

impl Dump<'_> {
    /// The least key that has not been dumped yet.
    pub fn position(&self) -> u64 {
        *self.position
    }

    /// Whether whoever asked for the dump is `owner`, or has `CAP_NET_ADMIN`.
    pub fn may_read(&self, owner: Option<Kuid>) -> bool {
        let owner = owner.map(Kuid::into_raw);
        let owner = owner
            .as_ref()
            .map_or(core::ptr::null(), core::ptr::from_ref);
        // SAFETY: The dump is running, and the owner is null or valid.
        unsafe { c::netlink_may_read(self.callback, owner.cast()) }
    }

    /// Adds an entry, unless an earlier instalment had it. Keys must rise. Pass an error on: if it
    /// is for lack of room, the dump goes on from this key.
    pub fn entry(&mut self, key: u64, fill: impl FnOnce(&mut Message<'_>) -> Result) -> Result {
        if key >= *self.position {
            let info = self.request.0;
            let address = (info.family, info.snd_portid, info.snd_seq);
            // SAFETY: The dump's buffer is ours to write, and its family is live.
            unsafe {
                Message::append(
                    self.skb,
                    address,
                    (c::NLM_F_MULTI, self.request.command()),
                    fill,
                )
            }?;
            *self.position = key.saturating_add(1);
        }
        Ok(())
    }
}

/// A family. It does nothing unless it has a [`Registration`].
#[pin_data]
pub struct Family {
    raw: Opaque<c::genl_family>,
    /// What `raw` points to.
    tables: (
        KVec<c::genl_ops>,
        KVec<c::nla_policy>,
        KBox<c::genl_multicast_group>,
    ),
    #[pin]
    handler: Mutex<Option<Arc<dyn Handler>>>,
}

// SAFETY: The tables never change, and only registering changes `raw`, before it has a handler.
unsafe impl Send for Family {}
// SAFETY: As for `Send`.
unsafe impl Sync for Family {}

fn copy_name(target: &mut [u8], name: &CStr) -> Result {
    let name = name.to_bytes_with_nul();
    target
        .get_mut(..name.len())
        .ok_or(EINVAL)?
        .copy_from_slice(name);
    Ok(())
}

impl Family {
    /// Creates a family whose dumps keep `module` loaded.
    pub fn new(module: &'static ThisModule, description: &Description) -> Result<Arc<Self>> {
        // SAFETY: Zeros are valid for all four.
        let (mut raw, mut group, blank, mut rejecting): (
            c::genl_family,
            c::genl_multicast_group,
            c::genl_ops,
            c::nla_policy,
        ) = unsafe { zeroed() };
        let mut operations = KVec::new();
        for &cmd in description.changes {
            let flags = c::GENL_ADMIN_PERM as u8;
            operations.push(
                c::genl_ops {
                    cmd,
                    flags,
                    doit: Some(Self::doit),
                    ..blank
                },
                GFP_KERNEL,
            )?;
        }
        for &cmd in description.dumps {
            operations.push(
                c::genl_ops {
                    cmd,
                    dumpit: Some(Self::dumpit),
                    ..blank
                },
                GFP_KERNEL,
            )?;
        }

        let last = description
            .attributes
            .iter()
            .map(|(number, _)| *number)
            .max()
            .unwrap_or(0);
        rejecting.type_ = c::NLA_REJECT as u8;
        let mut policies = KVec::from_elem(rejecting, usize::from(last) + 1, GFP_KERNEL)?;
        for &(number, policy) in description.attributes {
            let entry = &mut policies[usize::from(number)];
            (entry.type_, entry.len) = match policy {
                Policy::Uint => (c::NLA_UINT as u8, 0),
                Policy::Binary(len) => (c::NLA_BINARY as u8, len),
            };
        }

        copy_name(&mut group.name, description.group.unwrap_or_default())?;
        let group = KBox::new(group, GFP_KERNEL)?;
        copy_name(&mut raw.name, description.name)?;
        raw.version = description.version;
        raw.module = module.as_ptr().cast();
        raw.set_netnsok(1);
        raw.set_parallel_ops(1);
        (raw.ops, raw.n_ops) = (operations.as_ptr(), operations.len().try_into()?);
        (raw.policy, raw.maxattr) = (policies.as_ptr(), last.into());
        (raw.mcgrps, raw.n_mcgrps) = (&raw const *group, description.group.is_some().into());
        let family = pin_init!(Self {
            raw: Opaque::new(raw),
            tables: (operations, policies, group),
            handler <- new_mutex!(None),
        });
        Arc::pin_init(family, GFP_KERNEL)
    }

    /// Tells the listeners in `net`. Like any multicast, it is lost if memory is short.
    pub fn notify(&self, net: &Net, command: u8, fill: impl FnOnce(&mut Message<'_>) -> Result) {
        const ROOM: usize = 512;
        let registered = self.handler.lock();
        // SAFETY: The family is registered while the lock is held. The buffer is ours until it is
        // sent or freed.
        unsafe {
            let skb = c::genlmsg_new(ROOM);
            let address = (self.raw.get().cast_const(), 0, 0);
            if registered.is_some()
                && !skb.is_null()
                && Message::append(skb, address, (0, command), fill).is_ok()
            {
                c::genlmsg_multicast_netns(self.raw.get(), net.as_ptr(), skb);
            } else {
                c::consume_skb(skb);
            }
        }
    }

    /// # Safety
    ///
    /// `info` must be a request for the `raw` of a live `Family`.
    unsafe fn handler(info: &c::genl_info) -> Result<Arc<dyn Handler>> {
        // SAFETY: The caller's promise.
        let family = unsafe { &*container_of!(Opaque::cast_from(info.family), Self, raw) };
        family.handler.lock().clone().ok_or(ENOENT)
    }

    /// # Safety
    ///
    /// Generic netlink must be the caller.
    unsafe extern "C" fn doit(_: *mut c::sk_buff, info: *mut c::genl_info) -> c_int {
        // SAFETY: Unregistering waits for this call. The acknowledgement is this request's.
        from_result(|| unsafe {
            let outcome = Self::handler(&*info)?.change(&Request(&*info));
            outcome.map(|()| 0).map_err(|Refusal(error, words)| {
                if let Some(acknowledgement) = (*info).extack.as_mut() {
                    acknowledgement._msg = words.as_char_ptr();
                }
                error
            })
        })
    }

    /// # Safety
    ///
    /// Generic netlink must be the caller.
    unsafe extern "C" fn dumpit(skb: *mut c::sk_buff, callback: *mut c::netlink_callback) -> c_int {
        // SAFETY: A dump holds the module, and so the family. Its context starts as zeros, is
        // aligned for a `long`, and is the dumper's to use.
        from_result(|| unsafe {
            let request = &Request(&*c::genl_info_dump(callback));
            let position = &mut *(&raw mut (*callback).__bindgen_anon_1).cast::<u64>();
            // Netlink calls again after `EMSGSIZE`, if the buffer holds anything.
            let mut dump = Dump {
                skb,
                callback,
                request,
                position,
            };
            Self::handler(request.0)?
                .dump(request, &mut dump)
                .map(|()| 0)
        })
    }
}

/// Keeps a family registered. Its module should drop it on exit.
pub struct Registration(Arc<Family>);

impl Registration {
    /// Registers `family`, which can be done once.
    pub fn new(family: Arc<Family>, handler: Arc<dyn Handler>) -> Result<Self> {
        // SAFETY: The family does not move, and is unregistered before it is freed. A name that is
        // registered already is refused.
        to_result(unsafe { c::genl_register_family(family.raw.get()) })?;
        *family.handler.lock() = Some(handler);
        Ok(Self(family))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let handler = self.0.handler.lock().take();
        // SAFETY: The family is registered.
        let unloading = unsafe {
            c::genl_unregister_family(self.0.raw.get());
            c::module_is_going((*self.0.raw.get()).module)
        };
        if !unloading {
            // A dump may be open, and nothing but the module's count waits for one.
            core::mem::forget(self.0.clone());
        }
        drop(handler);
    }
}
