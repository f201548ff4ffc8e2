// SPDX-License-Identifier: GPL-2.0

int ferrule_shim_ib_post_send(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	return ib_post_send(qp, wr, NULL);
}

int ferrule_shim_ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr)
{
	return ib_post_recv(qp, wr, NULL);
}

u64 ferrule_shim_ib_dma_map_single(struct ib_device *device, void *start, size_t len,
				   enum dma_data_direction direction)
{
	return ib_dma_map_single(device, start, len, direction);
}

int ferrule_shim_ib_dma_mapping_error(struct ib_device *device, u64 address)
{
	return ib_dma_mapping_error(device, address);
}

void ferrule_shim_ib_dma_unmap_single(struct ib_device *device, u64 address, size_t len,
				      enum dma_data_direction direction)
{
	ib_dma_unmap_single(device, address, len, direction);
}
