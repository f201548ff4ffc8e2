// SPDX-License-Identifier: GPL-2.0

//! Only who knows the secrets can join a group or claim a connection.

use crate::{
    protocol::{
        frame::{encode, Counters, Kind},
        handshake::{Attempt, Hello, Identity, Key},
    },
    uapi::Cause,
    world::{Step, World, KEY},
};

fn attempt(founding: bool) -> Attempt {
    Attempt {
        hello: Hello {
            founding,
            group: 11,
            link: 22,
            nonce: [33; 16],
        },
        dialler: [192, 0, 2, 1].into(),
        listener: [192, 0, 2, 2].into(),
    }
}

#[test]
fn both_ends_agree_on_a_key_that_is_not_the_shared_one() {
    let (listener, reply) = attempt(true).welcome(&KEY, &[44; 16]);
    let dialler = attempt(true).check_welcome(&KEY, &reply).unwrap();
    let join = dialler.join().unwrap();
    assert_eq!(
        listener.check_join(&encode(&join, Counters::default()), join.bytes()),
        Ok(())
    );
    assert_eq!(dialler.group_key.0, listener.group_key.0);
    assert_ne!(dialler.group_key.0, KEY.0);
}

#[test]
fn a_reply_fits_only_its_own_key_link_and_addresses() {
    let (_, reply) = attempt(false).welcome(&KEY, &[44; 16]);
    let changes: [fn(&mut Attempt, &mut Key); 7] = [
        |_, key| key.0[31] ^= 1,
        |attempt, _| attempt.hello.founding = true,
        |attempt, _| attempt.hello.group += 1,
        |attempt, _| attempt.hello.link += 1,
        |attempt, _| attempt.hello.nonce[0] += 1,
        |attempt, _| attempt.dialler = attempt.listener,
        |attempt, _| attempt.listener = attempt.dialler,
    ];
    for change in changes {
        let (mut attempt, mut key) = (attempt(false), KEY);
        change(&mut attempt, &mut key);
        assert_eq!(
            attempt.check_welcome(&key, &reply).err(),
            Some(Cause::KeyMismatch)
        );
    }
}

#[test]
fn a_join_can_be_neither_replayed_nor_reflected() {
    let old = attempt(false).welcome(&KEY, &[1; 16]).0.join().unwrap();
    let (listener, reply) = attempt(false).welcome(&KEY, &[2; 16]);
    let head = encode(&old, Counters::default());
    for proof in [old.bytes(), &reply[24..]] {
        assert_eq!(listener.check_join(&head, proof), Err(Cause::KeyMismatch));
    }
}

#[test]
fn another_version_is_refused() {
    let mut hello = attempt(true).hello.encode();
    assert!(Hello::decode(&hello).is_ok());
    hello[4] += 1;
    assert!(Hello::decode(&hello).is_err());
}

#[test]
fn an_offer_with_a_wrong_sequence_number_is_refused() {
    let mut world = World::new(1);
    world.call(true, 0, |program, engine, now| {
        program.stream.set(Some(engine.next_stream()));
        let guess = Identity {
            client_start: 1,
            ..program.identity()
        };
        engine.offer(program.clone(), &guess, now);
    });
    world.apply(Step::Flush);
    assert!(world
        .pairs()
        .all(|(program, _)| program.stream.get().is_none()));
}

#[test]
fn no_answer_without_the_proof_touches_an_offered_connection() {
    for kind in Kind::ALL
        .into_iter()
        .filter(|kind| *kind as u8 >= Kind::Offer as u8)
    {
        let mut world = World::new(1);
        world.apply(Step::Offer { connection: 0 });
        world.deliver(true, 0);
        {
            let mut answers = world.links[0][0].frames.borrow_mut();
            answers[0].0[0] = kind as u8;
            answers[0].1 = Some(crate::platform::Payload([0; 32].into()));
        }
        world.deliver(false, 0);
        assert_eq!(world.hosts[1].programs[0].stream.get(), None, "{kind:?}");
    }
}
