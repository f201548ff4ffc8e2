// SPDX-License-Identifier: GPL-2.0
/* Preloaded, it gives a program SMC sockets in place of TCP ones. */

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SMCPROTO_SMC, SMCPROTO_SMC6 };

int socket(int domain, int type, int protocol)
{
	int is_stream = (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM;

	if (is_stream && (domain == AF_INET || domain == AF_INET6))
		return syscall(SYS_socket, AF_SMC, type,
			       domain == AF_INET ? SMCPROTO_SMC : SMCPROTO_SMC6);
	return syscall(SYS_socket, domain, type, protocol);
}
