// SPDX-License-Identifier: GPL-2.0

struct sk_buff *ferrule_shim_alloc_skb(unsigned int size, gfp_t gfp)
{
	return alloc_skb(size, gfp);
}

struct skb_shared_info *ferrule_shim_skb_shinfo(const struct sk_buff *skb)
{
	return skb_shinfo(skb);
}

void ferrule_shim_skb_reserve(struct sk_buff *skb, int length)
{
	skb_reserve(skb, length);
}

void ferrule_shim_skb_reset_network_header(struct sk_buff *skb)
{
	skb_reset_network_header(skb);
}

void ferrule_shim_skb_set_transport_header(struct sk_buff *skb, int offset)
{
	skb_set_transport_header(skb, offset);
}

unsigned char *ferrule_shim_skb_network_header(const struct sk_buff *skb)
{
	return skb_network_header(skb);
}

int ferrule_shim_skb_network_offset(const struct sk_buff *skb)
{
	return skb_network_offset(skb);
}

void ferrule_shim_skb_add_rx_frag(struct sk_buff *skb, int index, struct page *page, int offset,
				  int size, unsigned int truesize)
{
	skb_add_rx_frag(skb, index, page, offset, size, truesize);
}

void *ferrule_shim_skb_frag_address(const skb_frag_t *frag)
{
	return skb_frag_address(frag);
}

void ferrule_shim_skb_dst_set_noref(struct sk_buff *skb, struct dst_entry *dst)
{
	skb_dst_set_noref(skb, dst);
}

void ferrule_shim_skb_set_hash(struct sk_buff *skb, u32 hash)
{
	skb_set_hash(skb, hash, PKT_HASH_TYPE_L4);
}

void ferrule_shim_skb_set_sender_cpu(struct sk_buff *skb, unsigned int cpu)
{
#ifdef CONFIG_XPS
	skb->sender_cpu = cpu + 1;
#endif
}

void ferrule_shim_skb_set_ip_summed(struct sk_buff *skb, u8 state)
{
	skb->ip_summed = state;
}

void ferrule_shim_skb_set_protocol(struct sk_buff *skb, u16 protocol)
{
	skb->protocol = htons(protocol);
}

void ferrule_shim_skb_set_next(struct sk_buff *skb, struct sk_buff *next)
{
	skb->next = next;
}

struct sk_buff *ferrule_shim_skb_next(const struct sk_buff *skb)
{
	return skb->next;
}

struct net_device *ferrule_shim_skb_dev(const struct sk_buff *skb)
{
	return skb->dev;
}

bool ferrule_shim_skb_frags_readable(const struct sk_buff *skb)
{
	return skb_frags_readable(skb);
}

bool ferrule_shim_skb_has_shared_frag(const struct sk_buff *skb)
{
	return skb_has_shared_frag(skb);
}

int ferrule_shim_skb_linearize(struct sk_buff *skb)
{
	return skb_linearize(skb);
}

int ferrule_shim_skb_unclone(struct sk_buff *skb, gfp_t gfp)
{
	return skb_unclone(skb, gfp);
}

int ferrule_shim_skb_transport_offset(const struct sk_buff *skb)
{
	return skb_transport_offset(skb);
}

struct page *ferrule_shim_alloc_pages(gfp_t gfp, unsigned int order)
{
	return alloc_pages(gfp, order);
}

void *ferrule_shim_page_address(const struct page *page)
{
	return page_address(page);
}

int ferrule_shim_page_ref_count(const struct page *page)
{
	return page_ref_count(page);
}

void ferrule_shim_get_page(struct page *page)
{
	get_page(page);
}

void ferrule_shim_put_page(struct page *page)
{
	put_page(page);
}

u16 ferrule_shim_udp_v4_pseudo_header(const struct iphdr *ip, int length)
{
	return (__force u16)~udp_v4_check(length, ip->saddr, ip->daddr, 0);
}

u16 ferrule_shim_udp_v6_pseudo_header(const struct ipv6hdr *ip, int length)
{
	return (__force u16)~udp_v6_check(length, &ip->saddr, &ip->daddr, 0);
}

bool ferrule_shim_skb_is_looped_back(const struct sk_buff *skb)
{
	return skb->pkt_type == PACKET_LOOPBACK;
}

/* It is an inline function in a kernel without tracepoints. */
void ferrule_shim_consume_skb(struct sk_buff *skb)
{
	consume_skb(skb);
}
