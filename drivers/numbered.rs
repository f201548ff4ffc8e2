// SPDX-License-Identifier: GPL-2.0

// For each `uapi.rs` to include, since user programs compile those too.

/// Declares an enum that is numbered from 1.
macro_rules! numbered {
    ($(#[$meta:meta])* $name:ident { $first:ident, $($rest:ident,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum $name {
            $first = 1,
            $($rest,)*
        }

        impl $name {
            pub(crate) const ALL: &[Self] = &[Self::$first, $(Self::$rest,)*];

            pub(crate) fn from_number(number: u64) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| *value as u64 == number)
            }
        }
    };
}
