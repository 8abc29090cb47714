// SPDX-License-Identifier: GPL-2.0
/* Inline functions and macros of the RDMA core, as symbols that Rust can call. */

#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

struct device *rdma_helper_ib_device_dev(struct ib_device *device)
{
	return &device->dev;
}

struct ib_device *rdma_helper_device_to_ibdev(struct device *device)
{
	return rdma_device_to_ibdev(device);
}

struct ib_udata *rdma_helper_driver_udata(struct uverbs_attr_bundle *attrs)
{
	return &attrs->driver_udata;
}

struct ib_ucontext *rdma_helper_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

struct ib_umem *rdma_helper_ib_umem_get_va(struct ib_device *device,
					   unsigned long address, size_t size,
					   int access)
{
	return ib_umem_get_va(device, address, size, access);
}

u16 rdma_helper_get_udp_sport(u32 flow_label, u32 local_qpn, u32 remote_qpn)
{
	return rdma_get_udp_sport(flow_label, local_qpn, remote_qpn);
}
