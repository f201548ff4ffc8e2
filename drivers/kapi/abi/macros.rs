// SPDX-License-Identifier: GPL-2.0

//! Declares enums and flag sets that mirror C constants.

macro_rules! c_enum {
    ($(#[$meta:meta])* $name:ident { $($variant:ident = $value:literal ($c:ident),)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum $name {
            $(#[doc = concat!("`", stringify!($c), "`")] $variant = $value,)*
        }

        impl $name {
            /// The variant that C knows by `number`.
            #[inline]
            pub const fn from_raw(number: u32) -> Option<Self> {
                match number {
                    $($value => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// Its name in C, less `prefix`.
            pub fn c_name(self, prefix: &str) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($c),)*
                }
                .trim_start_matches(prefix)
            }
        }

        $(#[cfg(MODULE)] const _: () = assert!($value == crate::c::$c);)*
    };
}

macro_rules! c_flags {
    ($(#[$meta:meta])* $name:ident { $($flag:ident = $bit:literal ($c:ident),)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name(pub u32);

        impl $name {
            $(#[doc = concat!("`", stringify!($c), "`")] pub const $flag: Self = Self(1 << $bit);)*

            /// Whether every flag of `other` is set.
            #[inline]
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            /// Whether any flag of `other` is set.
            #[inline]
            pub const fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }
        }

        impl core::ops::BitOr for $name {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        $(#[cfg(MODULE)] const _: () = assert!(1 << $bit == crate::c::$c);)*
    };
}
