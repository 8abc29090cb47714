// SPDX-License-Identifier: GPL-2.0

//! The functions of `rxedv.h`, which the manual pages describe.
//!
//! # Safety
//!
//! Each pointer that a function here takes must be null or valid. An object of libibverbs must be
//! alive, and a place for a result must have the size of its type, or the size that is given.

#![allow(clippy::missing_safety_doc, reason = "one rule holds for all")]

mod testing;

use std::{
    ffi::c_int,
    mem::offset_of,
    ptr, //
};

use crate::{
    driver::{
        Driver,
        Object,
        Result,
        EINVAL, //
    },
    sys::{
        self,
        cpu_set_t,
        ibv_context,
        ibv_pd, //
    },
};

/// Returns and sets `errno`, as libibverbs does.
fn status(result: Result) -> c_int {
    let Err(error) = result else { return 0 };
    // SAFETY: Each thread has an `errno`.
    unsafe { sys::__errno_location().write(error) };
    error
}

unsafe fn driver(context: *mut ibv_context) -> Result<Driver> {
    // SAFETY: Guaranteed by the caller. Other threads may be using the rest of the context.
    Driver::new(unsafe { (*not_null(context)?).cmd_fd })
}

unsafe fn find_pd(pd: *mut ibv_pd) -> Result<(Driver, Object)> {
    // SAFETY: Guaranteed by the caller.
    unsafe { Ok((driver((*not_null(pd)?).context)?, Object::Pd((*pd).handle))) }
}

unsafe fn query_pd(pd: *mut ibv_pd) -> Result<sys::rxedv_pd_response> {
    // SAFETY: Guaranteed by the caller.
    let (driver, pd) = unsafe { find_pd(pd) }?;
    driver.call(pd, sys::RXEDV_METHOD_PD_QUERY, &())
}

unsafe fn set_placement(pd: *mut ibv_pd, queue: u32, flags: u32) -> Result {
    // SAFETY: Guaranteed by the caller.
    let (driver, pd) = unsafe { find_pd(pd) }?;
    let request = sys::rxedv_placement_request { queue, flags };
    driver.call(pd, sys::RXEDV_METHOD_PD_SET_PLACEMENT, &request)
}

fn not_null<T>(pointer: *mut T) -> Result<*mut T> {
    (!pointer.is_null()).then_some(pointer).ok_or(EINVAL)
}

unsafe fn store<T>(place: *mut T, value: T) -> Result {
    // SAFETY: Guaranteed by the caller.
    unsafe { not_null(place)?.write(value) };
    Ok(())
}

/// The driver runs only on 64-bit machines, where the two have the same words.
fn cpu_set(engines: sys::rxedv_engines) -> cpu_set_t {
    cpu_set_t {
        __bits: engines.words,
    }
}

/// Does as `ibv_query_device_ex`, and fills in the PCI atomic capabilities.
#[no_mangle]
pub unsafe extern "C" fn _rxedv_query_device_ex(
    context: *mut ibv_context,
    input: *const sys::ibv_query_device_ex_input,
    attributes: *mut sys::ibv_device_attr_ex,
    size: usize,
) -> c_int {
    const NEEDED: usize = offset_of!(sys::ibv_device_attr_ex, pci_atomic_caps)
        + size_of::<sys::ibv_pci_atomic_caps>();
    let query = || {
        // SAFETY: Guaranteed by the caller.
        let device = unsafe { driver(context) }?.device;
        if attributes.is_null() || size < NEEDED {
            return Err(EINVAL);
        }
        let extended = context
            .wrapping_byte_sub(offset_of!(sys::verbs_context, context))
            .cast::<sys::verbs_context>();
        // SAFETY: The rxe provider's contexts are extended ones, which grow only at their front.
        let query = unsafe { (*extended).query_device_ex }.ok_or(EINVAL)?;
        // SAFETY: Guaranteed by the caller.
        match unsafe { query(context, input, attributes, size) } {
            0 => {}
            error => return Err(error),
        }
        let capabilities = sys::ibv_pci_atomic_caps {
            fetch_add: device.fetch_add,
            swap: device.swap,
            compare_swap: device.compare_swap,
        };
        // SAFETY: The attributes are large enough to have the field.
        unsafe { store(&raw mut (*attributes).pci_atomic_caps, capabilities) }
    };
    status(query())
}

/// Gets the number of a context's engines.
#[no_mangle]
pub unsafe extern "C" fn rxedv_ctx_get_engine_count(
    context: *mut ibv_context,
    count: *mut u32,
) -> c_int {
    let ones = |driver: Driver| {
        driver
            .device
            .engines
            .words
            .map(u64::count_ones)
            .iter()
            .sum()
    };
    // SAFETY: Guaranteed by the caller.
    status(unsafe { driver(context).and_then(|driver| store(count, ones(driver))) })
}

/// Gets a context's engines.
#[no_mangle]
pub unsafe extern "C" fn rxedv_ctx_get_engine_mask(
    context: *mut ibv_context,
    mask: *mut cpu_set_t,
) -> c_int {
    // SAFETY: Guaranteed by the caller.
    status(unsafe {
        driver(context).and_then(|driver| store(mask, cpu_set(driver.device.engines)))
    })
}

/// Gets the engines that a PD's new QPs may have.
#[no_mangle]
pub unsafe extern "C" fn rxedv_pd_get_engine_mask(pd: *mut ibv_pd, mask: *mut cpu_set_t) -> c_int {
    // SAFETY: Guaranteed by the caller.
    status(unsafe { query_pd(pd).and_then(|pd| store(mask, cpu_set(pd.engines))) })
}

/// Sets the engines that a PD's new QPs may have.
#[no_mangle]
pub unsafe extern "C" fn rxedv_pd_set_engine_mask(
    pd: *mut ibv_pd,
    mask: *const cpu_set_t,
) -> c_int {
    // SAFETY: Guaranteed by the caller.
    let (found, mask) = unsafe { (find_pd(pd), mask.as_ref()) };
    status(found.and_then(|(driver, pd)| {
        let words = mask.ok_or(EINVAL)?.__bits;
        driver.call(
            pd,
            sys::RXEDV_METHOD_PD_SET_ENGINES,
            &sys::rxedv_engines { words },
        )
    }))
}

/// Gets what a PD asks for its send queues.
#[no_mangle]
pub unsafe extern "C" fn rxedv_pd_get_sq_placement(pd: *mut ibv_pd, flags: *mut u32) -> c_int {
    // SAFETY: Guaranteed by the caller.
    status(unsafe { query_pd(pd).and_then(|pd| store(flags, pd.sq_flags)) })
}

/// Sets what a PD asks for its send queues.
#[no_mangle]
pub unsafe extern "C" fn rxedv_pd_set_sq_placement(pd: *mut ibv_pd, flags: u32) -> c_int {
    // SAFETY: Guaranteed by the caller.
    status(unsafe { set_placement(pd, sys::RXEDV_QUEUE_SEND, flags) })
}

/// Gets what a PD asks for its receive queues.
#[no_mangle]
pub unsafe extern "C" fn rxedv_pd_get_rq_placement(pd: *mut ibv_pd, flags: *mut u32) -> c_int {
    // SAFETY: Guaranteed by the caller.
    status(unsafe { query_pd(pd).and_then(|pd| store(flags, pd.rq_flags)) })
}

/// Sets what a PD asks for its receive queues.
#[no_mangle]
pub unsafe extern "C" fn rxedv_pd_set_rq_placement(pd: *mut ibv_pd, flags: u32) -> c_int {
    // SAFETY: Guaranteed by the caller.
    status(unsafe { set_placement(pd, sys::RXEDV_QUEUE_RECEIVE, flags) })
}

/// Gets what a QP was given.
#[no_mangle]
pub unsafe extern "C" fn _rxedv_query_qp(
    qp: *mut sys::ibv_qp,
    attributes: *mut sys::rxedv_qp_attr,
    size: usize,
) -> c_int {
    let query = || {
        // SAFETY: Guaranteed by the caller.
        let (driver, qp) = unsafe { (driver((*not_null(qp)?).context)?, Object::Qp((*qp).handle)) };
        let found: sys::rxedv_qp_response = driver.call(qp, sys::RXEDV_METHOD_QP_QUERY, &())?;
        if attributes.is_null() || size < size_of::<sys::rxedv_qp_attr>() {
            return Err(EINVAL);
        }
        // SAFETY: Guaranteed by the caller. A newer program reads what it has more as zero.
        unsafe { ptr::write_bytes(attributes.cast::<u8>(), 0, size) };
        let found = sys::rxedv_qp_attr {
            engine: found.engine,
            sq_flags: found.sq_flags,
            sq_node: found.sq_node,
            rq_flags: found.rq_flags,
            rq_node: found.rq_node,
        };
        // SAFETY: Guaranteed by the caller.
        unsafe { store(attributes, found) }
    };
    status(query())
}
