// SPDX-License-Identifier: GPL-2.0

//! Teardowns that must not compile. Only the test `compile_fail` includes this file, and it
//! expects exactly the errors that the comments name.

use super::{
    queue_pair::{Destroyed, Drained, QueuePair},
    rings::{Closed, Rings},
};

fn the_right_order(rings: &Rings, queue_pair: QueuePair) {
    rings.free(queue_pair.drain(rings.close()).destroy());
}

fn free_the_buffers_before_the_drain(rings: &Rings) {
    rings.free(rings.close()); // E0308
}

fn free_the_buffers_before_the_qp(rings: &Rings, queue_pair: QueuePair) {
    rings.free(queue_pair.drain(rings.close())); // E0308
}

fn destroy_the_qp_before_the_drain(queue_pair: QueuePair) {
    let _ = queue_pair.destroy(); // E0599
}

fn free_the_cq_before_the_drain(queue_pair: QueuePair) {
    drop(queue_pair.cq); // E0616
}

fn drain_while_posts_go_on(queue_pair: QueuePair) {
    let _ = queue_pair.drain(); // E0061
}

fn use_the_qp_after_the_drain(rings: &Rings, queue_pair: QueuePair) {
    let _ = queue_pair.drain(rings.close());
    let _ = queue_pair.target(); // E0382
}

fn forge_the_proofs(queue_pair: QueuePair) {
    let _ = Closed(()); // E0423
    let _ = Drained(queue_pair); // E0423
    let _ = Destroyed(()); // E0423
}
