// SPDX-License-Identifier: GPL-2.0

//! Compares what happened in a run with what should have.

use super::Outcome;
use crate::abi::Status;
use crate::engine::Counter;
use crate::model::memory::Region;

impl Outcome {
    pub(crate) fn completions(&self, side: usize) -> &[Result<u32, Status>] {
        &self.hosts[side].qp.completions
    }

    /// The first error on `side`, and the number of requests that succeeded before it.
    pub(crate) fn first_error(&self, side: usize) -> Option<(usize, Status)> {
        let mut completions = self.completions(side).iter().enumerate();
        completions.find_map(|(index, completion)| Some((index, completion.err()?)))
    }

    pub(crate) fn counter(&self, side: usize, counter: Counter) -> u64 {
        self.hosts[side].qp.counter(counter)
    }

    /// When the first host's last request completed.
    pub(crate) fn duration(&self) -> u64 {
        *self.hosts[0].completed_at.last().expect("a completion")
    }

    /// What must hold on RC QPs however the run ended.
    pub(crate) fn assert_consistent(&self) {
        for side in 0..2 {
            let (qp, script) = (&self.hosts[side].qp, &self.scripts[side]);
            let effects = &self.hosts[1 - side].qp.effects;
            assert_eq!(
                qp.completions.len(),
                script.requests.len(),
                "one completion each"
            );
            assert!(
                script.effects.starts_with(effects),
                "not once and in order: {effects:?}"
            );

            let succeeded = self
                .first_error(side)
                .map_or(qp.completions.len(), |error| error.0);
            for (completion, request) in qp.completions[..succeeded].iter().zip(&script.requests) {
                assert_eq!(*completion, request.completion);
                assert!(
                    request.effects.end <= effects.len(),
                    "completed, but not carried out"
                );
                let buffer = request.buffer.clone();
                let expected = &self.expected[side].bytes[buffer.clone()];
                assert!(qp.memory.bytes[buffer] == *expected, "a wrong result");
            }
            let mut rest = qp.completions.iter().skip(succeeded + 1);
            assert!(rest.all(|completion| *completion == Err(Status::Flushed)));
            self.assert_confined(side);
        }
    }

    /// Only the two regions that may be written have changed.
    pub(crate) fn assert_confined(&self, side: usize) {
        let mut memory = self.hosts[side].qp.memory.clone();
        let local = memory.span(Region::Local);
        memory.bytes[local.clone()].copy_from_slice(&self.initial[side].bytes[local]);
        assert!(memory.is_same_outside(&self.initial[side], Region::Shared));
    }

    /// The peer of `side` has carried out every good request before the first bad one, and
    /// nothing else has touched its memory.
    pub(crate) fn assert_carried_out(&self, side: usize) {
        let (peer, script) = (&self.hosts[1 - side].qp, &self.scripts[side]);
        assert_eq!(peer.effects, script.effects);
        assert_eq!(peer.refusals, script.refusal.as_slice());
        let shared = peer.memory.span(Region::Shared);
        let expected = &self.expected[1 - side].bytes[shared.clone()];
        assert!(
            peer.memory.bytes[shared] == *expected,
            "the peer's memory is wrong"
        );
    }

    /// Everything went just as the scripts say.
    pub(crate) fn assert_exact(&self) {
        for (side, script) in self.scripts.iter().enumerate() {
            let expected: Vec<_> = script
                .requests
                .iter()
                .map(|request| request.completion)
                .collect();
            assert_eq!(self.completions(side), expected);
            self.assert_carried_out(side);
            if self.first_error(side).is_none() {
                assert_eq!(
                    self.hosts[side].qp.local_operations.len(),
                    script.local_operations
                );
            }
        }
        self.assert_consistent();
    }
}
