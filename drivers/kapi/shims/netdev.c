// SPDX-License-Identifier: GPL-2.0

void ferrule_shim_dev_hold(struct net_device *dev)
{
	dev_hold(dev);
}

void ferrule_shim_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

struct net *ferrule_shim_dev_net(const struct net_device *dev)
{
	return dev_net(dev);
}

bool ferrule_shim_netdev_is_registered(const struct net_device *dev)
{
	return READ_ONCE(dev->reg_state) == NETREG_REGISTERED;
}

bool ferrule_shim_netdev_splits_udp(const struct net_device *dev)
{
	return dev->features & NETIF_F_GSO_UDP_L4;
}

int ferrule_shim_netdev_vlan_id(const struct net_device *dev)
{
	return is_vlan_dev(dev) ? vlan_dev_vlan_id(dev) : -1;
}

struct net_device *ferrule_shim_rdma_vlan_dev_real_dev(const struct net_device *dev)
{
	return rdma_vlan_dev_real_dev(dev);
}

struct rtable *ferrule_shim_ip_route_output_key(struct net *net, struct flowi4 *flow)
{
	return ip_route_output_key(net, flow);
}

struct dst_entry *ferrule_shim_dst_check(struct dst_entry *dst, u32 cookie)
{
	return dst_check(dst, cookie);
}

struct net_device *ferrule_shim_dst_dev_rcu(const struct dst_entry *dst)
{
	return dst_dev_rcu(dst);
}

u32 ferrule_shim_rt6_get_cookie(const struct dst_entry *dst)
{
	return rt6_get_cookie(dst_rt6_info(dst));
}

bool ferrule_shim_backlog_is_busy(unsigned int cpu)
{
	return test_bit(NAPI_STATE_SCHED, &per_cpu(softnet_data, cpu).backlog.state);
}

void ferrule_shim_udp_allow_gso(struct sock *sk)
{
	udp_allow_gso(sk);
}

void ferrule_shim_inet_dec_convert_csum(struct sock *sk)
{
	inet_dec_convert_csum(sk);
}

void *ferrule_shim_rcu_dereference_sk_user_data(struct sock *sk)
{
	return rcu_dereference_sk_user_data(sk);
}

u16 ferrule_shim_ip_compute_csum(const void *bytes, int length)
{
	return (__force u16)ip_compute_csum(bytes, length);
}

int ferrule_shim_udp_sock_create(struct net *net, struct udp_port_cfg *config,
				 struct socket **socket)
{
	return udp_sock_create(net, config, socket);
}

struct in_device *ferrule_shim___in_dev_get_rtnl(const struct net_device *dev)
{
	return __in_dev_get_rtnl(dev);
}
