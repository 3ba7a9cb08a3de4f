//! Atomics, as in [`std::sync::atomic`]. The simulator treats every ordering as `SeqCst`.
//!
//! ```
//! use reloop::sync::atomic::{AtomicU32, Ordering};
//!
//! let hits = AtomicU32::new(0);
//! hits.fetch_add(1, Ordering::Relaxed);
//! assert_eq!(hits.into_inner(), 1);
//! ```

use crate::handoff::internal::internally;
use crate::seam::{Access, Object, ObjectKind};
use std::fmt;
use std::panic::Location;
use std::sync::atomic as real;
pub use std::sync::atomic::{Ordering, compiler_fence, fence};

/// Methods that are a switch point and then std's method of the same name.
macro_rules! switching {
    ($atomic:ident: $($access:ident fn $method:ident($($argument:ident: $type:ty),*) -> $output:ty;)+) => {$(
        #[doc = concat!("As [std's](real::", stringify!($atomic), "::", stringify!($method), ").")]
        #[track_caller]
        #[inline]
        pub fn $method(&self, $($argument: $type),*) -> $output {
            self.object.touch(Access::$access, Location::caller());
            internally(|| self.inner.$method($($argument),*))
        }
    )+};
}

macro_rules! atomic {
    ($atomic:ident $(<$t:ident>)?, $value:ty, [$($fetch:ident)*]) => {
        #[doc = concat!("As [std's](real::", stringify!($atomic), ").")]
        pub struct $atomic$(<$t>)? {
            object: Object,
            inner: real::$atomic$(<$t>)?,
        }

        impl$(<$t>)? $atomic$(<$t>)? {
            /// An atomic that holds `value`.
            pub const fn new(value: $value) -> Self {
                Self { object: Object::of(ObjectKind::Atomic), inner: real::$atomic::new(value) }
            }

            /// Takes the value out.
            pub fn into_inner(self) -> $value {
                self.inner.into_inner()
            }

            /// The value, which nobody else can have.
            pub fn get_mut(&mut self) -> &mut $value {
                self.inner.get_mut()
            }

            /// The address of the value. What is done through it is no switch point.
            pub const fn as_ptr(&self) -> *mut $value {
                self.inner.as_ptr()
            }

            switching! { $atomic:
                Read fn load(order: Ordering) -> $value;
                Write fn store(value: $value, order: Ordering) -> ();
                Write fn swap(value: $value, order: Ordering) -> $value;
                Write fn compare_exchange(
                    current: $value, new: $value, success: Ordering, failure: Ordering
                ) -> Result<$value, $value>;
                $(Write fn $fetch(value: $value, order: Ordering) -> $value;)*
            }

            /// As [`compare_exchange`](Self::compare_exchange); a spurious failure would not
            /// replay.
            #[track_caller]
            pub fn compare_exchange_weak(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                self.compare_exchange(current, new, success, failure)
            }

            /// Stores what `update` makes of the value, and tries again if that changed meanwhile.
            #[track_caller]
            pub fn fetch_update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut seen = self.load(fetch_order);
                while let Some(new) = update(seen) {
                    match self.compare_exchange(seen, new, set_order, fetch_order) {
                        Ok(previous) => return Ok(previous),
                        Err(changed) => seen = changed,
                    }
                }
                Err(seen)
            }

            /// As [`fetch_update`](Self::fetch_update).
            #[track_caller]
            pub fn try_update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                self.fetch_update(set_order, fetch_order, update)
            }

            /// As [`fetch_update`](Self::fetch_update), for an `update` that always gives a value.
            #[track_caller]
            pub fn update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                mut update: impl FnMut($value) -> $value,
            ) -> $value {
                let (Ok(previous) | Err(previous)) =
                    self.fetch_update(set_order, fetch_order, |seen| Some(update(seen)));
                previous
            }
        }

        impl$(<$t>)? Default for $atomic$(<$t>)? {
            fn default() -> Self {
                Self { object: Object::of(ObjectKind::Atomic), inner: Default::default() }
            }
        }

        impl$(<$t>)? From<$value> for $atomic$(<$t>)? {
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }

        impl$(<$t>)? fmt::Debug for $atomic$(<$t>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.inner.fmt(f)
            }
        }
    };
}

macro_rules! integers {
    ($($atomic:ident $value:ty),+) => {$(
        atomic!($atomic, $value, [
            fetch_add fetch_sub fetch_and fetch_nand fetch_or fetch_xor fetch_max fetch_min
        ]);
    )+};
}

atomic!(AtomicBool, bool, [fetch_and fetch_nand fetch_or fetch_xor]);
atomic!(AtomicPtr<T>, *mut T, []);
integers!(AtomicI8 i8, AtomicI16 i16, AtomicI32 i32, AtomicI64 i64, AtomicIsize isize);
integers!(AtomicU8 u8, AtomicU16 u16, AtomicU32 u32, AtomicU64 u64, AtomicUsize usize);

impl AtomicBool {
    switching! { AtomicBool: Write fn fetch_not(order: Ordering) -> bool; }
}

/// std has these only in compilers later than the oldest that Reloop supports.
macro_rules! moving {
    ($($(#[$text:meta])* fn $method:ident($pointer:ident, $value:ident) = $moved:expr;)+) => {$(
        $(#[$text])*
        #[track_caller]
        pub fn $method(&self, $value: usize, order: Ordering) -> *mut T {
            self.object.touch(Access::Write, Location::caller());
            let (Ok(previous) | Err(previous)) =
                internally(|| self.inner.fetch_update(order, Ordering::Relaxed, |$pointer| Some($moved)));
            previous
        }
    )+};
}

impl<T> AtomicPtr<T> {
    moving! {
        /// Moves it on by `count` items.
        fn fetch_ptr_add(pointer, count) = pointer.wrapping_add(count);
        /// Moves it back by `count` items.
        fn fetch_ptr_sub(pointer, count) = pointer.wrapping_sub(count);
        /// Moves it on by `count` bytes.
        fn fetch_byte_add(pointer, count) = pointer.wrapping_byte_add(count);
        /// Moves it back by `count` bytes.
        fn fetch_byte_sub(pointer, count) = pointer.wrapping_byte_sub(count);
        /// Sets these bits of its address.
        fn fetch_or(pointer, bits) = pointer.map_addr(|address| address | bits);
        /// Keeps only these bits of its address.
        fn fetch_and(pointer, bits) = pointer.map_addr(|address| address & bits);
        /// Flips these bits of its address.
        fn fetch_xor(pointer, bits) = pointer.map_addr(|address| address ^ bits);
    }
}

impl<T> fmt::Pointer for AtomicPtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Pointer::fmt(&self.inner, f)
    }
}
