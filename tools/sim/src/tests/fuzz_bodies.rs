// SPDX-License-Identifier: GPL-2.0

//! The fuzz targets on seeded inputs.

use super::{packets::vectors, strategies::seeded};
use crate::fuzz;
use proptest::prelude::*;

fn bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
    (0..most, any::<u64>()).prop_map(|(length, seed)| {
        let mut bytes = vec![0; length];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        bytes
    })
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn packet(
        mut bytes in prop::sample::select(vectors().map(|(_, bytes)| bytes).collect::<Vec<_>>()),
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..6),
        length in 0..200_usize,
    ) {
        for (index, byte) in changes {
            *index.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(length);
        fuzz::packet(&bytes);
    }

    #[test]
    fn responder(bytes in bytes(2000)) {
        fuzz::responder(&bytes);
    }

    #[test]
    fn requester(bytes in bytes(2000)) {
        fuzz::requester(&bytes);
    }

    #[test]
    fn wqe(bytes in bytes(200)) {
        fuzz::wqe(&bytes);
    }
}
