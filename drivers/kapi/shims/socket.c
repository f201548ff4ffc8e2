// SPDX-License-Identifier: GPL-2.0

void ferrule_shim_get_net(struct net *net)
{
	get_net(net);
}

void ferrule_shim_put_net(struct net *net)
{
	put_net(net);
}

bool ferrule_shim_net_is_active(struct net *net)
{
	return ns_ref_active_read(net);
}

bool ferrule_shim_dst_is_transformed(struct dst_entry *dst)
{
	return dst_xfrm(dst);
}

void ferrule_shim_sock_hold(struct sock *sk)
{
	sock_hold(sk);
}

void ferrule_shim_sock_put(struct sock *sk)
{
	sock_put(sk);
}

struct net *ferrule_shim_sock_net(struct sock *sk)
{
	return sock_net(sk);
}

bool ferrule_shim_sock_flag(struct sock *sk, enum sock_flags flag)
{
	return sock_flag(sk, flag);
}

int ferrule_shim_sock_error(struct sock *sk)
{
	return sock_error(sk);
}

long ferrule_shim_sock_sndtimeo(struct sock *sk, bool nonblocking)
{
	return sock_sndtimeo(sk, nonblocking);
}

long ferrule_shim_sock_rcvtimeo(struct sock *sk, bool nonblocking)
{
	return sock_rcvtimeo(sk, nonblocking);
}

bool ferrule_shim_sock_owned_by_user_nocheck(struct sock *sk)
{
	return sock_owned_by_user_nocheck(sk);
}

struct dst_entry *ferrule_shim___sk_dst_get(struct sock *sk)
{
	return __sk_dst_get(sk);
}

struct socket_wq *ferrule_shim_sk_wq_rcu(struct sock *sk)
{
	return rcu_dereference(sk->sk_wq);
}

bool ferrule_shim_skwq_has_sleeper(struct socket_wq *queue)
{
	return skwq_has_sleeper(queue);
}

__be32 ferrule_shim_inet_saddr(struct sock *sk)
{
	return READ_ONCE(inet_sk(sk)->inet_saddr);
}

__be32 ferrule_shim_inet_daddr(struct sock *sk)
{
	return READ_ONCE(inet_sk(sk)->inet_daddr);
}

__be16 ferrule_shim_inet_dport(struct sock *sk)
{
	return READ_ONCE(inet_sk(sk)->inet_dport);
}

int ferrule_shim_tcp_inq(struct sock *sk)
{
	return tcp_inq(sk);
}

void ferrule_shim_init_woken_wait(struct wait_queue_entry *entry)
{
	*entry = (struct wait_queue_entry){ .private = current, .func = woken_wake_function };
}

void ferrule_shim_raise_sigpipe(void)
{
	send_sig(SIGPIPE, current, 0);
}

bool ferrule_shim_module_is_going(struct module *module)
{
	return module && !module_is_live(module);
}

bool ferrule_shim_sock_holds_net(struct sock *sk)
{
	return sk->sk_net_refcnt;
}

spinlock_t *ferrule_shim_sock_spinlock(struct sock *sk)
{
	return &sk->sk_lock.slock;
}

struct nsproxy *ferrule_shim_current_nsproxy(void)
{
	return current->nsproxy;
}
