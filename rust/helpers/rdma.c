// SPDX-License-Identifier: GPL-2.0
/* Inline functions and macros of the RDMA core, as symbols that Rust can call. */

#include <net/netlink.h>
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

bool rdma_helper_is_net_admin(struct ib_device *device)
{
	return ns_capable_noaudit(rdma_dev_net(device)->user_ns, CAP_NET_ADMIN);
}

struct ib_udata *rdma_helper_driver_udata(struct uverbs_attr_bundle *attrs)
{
	return &attrs->driver_udata;
}

struct ib_ucontext *rdma_helper_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

void *rdma_helper_uverbs_attr_get_obj(const struct uverbs_attr_bundle *attrs,
				      u16 id)
{
	return uverbs_attr_get_obj(attrs, id);
}

struct ib_ucontext *
rdma_helper_ib_uverbs_get_ucontext(const struct uverbs_attr_bundle *attrs)
{
	return ib_uverbs_get_ucontext(attrs);
}

int rdma_helper_uverbs_copy_from_or_zero(void *to,
		const struct uverbs_attr_bundle *attrs, u16 id, size_t size)
{
	return _uverbs_copy_from_or_zero(to, attrs, id, size);
}

struct nlattr *rdma_helper_start_driver_attrs(struct sk_buff *message)
{
	return nla_nest_start_noflag(message, RDMA_NLDEV_ATTR_DRIVER);
}

void rdma_helper_nla_nest_end(struct sk_buff *message, struct nlattr *start)
{
	nla_nest_end(message, start);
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
