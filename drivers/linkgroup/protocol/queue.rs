// SPDX-License-Identifier: GPL-2.0

//! A first-in, first-out queue whose growth can fail.

use super::NoMemory;
use crate::platform::Slots;

/// A ring that doubles when it is full. A new one owns no memory.
pub(crate) struct Queue<T> {
    slots: Slots<T>,
    first: usize,
    len: usize,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            slots: Slots::default(),
            first: 0,
            len: 0,
        }
    }
}

impl<T> Queue<T> {
    const SMALLEST: usize = 4;
    /// A ring larger than this is freed when it empties, so that idle streams stay small.
    const LARGEST_KEPT: usize = 32;

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn slot(&self, index: usize) -> usize {
        (self.first + index) & (self.slots.len() - 1)
    }

    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        (index < self.len).then(|| self.slots[self.slot(index)].as_ref())?
    }

    pub(crate) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        let slot = (index < self.len).then(|| self.slot(index))?;
        self.slots[slot].as_mut()
    }

    pub(crate) fn push(&mut self, item: T) -> Result<(), NoMemory> {
        if self.len == self.slots.len() {
            let mut larger = crate::platform::slots(Self::SMALLEST.max(self.len * 2))?;
            for (index, moved) in larger.iter_mut().enumerate().take(self.len) {
                let slot = self.slot(index);
                *moved = self.slots[slot].take();
            }
            self.slots = larger;
            self.first = 0;
        }
        let slot = self.slot(self.len);
        self.slots[slot] = Some(item);
        self.len += 1;
        Ok(())
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = self.slots.get_mut(self.first)?.take()?;
        self.first = self.slot(1);
        self.len -= 1;
        if self.is_empty() && self.slots.len() > Self::LARGEST_KEPT {
            *self = Self::default();
        }
        Some(item)
    }
}
