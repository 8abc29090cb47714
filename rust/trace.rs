// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of `include/trace/events/rxe.h`. Any context.
//!
//! The kernel's `declare_trace!` knows only those that were there when its own bindings were made.

use kernel::prelude::*;

/// A value that a tracepoint takes, and the form in which C gets it.
trait Argument {
    type Raw;

    fn raw(self) -> Self::Raw;
}

impl Argument for &CStr {
    type Raw = *const c_char;

    fn raw(self) -> Self::Raw {
        self.as_char_ptr()
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            type Raw = Self;

            fn raw(self) -> Self {
                self
            }
        }
    )*};
}

numbers!(u8, u32, u64);

macro_rules! tracepoints {
    ($($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        pub mod $name {
            use super::*;

            #[cfg(CONFIG_TRACEPOINTS)]
            kernel::macros::paste! {
                #[allow(improper_ctypes, reason = "some kernels give it a field of no size")]
                extern "C" {
                    static [<__tracepoint_rxe_ $name>]: kernel::bindings::tracepoint;
                }
            }

            /// Returns whether anybody is listening. While nobody is, this costs one no-op.
            #[inline(always)]
            pub fn is_on() -> bool {
                #[cfg(CONFIG_TRACEPOINTS)]
                // SAFETY: A tracepoint has a static key in that field.
                return unsafe {
                    kernel::macros::paste! {
                        kernel::jump_label::static_branch_unlikely!(
                            [<__tracepoint_rxe_ $name>],
                            kernel::bindings::tracepoint,
                            key
                        )
                    }
                };
                #[cfg(not(CONFIG_TRACEPOINTS))]
                false
            }

            /// Records an event.
            #[cold]
            pub fn emit($($argument: $type),*) {
                $(let $argument = $argument.raw();)*
                #[cfg(CONFIG_TRACEPOINTS)]
                // SAFETY: It takes any numbers, and copies its strings, which outlive the call.
                unsafe {
                    kernel::macros::paste! { rdma_sys::[<rust_do_trace_rxe_ $name>]($($argument),*) }
                };
                #[cfg(not(CONFIG_TRACEPOINTS))]
                let _ = ($($argument),*);
            }
        }
    )*};
}

tracepoints! {
    /// A run of packets is sent.
    tx(qpn: u32, opcode: u8, psn: u32, payload: u32, count: u32);
    /// A run of packets has reached its QP intact.
    rx(qpn: u32, opcode: u8, psn: u32, payload: u32, count: u32);
    /// Packets are dropped.
    drop(qpn: u32, reason: &CStr, count: u64);
    /// A sender goes back.
    retransmit(qpn: u32, reason: &CStr, psn: u32, outstanding: u32);
    /// A congestion window has changed.
    window(qpn: u32, window: u32, rtt: u64);
    /// A QP changes its state.
    qp_state(qpn: u32, from: &CStr, to: &CStr);
    /// A completion is made.
    completion(qpn: u32, id: u64, opcode: u32, status: u8, length: u32);
}
