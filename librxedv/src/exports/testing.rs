// SPDX-License-Identifier: GPL-2.0

//! The functions of `rxedv.h` for faults on demand and for recent failures.

use std::{
    cell::RefCell,
    ffi::{
        c_char,
        c_int,
        CStr,
        CString, //
    },
    ptr,
};

use super::{
    driver,
    not_null,
    status, //
};
use crate::{
    driver::{
        Result,
        EINVAL, //
    },
    sys::{
        self,
        ibv_context, //
    },
    Driver, Error, Target,
};

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Calls `change` on the device of `context`, and keeps its message for [`rxedv_inject_error`].
unsafe fn change_rules(
    context: *mut ibv_context,
    (kind, number): (u32, u32),
    change: impl FnOnce(Driver, Target) -> std::result::Result<(), Error>,
) -> c_int {
    let run = || {
        let target = Target::new(kind, number).ok_or("there is no such target".to_owned())?;
        // SAFETY: Guaranteed by the caller.
        change(unsafe { driver(context) }?, target)
    };
    let result = run();
    let message = result.as_ref().err().map_or("", |error| &error.message);
    // A thread that is exiting has no use for it.
    let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message).unwrap_or_default()));
    status(result.map_err(|error| error.errno))
}

/// Adds rules.
#[no_mangle]
pub unsafe extern "C" fn rxedv_inject(
    context: *mut ibv_context,
    kind: sys::rxedv_target_kind,
    number: u32,
    faults: *const c_char,
) -> c_int {
    // SAFETY: Guaranteed by the caller.
    let text = (!faults.is_null()).then(|| unsafe { CStr::from_ptr(faults) });
    let text = text.unwrap_or_default().to_string_lossy();
    let inject = |driver: Driver, target| driver.inject(target, &text.parse()?);
    // SAFETY: Guaranteed by the caller.
    unsafe { change_rules(context, (kind, number), inject) }
}

/// Removes rules.
#[no_mangle]
pub unsafe extern "C" fn rxedv_clear(
    context: *mut ibv_context,
    kind: sys::rxedv_target_kind,
    number: u32,
) -> c_int {
    // SAFETY: Guaranteed by the caller.
    unsafe {
        change_rules(context, (kind, number), |driver, target| {
            driver.clear(target)
        })
    }
}

/// Says why this thread's last call of the two functions above has failed.
#[no_mangle]
pub extern "C" fn rxedv_inject_error() -> *const c_char {
    let last = LAST_ERROR.try_with(|last| last.borrow().as_ptr());
    last.unwrap_or(c"".as_ptr())
}

/// Replaces the `size` bytes at `place` with what `next` makes of the `T` that is there.
unsafe fn step<T: Copy>(
    context: *mut ibv_context,
    place: *mut T,
    size: usize,
    next: impl FnOnce(Driver, T) -> std::result::Result<Option<T>, Error>,
) -> Result {
    // SAFETY: Guaranteed by the caller.
    let (driver, place) = (unsafe { driver(context) }?, not_null(place)?);
    if size < size_of::<T>() {
        return Err(EINVAL);
    }
    // SAFETY: Guaranteed by the caller, and the size is enough.
    let found = next(driver, unsafe { place.read() }).map_err(|error| error.errno)?;
    let found = found.ok_or(sys::ENOENT as c_int)?;
    // SAFETY: As above. A newer program reads what it has more as zero.
    unsafe { ptr::write_bytes(place.cast::<u8>(), 0, size) };
    // SAFETY: As above.
    unsafe { place.write(found) };
    Ok(())
}

/// Gets the rule after the one in `rule`.
#[no_mangle]
pub unsafe extern "C" fn _rxedv_next_rule(
    context: *mut ibv_context,
    rule: *mut sys::rxedv_rule,
    size: usize,
) -> c_int {
    // SAFETY: Guaranteed by the caller.
    status(unsafe {
        step(context, rule, size, |driver, last| {
            driver.next_rule(last.id)
        })
    })
}

/// Gets the failure after the one in `failure`.
#[no_mangle]
pub unsafe extern "C" fn _rxedv_next_failure(
    context: *mut ibv_context,
    flags: u32,
    failure: *mut sys::rxedv_failure,
    size: usize,
) -> c_int {
    let next = |driver: Driver, last: sys::rxedv_failure| {
        Ok(driver
            .next_failure(last.sequence, flags)?
            .map(|found| found.0))
    };
    // SAFETY: Guaranteed by the caller.
    status(unsafe { step(context, failure, size, next) })
}
