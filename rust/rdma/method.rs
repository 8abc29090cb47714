// SPDX-License-Identifier: GPL-2.0

//! The methods that a driver adds to the objects of the uverbs ioctl.
//!
//! Each takes up to three attributes: its object's handle, a request and a response. That, and
//! their IDs, is no rule of uverbs but a convention which this crate offers to drivers, and which
//! becomes part of their ABI. Later versions can extend both structures, because a short request
//! and the rest of a long response buffer are filled with zeros.

use core::{
    marker::PhantomData,
    ptr, //
};

use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    types::Opaque,
};
use rdma_sys as sys;
use zerocopy::{
    FromZeros,
    Immutable, //
};

use super::{
    device,
    pd,
    qp,
    verb::Call,
    Driver, //
};
use crate::{
    compat::casts,
    refusal::Refusal, //
};

/// `UVERBS_ID_DRIVER_NS`: the first ID of a driver's own attributes and methods.
pub const DRIVER_NS: u16 = 0x1000;
/// The ID of the attribute with the object's handle.
pub const HANDLE: u16 = DRIVER_NS;
/// The ID of the attribute with the request.
pub const REQUEST: u16 = DRIVER_NS + 1;
/// The ID of the attribute with the response.
pub const RESPONSE: u16 = DRIVER_NS + 2;

/// One method. It may sleep, and its object is not destroyed meanwhile.
pub trait Method<D: Driver> {
    /// [`OnDevice`], [`OnPd`] or [`OnQp`].
    type Object: UverbsObject<D>;
    /// What it takes, or `()`.
    type Request: FromBytes;
    /// What it returns, or `()`.
    type Response: IntoBytes + Immutable;
    /// Its ID less `UVERBS_ID_DRIVER_NS`, which ib_core requires to be below
    /// `UVERBS_API_METHOD_KEY_NUM_DRIVER`, 8. Each kind of object numbers its methods separately.
    const NUMBER: u16;
    /// What a refusal calls it.
    const NAME: &'static str;

    /// Carries it out.
    fn call(
        object: &<Self::Object as UverbsObject<D>>::State,
        request: Self::Request,
        caller: &Caller,
    ) -> Result<Self::Response, Refusal>;
}

/// The task that calls a method.
///
/// # Invariants
///
/// The pointer is the device of a call that is under way.
pub struct Caller(*mut sys::ib_device);

impl Caller {
    /// Returns whether it has `CAP_NET_ADMIN` over the device's network namespace.
    pub fn is_admin(&self) -> bool {
        // SAFETY: By the invariant. A device changes its namespace only while it has no ucontext.
        unsafe { sys::rdma_helper_is_net_admin(self.0) }
    }
}

/// A kind of object that can have methods.
///
/// # Safety
///
/// [`Self::find`] must return the state of the object that a method of [`Self::OBJECT`] names.
pub unsafe trait UverbsObject<D: Driver> {
    /// The driver's type for such an object.
    type State;
    /// Its `enum uverbs_default_objects`.
    const OBJECT: u16;

    /// Returns the object of a call.
    ///
    /// # Safety
    ///
    /// `attrs` must belong to a call that is under way for `'a`, of a method that [`Methods::add`]
    /// made for `Self`.
    unsafe fn find<'a>(attrs: *mut sys::uverbs_attr_bundle) -> Result<&'a Self::State>;
}

/// The device of the caller's ucontext.
pub struct OnDevice;
/// A protection domain.
pub struct OnPd;
/// A queue pair.
pub struct OnQp;

/// # Safety
///
/// `attrs` must belong to a call that is under way.
unsafe fn device_of(attrs: *mut sys::uverbs_attr_bundle) -> Result<*mut sys::ib_device> {
    // SAFETY: Guaranteed by the caller.
    let ucontext = from_err_ptr(unsafe { sys::rdma_helper_ib_uverbs_get_ucontext(attrs) })?;
    // SAFETY: ib_core does not disassociate a ucontext from its device during a call.
    Ok(unsafe { (*ucontext).device })
}

// SAFETY: A ucontext's device is the one whose methods it calls.
unsafe impl<D: Driver> UverbsObject<D> for OnDevice {
    type State = D::Device;
    const OBJECT: u16 = casts::u32_into_u16::<{ sys::UVERBS_OBJECT_DEVICE }>();

    unsafe fn find<'a>(attrs: *mut sys::uverbs_attr_bundle) -> Result<&'a D::Device> {
        // SAFETY: The call is under way, and its device stays until it ends.
        Ok(unsafe { device::state::<D>(device_of(attrs)?) })
    }
}

// SAFETY: ib_core has checked that the handle is a PD of the caller's ucontext.
unsafe impl<D: Driver> UverbsObject<D> for OnPd {
    type State = D::Pd;
    const OBJECT: u16 = casts::u32_into_u16::<{ sys::UVERBS_OBJECT_PD }>();

    unsafe fn find<'a>(attrs: *mut sys::uverbs_attr_bundle) -> Result<&'a D::Pd> {
        // SAFETY: The call is under way.
        let pd = from_err_ptr(unsafe { sys::rdma_helper_uverbs_attr_get_obj(attrs, HANDLE) })?;
        // SAFETY: ib_core holds the PD until the call ends.
        Ok(unsafe { pd::state::<D>(pd.cast()) })
    }
}

// SAFETY: ib_core has checked that the handle is a QP of the caller's ucontext. Only XRC, which is
// not supported, has handles to QPs that the driver did not create.
unsafe impl<D: Driver> UverbsObject<D> for OnQp {
    type State = D::Qp;
    const OBJECT: u16 = casts::u32_into_u16::<{ sys::UVERBS_OBJECT_QP }>();

    unsafe fn find<'a>(attrs: *mut sys::uverbs_attr_bundle) -> Result<&'a D::Qp> {
        // SAFETY: The call is under way.
        let qp = from_err_ptr(unsafe { sys::rdma_helper_uverbs_attr_get_obj(attrs, HANDLE) })?;
        // SAFETY: ib_core holds the QP until the call ends.
        Ok(unsafe { qp::state::<D>(qp.cast()) })
    }
}

/// What `DECLARE_UVERBS_NAMED_METHOD` and `ADD_UVERBS_METHODS` make. It points into itself.
struct Definition {
    attributes: [sys::uverbs_attr_def; 3],
    attribute_list: [Option<ptr::NonNull<sys::uverbs_attr_def>>; 3],
    method: sys::uverbs_method_def,
    method_list: Option<ptr::NonNull<sys::uverbs_method_def>>,
    object: sys::uverbs_object_def,
}

/// The most methods that a driver can have, on all kinds of object together. This is the size of an
/// array here, not a limit of ib_core.
const MAX_METHODS: usize = 16;

/// A driver's methods.
///
/// # Invariants
///
/// `list` has an entry for each of the `definitions`, which are complete. The rest of it is zero.
pub struct Methods<D> {
    definitions: [Option<Pin<KBox<Opaque<Definition>>>>; MAX_METHODS],
    list: KBox<[sys::uapi_definition; MAX_METHODS + 1]>,
    driver: PhantomData<D>,
}

impl<D: Driver> Methods<D> {
    pub(super) fn new() -> Result<Self> {
        // INVARIANT: There are none yet.
        let mut methods = Self {
            definitions: Default::default(),
            list: KBox::new(Default::default(), GFP_KERNEL)?,
            driver: PhantomData,
        };
        D::add_methods(&mut methods)?;
        Ok(methods)
    }

    /// Returns the value for `ib_device.driver_def`, which is valid as long as `self`.
    pub(super) fn list(&self) -> *const sys::uapi_definition {
        self.list.as_ptr()
    }

    /// Adds `M`. May sleep.
    pub fn add<M: Method<D>>(&mut self) -> Result {
        let object = M::Object::OBJECT;
        let mut places = self.definitions.iter_mut().zip(self.list.iter_mut());
        // No reason: this fails the loading of the module.
        let (kept, entry) = places.find(|(kept, _)| kept.is_none()).ok_or(E2BIG)?;

        let mut handle = attribute(HANDLE, sys::UVERBS_ATTR_TYPE_IDR)?;
        handle.attr.u.obj = sys::uverbs_attr_spec__bindgen_ty_1__bindgen_ty_2 {
            obj_type: object,
            access: casts::u32_into_u8::<{ sys::UVERBS_ACCESS_READ }>(),
        };
        let lengths = |len| sys::uverbs_attr_spec__bindgen_ty_1__bindgen_ty_1 { min_len: 1, len };
        let mut request = attribute(REQUEST, sys::UVERBS_ATTR_TYPE_PTR_IN)?;
        request.attr.u.ptr = lengths(size_of::<M::Request>().try_into()?);
        request.attr.set_zero_trailing(1);
        let mut response = attribute(RESPONSE, sys::UVERBS_ATTR_TYPE_PTR_OUT)?;
        response.attr.u.ptr = lengths(u16::MAX);
        let wanted = [
            object != <OnDevice as UverbsObject<D>>::OBJECT,
            size_of::<M::Request>() != 0,
            size_of::<M::Response>() != 0,
        ];

        let place = KBox::pin(Opaque::<Definition>::uninit(), GFP_KERNEL)?;
        let raw = place.get();
        // SAFETY: These only compute addresses within the allocation.
        let (attributes, attribute_list, method, method_list, tree) = unsafe {
            (
                (&raw mut (*raw).attributes).cast::<sys::uverbs_attr_def>(),
                &raw const (*raw).attribute_list,
                &raw mut (*raw).method,
                &raw const (*raw).method_list,
                &raw const (*raw).object,
            )
        };
        let definition = Definition {
            attributes: [handle, request, response],
            // ib_core skips a null entry.
            attribute_list: core::array::from_fn(|index| {
                ptr::NonNull::new(attributes.wrapping_add(index))
                    .filter(|_| wanted.get(index) == Some(&true))
            }),
            method: sys::uverbs_method_def {
                id: DRIVER_NS | M::NUMBER,
                flags: 0,
                num_attrs: wanted.len(),
                attrs: attribute_list.cast(),
                handler: Some(handler::<D, M>),
            },
            method_list: ptr::NonNull::new(method),
            object: sys::uverbs_object_def {
                id: object,
                type_attrs: ptr::null(),
                num_methods: 1,
                methods: method_list.cast(),
            },
        };
        // SAFETY: Nobody else has the allocation yet.
        unsafe { raw.write(definition) };
        *kept = Some(place);
        // INVARIANT: The definition is complete, and pinned for as long as `self` lives.
        entry.kind = casts::u32_into_u8::<{ sys::UAPI_DEF_CHAIN_OBJ_TREE }>();
        entry.__bindgen_anon_1.object_start.object_id = object;
        entry.__bindgen_anon_2.chain_obj_tree = tree;
        Ok(())
    }
}

fn attribute(id: u16, kind: sys::uverbs_attr_type) -> Result<sys::uverbs_attr_def> {
    let mut attribute = sys::uverbs_attr_def {
        id,
        ..Default::default()
    };
    attribute.attr.type_ = kind.try_into()?;
    attribute.attr.set_mandatory(1);
    Ok(attribute)
}

/// # Safety
///
/// Only ib_core may call this, as the handler that [`Methods::add`] gave it for `M`.
unsafe extern "C" fn handler<D: Driver, M: Method<D>>(
    attrs: *mut sys::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The call is under way.
    let device = match unsafe { device_of(attrs) } {
        Ok(device) => device,
        Err(error) => return error.to_errno(),
    };
    // SAFETY: The device stays until the call ends.
    unsafe { Call::<D>::on_device(M::NAME, device, true) }.run(|| {
        let (mut request, size) = (M::Request::new_zeroed(), size_of::<M::Request>());
        if size != 0 {
            let place = (&raw mut request).cast();
            // SAFETY: The function writes `size` bytes, and any bytes are a request.
            to_result(unsafe {
                sys::rdma_helper_uverbs_copy_from_or_zero(place, attrs, REQUEST, size)
            })?;
        }
        // SAFETY: This is such a call, and the object is not used beyond it.
        let object = unsafe { M::Object::find(attrs) }?;
        // INVARIANT: The caller does not outlive the call.
        let response = M::call(object, request, &Caller(device))?;
        let bytes = response.as_bytes();
        if bytes.is_empty() {
            return Ok(());
        }
        let (start, size) = (bytes.as_ptr().cast(), bytes.len());
        // SAFETY: The function reads at most `size` bytes.
        to_result(unsafe {
            sys::uverbs_copy_to_struct_or_zero(attrs, RESPONSE.into(), start, size)
        })?;
        Ok(())
    })
}
