// SPDX-License-Identifier: GPL-2.0

//! Errors that say why, as netlink's extended ACKs do. Any context.
//!
//! A [`Refusal`] keeps its values, and is put into words only when somebody reads it. It cannot be
//! converted back into an [`Error`], so `?` never loses a reason.

use core::{
    fmt,
    net::Ipv6Addr, //
};

use kernel::{
    alloc::AllocError,
    prelude::*, //
};

/// Something that the text of a [`Refusal`] shows.
#[derive(Clone, Copy)]
pub enum Value {
    /// It can be shown in hexadecimal too.
    Number(u64),
    /// A word or a phrase.
    Text(&'static str),
    /// A mask, and the names of its bits from the lowest on.
    Bits(u32, &'static [&'static str]),
    /// An IP address, or a GID.
    Address(Ipv6Addr),
}

macro_rules! conversions {
    ($($type:ty => $convert:expr,)*) => {$(
        impl From<$type> for Value {
            #[inline]
            fn from(value: $type) -> Self {
                $convert(value)
            }
        }
    )*};
}

conversions! {
    u8 => |value: u8| Self::Number(value.into()),
    u16 => |value: u16| Self::Number(value.into()),
    u32 => |value: u32| Self::Number(value.into()),
    u64 => Self::Number,
    usize => |value| Self::Number(value as u64),
    &'static str => Self::Text,
    &'static core::ffi::CStr => |value: &'static core::ffi::CStr| {
        Self::Text(core::str::from_utf8(value.to_bytes()).unwrap_or_default())
    },
    Ipv6Addr => Self::Address,
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Number(number) => write!(out, "{number}"),
            Self::Text(text) => out.write_str(text),
            Self::Address(address) => write!(out, "{address}"),
            Self::Bits(mut mask, names) => {
                let mut separator = "";
                for name in names {
                    if mask & 1 != 0 {
                        write!(out, "{separator}{name}")?;
                        separator = " | ";
                    }
                    mask >>= 1;
                }
                Ok(())
            }
        }
    }
}

impl fmt::LowerHex for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => fmt::LowerHex::fmt(number, out),
            _ => fmt::Display::fmt(self, out),
        }
    }
}

type Values = [Value; 3];

/// What is constant in a [`Refusal`]. [`refuse!`](crate::refuse!) makes it.
#[doc(hidden)]
pub struct Wording {
    pub rule: &'static str,
    pub write: fn(&Values, &mut fmt::Formatter<'_>) -> fmt::Result,
}

/// An errno, with the rule that has been broken and the values that break it.
#[derive(Clone, Copy)]
pub struct Refusal {
    /// What the caller gets.
    pub error: Error,
    wording: &'static Wording,
    values: Values,
}

impl Refusal {
    #[doc(hidden)]
    #[cold]
    pub fn new<const N: usize>(error: Error, wording: &'static Wording, given: [Value; N]) -> Self {
        let mut values = [Value::Number(0); 3];
        values
            .iter_mut()
            .zip(given)
            .for_each(|(to, from)| *to = from);
        Self {
            error,
            wording,
            values,
        }
    }

    /// Returns the refusal for a case that the code's own invariants rule out.
    pub fn bug() -> Self {
        crate::refuse!(
            EINVAL,
            "bug",
            "an internal check has failed, which is a bug in the driver"
        )
    }

    /// Returns the name of the rule. Programs compare it, so it is never changed.
    pub fn rule(&self) -> &'static str {
        self.wording.rule
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.wording.write)(&self.values, out)
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// For the errors of the kernel's own functions.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if error == ENOMEM {
            crate::refuse!(
                error,
                "no_memory",
                "the kernel or the caller's cgroup is out of memory"
            )
        } else if error == EFAULT {
            crate::refuse!(error, "bad_pointer", "a pointer in the command is bad")
        } else {
            crate::refuse!(
                error,
                "kernel",
                "the kernel has refused with errno {errno}",
                errno = error.to_errno().unsigned_abs(),
            )
        }
    }
}

impl From<AllocError> for Refusal {
    fn from(error: AllocError) -> Self {
        Error::from(error).into()
    }
}

/// Makes a [`Refusal`] from an errno, the name of a rule, a format string and up to three named
/// values for that.
#[macro_export]
macro_rules! refuse {
    ($error:expr, $rule:literal, $text:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::refusal::Refusal::new(
            $error,
            &$crate::refusal::Wording {
                rule: $rule,
                write: |[$($name,)* ..], out| ::core::write!(out, $text $(, $name = $name)*),
            },
            [$({
                $(let $name = $value;)?
                $crate::refusal::Value::from($name)
            }),*],
        )
    };
}

/// Returns the [`refuse!`] of the other arguments from the function, unless `condition` holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($refusal:tt)*) => {
        if !$condition {
            return Err($crate::refuse!($($refusal)*));
        }
    };
}
