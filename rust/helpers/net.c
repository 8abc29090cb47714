// SPDX-License-Identifier: GPL-2.0
/*
 * Inline functions and macros of the network stack, as symbols that Rust can
 * call, and fields that bindgen hides in numbered anonymous unions.
 */

#include <linux/if_vlan.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/skbuff.h>
#include <net/addrconf.h>
#include <net/ip6_checksum.h>
#include <net/ip6_fib.h>
#include <net/netfilter/nf_conntrack.h>
#include <net/route.h>
#include <net/udp_tunnel.h>
#include <net/xfrm.h>

void rdma_helper_dev_hold(struct net_device *dev)
{
	dev_hold(dev);
}

void rdma_helper_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

struct net *rdma_helper_dev_net(const struct net_device *dev)
{
	return read_pnet(&dev->nd_net);
}

struct net *rdma_helper_maybe_get_net(struct net *net)
{
	return maybe_get_net(net);
}

void rdma_helper_put_net(struct net *net)
{
	put_net(net);
}

bool rdma_helper_netif_is_up(const struct net_device *dev)
{
	return netif_running(dev) && netif_carrier_ok(dev);
}

int rdma_helper_vlan_id(const struct net_device *dev)
{
	return is_vlan_dev(dev) ? vlan_dev_vlan_id(dev) : -1;
}

bool rdma_helper_netif_is_l3_master(const struct net_device *dev)
{
	return netif_is_l3_master(dev);
}

int rdma_helper_l3mdev_master_ifindex_rcu(const struct net_device *dev)
{
	return l3mdev_master_ifindex_rcu(dev);
}

struct in_device *rdma_helper_in_dev_get_rtnl(const struct net_device *dev)
{
	return __in_dev_get_rtnl(dev);
}

void rdma_helper_ip_mc_dec_group(struct in_device *in_dev, __be32 group)
{
	ip_mc_dec_group(in_dev, group);
}

bool rdma_helper_ipv6_mod_enabled(void)
{
	return ipv6_mod_enabled();
}

struct sk_buff *rdma_helper_alloc_skb(unsigned int size, gfp_t flags)
{
	return alloc_skb(size, flags);
}

void rdma_helper_dev_consume_skb_any(struct sk_buff *skb)
{
	dev_consume_skb_any(skb);
}

void rdma_helper_skb_reserve(struct sk_buff *skb, int len)
{
	skb_reserve(skb, len);
}

void rdma_helper_skb_add_frag(struct sk_buff *skb, struct page *page,
			      int offset, int len)
{
	skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, page, offset, len, len);
}

struct skb_shared_info *rdma_helper_skb_shinfo(const struct sk_buff *skb)
{
	return skb_shinfo(skb);
}

void *rdma_helper_skb_frag_address(const skb_frag_t *frag)
{
	return skb_frag_address(frag);
}

bool rdma_helper_skb_frags_are_stable(struct sk_buff *skb)
{
	return skb_frags_readable(skb) && !skb_has_shared_frag(skb) && !skb_zcopy(skb);
}

bool rdma_helper_skb_csum_unnecessary(const struct sk_buff *skb)
{
	return skb_csum_unnecessary(skb);
}

int rdma_helper_skb_linearize(struct sk_buff *skb)
{
	return skb_linearize(skb);
}

bool rdma_helper_pskb_may_pull(struct sk_buff *skb, unsigned int len)
{
	return pskb_may_pull(skb, len);
}

void rdma_helper_skb_reset_network_header(struct sk_buff *skb)
{
	skb_reset_network_header(skb);
}

void rdma_helper_skb_reset_transport_header(struct sk_buff *skb)
{
	skb_reset_transport_header(skb);
}

int rdma_helper_skb_network_offset(const struct sk_buff *skb)
{
	return skb_network_offset(skb);
}

struct net_device *rdma_helper_skb_dev(const struct sk_buff *skb)
{
	return skb->dev;
}

int rdma_helper_ipcb_iif(const struct sk_buff *skb)
{
	return skb->protocol == htons(ETH_P_IP) ? IPCB(skb)->iif : IP6CB(skb)->iif;
}

void rdma_helper_ipcb_clear_l3slave(struct sk_buff *skb)
{
	IPCB(skb)->flags &= ~IPSKB_L3SLAVE;
}

void rdma_helper_ip6cb_clear_l3slave(struct sk_buff *skb)
{
	IP6CB(skb)->flags &= ~IP6SKB_L3SLAVE;
}

struct net *rdma_helper_skb_dst_dev_net_rcu(const struct sk_buff *skb)
{
	return skb_dst_dev_net_rcu(skb);
}

void rdma_helper_skb_dst_set_noref(struct sk_buff *skb, struct dst_entry *dst)
{
	skb_dst_set_noref(skb, dst);
}

void rdma_helper_skb_set_sender_cpu(struct sk_buff *skb, u32 cpu)
{
#ifdef CONFIG_XPS
	skb->sender_cpu = cpu + 1;
#endif
}

void rdma_helper_skb_dst_drop(struct sk_buff *skb)
{
	skb_dst_drop(skb);
}

void rdma_helper_skb_orphan(struct sk_buff *skb)
{
	skb_orphan(skb);
}

void rdma_helper_skb_ext_reset(struct sk_buff *skb)
{
	skb_ext_reset(skb);
}

bool rdma_helper_nf_ct_unconfirmed(const struct sk_buff *skb)
{
	return skb_nfct(skb) && !nf_ct_is_confirmed((struct nf_conn *)skb_nfct(skb));
}

void rdma_helper_nf_reset_ct(struct sk_buff *skb)
{
	nf_reset_ct(skb);
}

bool rdma_helper_xfrm_accepts(struct sk_buff *skb, unsigned short family)
{
	return xfrm_policy_check(NULL, XFRM_POLICY_IN, skb, family);
}

struct dst_entry *rdma_helper_route4(struct net *net, int oif, __be32 saddr,
				     __be32 daddr, __be16 sport, __be16 dport,
				     u8 tos)
{
	return (struct dst_entry *)ip_route_output_key(net, &(struct flowi4){
		.flowi4_oif = oif, .flowi4_proto = IPPROTO_UDP,
		.flowi4_dscp = inet_dsfield_to_dscp(tos),
		.saddr = saddr, .daddr = daddr,
		.fl4_sport = sport, .fl4_dport = dport });
}

struct dst_entry *rdma_helper_route6(struct net *net, int oif,
				     const struct in6_addr *saddr,
				     const struct in6_addr *daddr, __be16 sport,
				     __be16 dport, __be32 flowinfo)
{
	return ip6_dst_lookup_flow(net, NULL, &(struct flowi6){
		.flowi6_oif = oif, .flowi6_proto = IPPROTO_UDP,
		.flowlabel = flowinfo,
		.saddr = *saddr, .daddr = *daddr,
		.fl6_sport = sport, .fl6_dport = dport }, NULL);
}

struct dst_entry *rdma_helper_dst_check(struct dst_entry *dst, u32 cookie)
{
	return dst_check(dst, cookie);
}

u32 rdma_helper_rt6_get_cookie(struct dst_entry *dst)
{
	return rt6_get_cookie(dst_rt6_info(dst));
}

u32 rdma_helper_dst_mtu(const struct dst_entry *dst)
{
	return dst_mtu(dst);
}

struct neighbour *rdma_helper_dst_neigh_lookup(const struct dst_entry *dst,
					       const void *daddr)
{
	return dst_neigh_lookup(dst, daddr);
}

bool rdma_helper_neigh_is_valid(const struct neighbour *neigh)
{
	return READ_ONCE(neigh->nud_state) & NUD_VALID;
}

u32 rdma_helper_neigh_queued_bytes(const struct neighbour *neigh)
{
	return data_race(READ_ONCE(neigh->arp_queue_len_bytes));
}

void rdma_helper_neigh_release(struct neighbour *neigh)
{
	neigh_release(neigh);
}

void rdma_helper_udp_enable_gro(struct sock *sk)
{
	udp_set_bit(GRO_ENABLED, sk);
}

void *rdma_helper_sk_user_data(struct sock *sk)
{
	return rcu_dereference_sk_user_data(sk);
}

int rdma_helper_sk_wmem_alloc_get(const struct sock *sk)
{
	return sk_wmem_alloc_get(sk);
}

void rdma_helper_sock_set_rcu_free(struct sock *sk)
{
	sock_set_flag(sk, SOCK_RCU_FREE);
}
