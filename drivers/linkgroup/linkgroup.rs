// SPDX-License-Identifier: GPL-2.0

//! Link groups: TCP connections carried over several RDMA links to one peer.
//!
//! [`protocol`] decides everything that is on the wire. The rest ties it to the kernel: a
//! [`host`] for each network namespace, whose [`keeper`] makes and destroys the [`link`]s of its
//! [`group`]s, and a [`connection`] behind each [`socket`].
//!
//! Locks nest in this order: a connection's reader or writer, a group, then any other. Only the
//! reader and the writer are held while a program's memory is touched, and only programs wait for
//! them.

#![forbid(unsafe_code)]

mod connection;
mod group;
mod host;
mod hosts;
mod keeper;
mod link;
mod netlink;
mod paths;
mod platform;
mod protocol;
mod socket;
mod uapi;

use connection::Connection;
use ferrule_kapi::{
    genl,
    notifier::{Notifier, Reboot},
    tcp,
};
use hosts::Hosts;
use kernel::{prelude::*, sync::Arc};

module! {
    type: Module,
    name: "ferrule_linkgroup",
    description: "TCP connections over groups of RDMA links",
    license: "GPL",
    alias: ["tcp-ulp-ferrule", "net-pf-16-proto-16-family-ferrule-lg"],
}

/// Stops every host when it is dropped.
struct Running(Arc<Hosts>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// Field order is teardown order: first the ways in, then what they led to.
struct Module {
    _ulp: tcp::Registration<Connection>,
    _netlink: genl::Registration,
    _reboot: Pin<KBox<Notifier<Reboot, Hosts>>>,
    _hosts: Running,
}

impl kernel::Module for Module {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let family = genl::Family::new(module, &netlink::DESCRIPTION)?;
        let hosts = Running(Hosts::start(family.clone())?);
        Ok(Self {
            _reboot: Notifier::<Reboot, _>::new(hosts.0.clone(), |hosts, ()| hosts.stop())?,
            _netlink: genl::Registration::new(family, hosts.0.clone())?,
            _ulp: tcp::Registration::new(module, hosts.0.clone())?,
            _hosts: hosts,
        })
    }
}
