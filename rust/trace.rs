// SPDX-License-Identifier: GPL-2.0

//! Declaring a module's own tracepoints with [`crate::tracepoints`]. Any context.
//!
//! The kernel's `declare_trace!` finds only the tracepoints in the kernel's own bindings.

use kernel::prelude::*;

/// A value that a tracepoint takes.
///
/// # Safety
///
/// If [`Self::Raw`] is a pointer, [`Self::raw`] must return a C string that lives as long as
/// `Self`.
pub unsafe trait Argument {
    /// The type in which C gets it.
    type Raw;

    /// Converts it.
    fn raw(self) -> Self::Raw;
}

// SAFETY: The pointer is valid for the lifetime of the `&CStr`.
unsafe impl Argument for &CStr {
    type Raw = *const c_char;

    fn raw(self) -> Self::Raw {
        self.as_char_ptr()
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        // SAFETY: It is no pointer.
        unsafe impl Argument for $type {
            type Raw = Self;

            fn raw(self) -> Self {
                self
            }
        }
    )*};
}

numbers!(u8, u32, u64);

/// Declares tracepoints, as `system: name(arguments); ...`. By this crate's convention, a driver
/// includes its trace header in `rust/helpers/trace.c`, which defines them, and in
/// `rust/bindings/bindings.h`.
///
/// Each becomes a module `name` for the C tracepoint `system_name`, with the functions `is_on` and
/// `emit`. The arguments are checked against the C prototype. As any `TRACE_EVENT` must, that
/// tracepoint copies the strings that it keeps.
#[macro_export]
macro_rules! tracepoints {
    ($system:ident: $($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        pub(crate) mod $name {
            #[allow(unused_imports, reason = "only some have arguments of a named type")]
            use super::*;

            #[cfg(CONFIG_TRACEPOINTS)]
            ::kernel::macros::paste! {
                #[allow(improper_ctypes, reason = "some kernels give it a field of no size")]
                extern "C" {
                    static [<__tracepoint_ $system _ $name>]: ::kernel::bindings::tracepoint;
                }
            }

            /// Returns whether it is enabled. While it is not, this costs one no-op instruction.
            #[inline(always)]
            pub(crate) fn is_on() -> bool {
                #[cfg(CONFIG_TRACEPOINTS)]
                // SAFETY: A tracepoint has a static key in that field.
                return unsafe {
                    ::kernel::macros::paste! {
                        ::kernel::jump_label::static_branch_unlikely!(
                            [<__tracepoint_ $system _ $name>],
                            ::kernel::bindings::tracepoint,
                            key
                        )
                    }
                };
                #[cfg(not(CONFIG_TRACEPOINTS))]
                false
            }

            /// Records an event.
            #[cold]
            pub(crate) fn emit($($argument: $type),*) {
                $(let $argument = $crate::trace::Argument::raw($argument);)*
                #[cfg(CONFIG_TRACEPOINTS)]
                // SAFETY: It takes any numbers, and copies its strings, which outlive the call.
                unsafe {
                    ::kernel::macros::paste! {
                        $crate::bindings::[<rust_do_trace_ $system _ $name>]($($argument),*)
                    }
                };
                #[cfg(not(CONFIG_TRACEPOINTS))]
                let _ = ($($argument),*);
            }
        }
    )*};
}
