// SPDX-License-Identifier: GPL-2.0

//! A kernel consumer on the safe verbs API. It trades one message with rdma-core's `rdma_server`:
//!
//! ```text
//! rdma_server                                                       # on 192.0.2.2
//! modprobe ferrule_sample_ping local=0xc0000201 remote=0xc0000202   # on 192.0.2.1
//! ```
//!
//! There is no teardown to write. Whichever way `ping` returns, dropping the connection drains
//! its QP before it frees a buffer.

#![forbid(unsafe_code)]

use core::{net::Ipv4Addr, time::Duration};
use ferrule_kapi::{
    consumer::{CmId, Connection, Event, Observer, Receiver, Shape},
    inet::Net,
};
use kernel::{
    new_condvar, new_mutex,
    prelude::*,
    sync::{Arc, CondVar, CondVarTimeoutResult, Mutex},
    time::msecs_to_jiffies,
};

module! {
    type: Ping,
    name: "ferrule_sample_ping",
    description: "Sample consumer of Ferrule's safe verbs API",
    license: "GPL",
    params: {
        local: u32 { default: 0, description: "IPv4 address of a local RDMA device, as a number", },
        remote: u32 { default: 0, description: "IPv4 address of rdma_server, as a number", },
    },
}

const PORT: u16 = 7471;
const TIMEOUT: Duration = Duration::from_secs(10);
const MESSAGE: &[u8; 16] = b"from the kernel\0";
const SHAPE: Shape = Shape {
    receives: 1,
    head_len: MESSAGE.len() as u16,
    max_body: 64,
};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Started,
    HasAddress,
    HasRoute,
    Connected,
    Answered,
}

#[pin_data]
struct Progress {
    /// How far the exchange has come, and whether it can go no further.
    #[pin]
    state: Mutex<(Stage, bool)>,
    #[pin]
    changed: CondVar,
}

impl Progress {
    fn reach(&self, stage: Stage) {
        self.state.lock().0 = stage;
        self.changed.notify_all();
    }

    fn wait_for(&self, stage: Stage) -> Result {
        let (mut state, jiffies) = (
            self.state.lock(),
            msecs_to_jiffies(TIMEOUT.as_millis() as u32),
        );
        while state.0 < stage {
            if state.1 {
                return Err(ECONNREFUSED);
            }
            match self.changed.wait_interruptible_timeout(&mut state, jiffies) {
                CondVarTimeoutResult::Woken { .. } => {}
                CondVarTimeoutResult::Signal { .. } => return Err(EINTR),
                CondVarTimeoutResult::Timeout => return Err(ETIMEDOUT),
            }
        }
        Ok(())
    }
}

impl Observer for Progress {
    fn event(self: &Arc<Self>, event: Event<'_>) {
        match event {
            Event::AddressResolved => self.reach(Stage::HasAddress),
            Event::RouteResolved => self.reach(Stage::HasRoute),
            Event::Established(_) => self.reach(Stage::Connected),
            // The server hangs up once it has answered, and that news can overtake the answer.
            Event::Disconnected => {}
            _ => {
                self.state.lock().1 = true;
                self.changed.notify_all();
            }
        }
    }
}

impl Receiver for Progress {
    fn received(self: &Arc<Self>, head: &[u8], body: &mut KVec<u8>) {
        pr_info!("the answer has {} bytes\n", head.len() + body.len());
        self.reach(Stage::Answered);
    }
}

fn ping(local: Ipv4Addr, remote: Ipv4Addr) -> Result {
    let progress = pin_init!(Progress {
        state <- new_mutex!((Stage::Started, false)),
        changed <- new_condvar!(),
    });
    let progress = Arc::pin_init(progress, GFP_KERNEL)?;

    let net = Net::current().ok_or(ESRCH)?;
    let mut id = CmId::resolve(
        &net,
        local.into(),
        (remote, PORT).into(),
        TIMEOUT,
        progress.clone(),
    )?;
    progress.wait_for(Stage::HasAddress)?;
    id.resolve_route(TIMEOUT)?;
    progress.wait_for(Stage::HasRoute)?;

    let mut connection = Connection::new(id, SHAPE)?;
    connection.connect(&[])?;
    progress.wait_for(Stage::Connected)?;
    connection.sender().send(MESSAGE, None)?;
    progress.wait_for(Stage::Answered)
}

struct Ping;

impl kernel::Module for Ping {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let (local, remote) = (
            module_parameters::local.value(),
            module_parameters::remote.value(),
        );
        ping(local.into(), remote.into()).map(|()| Self)
    }
}
