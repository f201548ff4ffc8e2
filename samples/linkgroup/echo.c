// SPDX-License-Identifier: GPL-2.0
/*
 * An echo server and its client that opt in to link groups by themselves.
 *
 *   cc -I include/uapi -o echo samples/linkgroup/echo.c
 *   ./echo server ADDRESS PORT
 *   ./echo client ADDRESS PORT
 */
#include <err.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/ferrule_linkgroup.h>

enum { BLOCK = 16384, ROUNDS = 2000 };

static int open_socket(const struct addrinfo *address)
{
	int fd = socket(address->ai_family, SOCK_STREAM, 0);

	if (fd < 0)
		err(1, "socket");
	/* This is all it takes. If it fails, the socket is plain TCP and works as well. */
	if (setsockopt(fd, IPPROTO_TCP, TCP_ULP, FERRULE_LG_ULP_NAME, sizeof(FERRULE_LG_ULP_NAME)))
		warn("staying on TCP");
	return fd;
}

static void serve(const struct addrinfo *address)
{
	int listener = open_socket(address), fd;
	char block[BLOCK];
	ssize_t len;

	if (bind(listener, address->ai_addr, address->ai_addrlen) || listen(listener, 8))
		err(1, "cannot listen");
	/* An accepted connection has opted in if its listener has. */
	while ((fd = accept(listener, NULL, NULL)) >= 0) {
		while ((len = read(fd, block, BLOCK)) > 0 && send(fd, block, len, MSG_NOSIGNAL) == len)
			;
		close(fd);
	}
	err(1, "accept");
}

static void call(const struct addrinfo *address)
{
	int fd = open_socket(address);
	char sent[BLOCK], echoed[BLOCK];
	struct ferrule_lg_info info;
	socklen_t len = sizeof(info);

	if (connect(fd, address->ai_addr, address->ai_addrlen))
		err(1, "connect");
	for (int round = 0; round < ROUNDS; round++) {
		memset(sent, round, BLOCK);
		if (write(fd, sent, BLOCK) != BLOCK || recv(fd, echoed, BLOCK, MSG_WAITALL) != BLOCK)
			errx(1, "the connection broke");
		if (memcmp(sent, echoed, BLOCK))
			errx(1, "the echo differs");
	}
	if (!getsockopt(fd, SOL_FERRULE, FERRULE_LG_INFO, &info, &len))
		printf("sent %llu bytes on TCP and %llu on RDMA\n", info.tcp_sent, info.rdma_sent);
}

int main(int argc, char **argv)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *address;
	int error;

	if (argc != 4 || (strcmp(argv[1], "server") && strcmp(argv[1], "client")))
		errx(2, "usage: echo server|client ADDRESS PORT");
	error = getaddrinfo(argv[2], argv[3], &hints, &address);
	if (error)
		errx(1, "%s: %s", argv[2], gai_strerror(error));
	if (!strcmp(argv[1], "server"))
		serve(address);
	else
		call(address);
	return 0;
}
