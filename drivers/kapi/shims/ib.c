// SPDX-License-Identifier: GPL-2.0

struct ib_umem *ferrule_shim_ib_umem_get_va(struct ib_device *device, u64 address, size_t size,
					    int access)
{
	return ib_umem_get_va(device, address, size, access);
}

size_t ferrule_shim_ib_umem_num_pages(struct ib_umem *umem)
{
	return ib_umem_num_pages(umem);
}

struct scatterlist *ferrule_shim_sg_next(struct scatterlist *sg)
{
	return sg_next(sg);
}

unsigned int ferrule_shim_sg_dma_len(struct scatterlist *sg)
{
	return sg_dma_len(sg);
}

struct ib_ucontext *ferrule_shim_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

struct ib_ucontext *ferrule_shim_ufile_context(struct ib_uverbs_file *ufile)
{
	return ufile->ucontext;
}

struct ib_udata *ferrule_shim_bundle_udata(struct uverbs_attr_bundle *attrs)
{
	return attrs ? &attrs->driver_udata : NULL;
}

struct device *ferrule_shim_ib_device_dev(struct ib_device *device)
{
	return &device->dev;
}

enum ib_mtu ferrule_shim_iboe_get_mtu(int mtu)
{
	return iboe_get_mtu(mtu);
}

enum ib_port_state ferrule_shim_ib_get_curr_port_state(struct net_device *dev)
{
	return ib_get_curr_port_state(dev);
}

void ferrule_shim_addrconf_addr_eui48(u8 *eui, const u8 *address)
{
	addrconf_addr_eui48(eui, address);
}

void *ferrule_shim_vmap_pages(struct page **pages, unsigned int count)
{
	return vmap(pages, count, VM_MAP, PAGE_KERNEL);
}

/* A link-local GID need not be an address of any netdev. */
bool ferrule_shim_may_be_own_gid(struct net *net, const union ib_gid *gid)
{
	const struct in6_addr *address = (const struct in6_addr *)gid;

	if (ipv6_addr_v4mapped(address))
		return __ip_dev_find(net, address->s6_addr32[3], false);
	return rdma_link_local_addr((struct in6_addr *)address) || ipv6_dev_find(net, address, NULL);
}

unsigned long ferrule_shim_vma_pgoff(struct vm_area_struct *vma)
{
	return vma->vm_pgoff;
}

bool ferrule_shim_ib_device_try_get(struct ib_device *device)
{
	return ib_device_try_get(device);
}

struct ib_device *ferrule_shim_rdma_device_to_ibdev(struct device *device)
{
	return rdma_device_to_ibdev(device);
}

void ferrule_shim_get_current_comm(char *name, size_t size)
{
	strscpy_pad(name, current->comm, min(size, sizeof(current->comm)));
}

void ferrule_shim_ib_wait_for_unregistration(struct ib_device *device)
{
	mutex_lock(&device->unregistration_lock);
	mutex_unlock(&device->unregistration_lock);
}
