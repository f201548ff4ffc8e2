// SPDX-License-Identifier: GPL-2.0

struct sk_buff *ferrule_shim_genlmsg_new(size_t payload)
{
	return genlmsg_new(payload, GFP_KERNEL);
}

void ferrule_shim_genlmsg_end(struct sk_buff *skb, void *header)
{
	genlmsg_end(skb, header);
}

void ferrule_shim_genlmsg_cancel(struct sk_buff *skb, void *header)
{
	genlmsg_cancel(skb, header);
}

void ferrule_shim_genlmsg_multicast_netns(const struct genl_family *family, struct net *net,
					  struct sk_buff *skb)
{
	genlmsg_multicast_netns(family, net, skb, 0, 0, GFP_KERNEL);
}

const struct genl_info *ferrule_shim_genl_info_dump(struct netlink_callback *callback)
{
	return genl_info_dump(callback);
}

struct net *ferrule_shim_genl_info_net(const struct genl_info *info)
{
	return genl_info_net(info);
}

bool ferrule_shim_netlink_may_read(struct netlink_callback *callback, const kuid_t *owner)
{
	return (owner && uid_eq(*owner, NETLINK_CREDS(callback->skb)->uid)) ||
	       netlink_capable(callback->skb, CAP_NET_ADMIN);
}

struct nlattr *ferrule_shim_nla_nest_start_noflag(struct sk_buff *skb, int type)
{
	return nla_nest_start_noflag(skb, type);
}

void ferrule_shim_nla_nest_end(struct sk_buff *skb, struct nlattr *start)
{
	nla_nest_end(skb, start);
}
