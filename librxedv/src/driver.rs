// SPDX-License-Identifier: GPL-2.0

//! Calling the driver's ioctl methods. libibverbs keeps its own way of doing so to itself.

use std::{
    ffi::c_int,
    fs::File,
    io,
    os::fd::AsRawFd,
    ptr, //
};

use crate::sys;

/// The value of `errno`.
pub(crate) type Result<T = ()> = std::result::Result<T, c_int>;

pub(crate) const EINVAL: c_int = sys::EINVAL as c_int;
const EOPNOTSUPP: c_int = sys::EOPNOTSUPP as c_int;

/// A structure that passes to or from the driver.
///
/// # Safety
///
/// It must have no padding, and any bytes must be a valid one.
pub(crate) unsafe trait Plain: Default {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: These consist of integers, with explicit padding.
        unsafe impl Plain for $type {}
    )*};
}

plain!(
    (),
    u32,
    sys::rxedv_engines,
    sys::rxedv_placement_request,
    sys::rxedv_device_response,
    sys::rxedv_pd_response,
    sys::rxedv_qp_response,
    sys::rxedv_target,
    sys::rxedv_inject_request,
    sys::rxedv_rule,
    sys::rxedv_failure_request,
    sys::rxedv_failure
);

/// What a method is called on.
#[derive(Clone, Copy)]
pub(crate) enum Object {
    Device,
    Pd(u32),
    Qp(u32),
}

/// The command file of a context that has proved to be our driver's.
pub struct Driver {
    file: c_int,
    pub(crate) device: sys::rxedv_device_response,
}

impl Driver {
    /// Makes a context in `file`, a uverbs device that has just been opened, without libibverbs.
    /// The result works for as long as `file` is open.
    pub fn in_new_context(file: &File) -> io::Result<Self> {
        let file = file.as_raw_fd();
        call::<_, ()>(file, Object::Device, sys::UVERBS_METHOD_GET_CONTEXT, &())
            .and_then(|()| Self::new(file))
            .map_err(io::Error::from_raw_os_error)
    }

    /// Takes the `cmd_fd` of a context. Fails with `EOPNOTSUPP` if that is another driver's.
    pub fn new(file: c_int) -> Result<Self> {
        match call(file, Object::Device, sys::RXEDV_METHOD_DEVICE_QUERY, &()) {
            Ok(device) => Ok(Self { file, device }),
            // Another driver's ID, the C driver's methods, or a kernel without the ioctl.
            Err(error)
                if matches!(
                    error as u32,
                    sys::EINVAL | sys::EPROTONOSUPPORT | sys::ENOTTY
                ) =>
            {
                Err(EOPNOTSUPP)
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn call<R: Plain>(
        &self,
        object: Object,
        method: u32,
        request: &impl Plain,
    ) -> Result<R> {
        call(self.file, object, method, request).map_err(|error| match error as u32 {
            // The driver is older than this library.
            sys::EPROTONOSUPPORT => EOPNOTSUPP,
            _ => error,
        })
    }
}

#[derive(Default)]
#[repr(C)]
struct Command {
    header: sys::ib_uverbs_ioctl_hdr,
    attributes: [sys::ib_uverbs_attr; 3],
}

impl Command {
    fn push(&mut self, id: u32, size: usize, data: u64) {
        let attribute = &mut self.attributes[usize::from(self.header.num_attrs)];
        (attribute.attr_id, attribute.len) = (id as u16, size as u16);
        attribute.flags = sys::UVERBS_ATTR_F_MANDATORY as u16;
        attribute.__bindgen_anon_1.data = data;
        self.header.num_attrs += 1;
        self.header.length += size_of::<sys::ib_uverbs_attr>() as u16;
    }
}

fn call<Q: Plain, R: Plain>(file: c_int, object: Object, method: u32, request: &Q) -> Result<R> {
    let (kind, handle) = match object {
        Object::Device => (sys::UVERBS_OBJECT_DEVICE, None),
        Object::Pd(handle) => (sys::UVERBS_OBJECT_PD, Some(handle)),
        Object::Qp(handle) => (sys::UVERBS_OBJECT_QP, Some(handle)),
    };
    let (mut command, mut response) = (Command::default(), R::default());
    command.header.length = size_of::<sys::ib_uverbs_ioctl_hdr>() as u16;
    (command.header.object_id, command.header.method_id) = (kind as u16, method as u16);
    command.header.driver_id = sys::RDMA_DRIVER_RXE;
    if let Some(handle) = handle {
        command.push(sys::RXEDV_ATTR_HANDLE, 0, handle.into());
    }
    match size_of::<Q>() {
        0 => {}
        // A short request travels in the attribute itself.
        size @ ..=8 => {
            let mut data = [0; 8];
            // SAFETY: The request is that many initialised bytes, and they fit.
            unsafe {
                ptr::copy_nonoverlapping(ptr::from_ref(request).cast(), data.as_mut_ptr(), size)
            };
            command.push(sys::RXEDV_ATTR_REQUEST, size, u64::from_ne_bytes(data));
        }
        size => command.push(sys::RXEDV_ATTR_REQUEST, size, ptr::from_ref(request) as u64),
    }
    if size_of::<R>() != 0 {
        command.push(
            sys::RXEDV_ATTR_RESPONSE,
            size_of::<R>(),
            &raw mut response as u64,
        );
    }
    // SAFETY: The kernel writes only to the command and to the response, where any bytes will do.
    match unsafe { sys::ioctl(file, sys::SYS_VERBS_IOCTL, &raw mut command) } {
        0 => Ok(response),
        _ => Err(io::Error::last_os_error().raw_os_error().unwrap_or(EINVAL)),
    }
}
