// SPDX-License-Identifier: GPL-2.0

//! The fuzz target: a peer that has joined the group, and then sends what it likes.

use crate::{
    platform::Payload,
    protocol::{
        frame::{self, Kind, MAX_BODY},
        handshake::{Attempt, Hello, Rejection},
        stream::MAX_WINDOW,
    },
    world::{Host, Step, World, CONNECTIONS, KEY},
};
use arbitrary::{Arbitrary, Unstructured};

#[derive(Arbitrary, Debug)]
enum Act<'a> {
    Honest(Step),
    /// A frame from nowhere.
    Raw {
        head: &'a [u8],
        body: &'a [u8],
    },
    /// The peer's next frame, with its counters intact so that it gets past the channel.
    Rewrite {
        kind: u8,
        subject: u8,
        value: u32,
        body: Option<u16>,
    },
    /// The peer's next frame, with one byte of its head changed.
    Damage {
        position: u8,
        byte: u8,
    },
    Handshake(&'a [u8]),
}

/// Host 0 must neither panic nor hold more than its windows, whatever `input` makes host 1 send.
pub fn frames(input: &[u8]) {
    let mut world = World::new(1);
    for connection in 0..CONNECTIONS as u8 {
        world.apply(Step::Offer { connection });
    }
    // A forged credit makes a host overrun its peer's receives, which harms only that peer.
    world.links[0]
        .iter()
        .for_each(|lane| lane.unbounded.set(true));
    let mut input = Unstructured::new(input);
    while let Some(act) = (!input.is_empty())
        .then(|| input.arbitrary().ok())
        .flatten()
    {
        perform(&mut world, act);
        let Host { engine, programs } = &world.hosts[0];
        for stream in programs
            .iter()
            .filter_map(|program| engine.stream(program.stream.get()?))
        {
            assert!(stream.unread_bytes() <= MAX_WINDOW);
        }
    }
}

fn perform(world: &mut World, act: Act<'_>) {
    let lane = world.links[0][1].clone();
    match act {
        // Once frames have been changed, programs would rightly complain of the bytes.
        Act::Honest(Step::Read {
            side,
            connection,
            len,
            ..
        }) => world.call(side, connection, |program, engine, now| {
            if let Some(id) = program.stream.get() {
                engine.stream(id).and_then(|stream| stream.peek(len.into()));
                engine.consume(id, len.into(), now);
            }
        }),
        Act::Honest(step) => world.apply(step),
        Act::Raw { head, body } => {
            let Host { engine, programs } = &mut world.hosts[0];
            engine.handle_frame(0, head, Some(Payload(body.into())), programs, world.now);
            engine.transmit(world.now);
        }
        Act::Rewrite {
            kind,
            subject,
            value,
            body,
        } => {
            if let Some(next) = lane.frames.borrow_mut().front_mut() {
                if let Ok((mut message, counters)) = frame::decode(&next.0, None) {
                    message.kind = Kind::ALL[usize::from(kind) % Kind::ALL.len()];
                    (message.subject, message.value) = ((subject % 8).into(), value);
                    next.0 = frame::encode(&message, counters);
                    let filler =
                        |len: u16| Payload(vec![0; usize::from(len) % (MAX_BODY + 2)].into());
                    next.1 = body.map(filler).or(next.1.take());
                }
            }
        }
        Act::Damage { position, byte } => {
            if let Some((head, _)) = lane.frames.borrow_mut().front_mut() {
                head[usize::from(position) % head.len()] = byte;
            }
        }
        Act::Handshake(data) => {
            Rejection::decode(data);
            let address = [192, 0, 2, 1].into();
            let fallback = Hello {
                founding: true,
                group: 1,
                link: 1,
                nonce: [0; 16],
            };
            let attempt = Attempt {
                hello: Hello::decode(data).unwrap_or(fallback),
                dialler: address,
                listener: address,
            };
            assert!(attempt.check_welcome(&KEY, data).is_err());
            let (head, body) = data.split_at(data.len().min(frame::HEAD_LEN));
            assert!(attempt
                .welcome(&KEY, &[0; 16])
                .0
                .check_join(head, body)
                .is_err());
        }
    }
}
