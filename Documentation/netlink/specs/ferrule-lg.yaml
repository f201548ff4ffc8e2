# SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause)
---
name: ferrule-lg

protocol: genetlink

uapi-header: linux/ferrule_linkgroup.h

doc: Link groups, which carry TCP connections over RDMA. Each network namespace has its own.

definitions:
  -
    type: const
    name: key-len
    value: 32
  -
    type: enum
    name: state
    doc: Of a group or a link.
    value-start: 1
    entries:
      -
        name: up
        doc: Carrying data.
      -
        name: suspended
        doc: The group has no link, and its connections wait.
      -
        name: stalled
        doc: The link is overdue, and others carry its frames.
      -
        name: drained
        doc: The link is used only if no other works.
      -
        name: down
        doc: It has ended.
  -
    type: enum
    name: cause
    doc: Why a group or a link ended.
    value-start: 1
    entries:
      -
        name: port-down
        doc: The local port went down.
      -
        name: device-removed
        doc: The local device was removed, or failed.
      -
        name: transport-error
        doc: A work request failed.
      -
        name: closed-by-peer
        doc: The peer ended it.
      -
        name: timed-out
        doc: The link was silent, or the group had no link, for too long.
      -
        name: peer-restarted
        doc: The peer no longer knows the group.
      -
        name: protocol-error
        doc: The peer broke the protocol.
      -
        name: key-mismatch
        doc: The peer did not prove that it has the key.
      -
        name: refused
        doc: The peer, or a limit, did not allow the link.
      -
        name: unreachable
        doc: No listener answered.
      -
        name: no-memory
        doc: An allocation failed.
      -
        name: idle
        doc: The group had no connection for ten minutes.
      -
        name: removed
        doc: Its endpoint, its namespace or the module went, or the host is shutting down.
  -
    type: enum
    name: status
    doc: Where a connection is, and if that is TCP, why.
    value-start: 1
    entries:
      -
        name: moved
        doc: On RDMA.
      -
        name: moving
        doc: An offer is under way.
      -
        name: reset
        doc: It had moved, and has been reset.
      -
        name: young
        doc: It is still new, and has carried little.
      -
        name: no-endpoint
        doc: Its local address is not an endpoint.
      -
        name: no-device
        doc: Its local address has no active RDMA device.
      -
        name: dialling
        doc: The peer is being dialled.
      -
        name: peer-unreachable
        doc: No endpoint answers at the peer's address.
      -
        name: key-mismatch
        doc: The pre-shared keys differ.
      -
        name: no-group
        doc: The client's address has no working group with this host.
      -
        name: not-offered
        doc: There is a group, but the server has made no offer.
      -
        name: peer-refused
        doc: The peer refused the group or the offer.
      -
        name: loopback
        doc: It does not leave the host.
      -
        name: tunnel
        doc: Its route is a tunnel, or leaves by another interface.
      -
        name: ipsec
        doc: IPsec protects it.
      -
        name: signed
        doc: TCP-MD5 or TCP-AO protects it.
      -
        name: unsupported
        doc: It uses SO_ZEROCOPY, or its socket has been disconnected.

attribute-sets:
  -
    name: ferrule-lg
    attributes:
      -
        name: local
        type: binary
        checks:
          max-len: 16
        doc: An IPv4 address in 4 bytes, or an IPv6 address in 16.
      -
        name: remote
        type: binary
        checks:
          max-len: 16
        doc: As local. For a group, the address of the first contact.
      -
        name: local-port
        type: uint
      -
        name: remote-port
        type: uint
      -
        name: device
        type: string
        doc: The RDMA device. An endpoint without an active one lacks it.
      -
        name: group
        type: uint
        doc: A group's number in this namespace.
      -
        name: link
        type: uint
        doc: A link's number in this namespace.
      -
        name: state
        type: uint
        enum: state
      -
        name: cause
        type: uint
        enum: cause
        doc: Present once the group or link has ended.
      -
        name: status
        type: uint
        enum: status
      -
        name: drained
        type: uint
        doc: 1 to drain, 0 to resume.
      -
        name: key
        type: binary
        checks:
          max-len: key-len
        doc: The pre-shared key, or no bytes for none. It is never dumped.
      -
        name: has-key
        type: uint
      -
        name: timeout-ms
        type: uint
        doc: How long connections wait with no link, from 1000 to 3600000.
      -
        name: move-after
        type: uint
        doc: How many bytes a young connection carries on TCP before it moves.
      -
        name: connections
        type: uint
      -
        name: tcp-sent
        type: uint
      -
        name: tcp-received
        type: uint
      -
        name: rdma-sent
        type: uint
        doc: For a connection, the program's bytes. For a link, all frames' bodies.
      -
        name: rdma-received
        type: uint

operations:
  list:
    -
      name: endpoint-add
      doc: Add an endpoint.
      attribute-set: ferrule-lg
      flags: [admin-perm]
      do:
        request:
          attributes:
            - local
    -
      name: endpoint-del
      doc: Remove an endpoint, and close its links.
      attribute-set: ferrule-lg
      flags: [admin-perm]
      do:
        request:
          attributes:
            - local
    -
      name: endpoint-get
      doc: List the endpoints.
      attribute-set: ferrule-lg
      dump:
        reply:
          attributes:
            - local
            - device
    -
      name: settings-set
      doc: Change the settings that are given.
      attribute-set: ferrule-lg
      flags: [admin-perm]
      do:
        request:
          attributes:
            - key
            - timeout-ms
            - move-after
    -
      name: settings-get
      doc: Get the settings, as one entry.
      attribute-set: ferrule-lg
      dump:
        reply:
          attributes:
            - has-key
            - timeout-ms
            - move-after
    -
      name: group-get
      doc: List the groups.
      attribute-set: ferrule-lg
      dump:
        reply:
          attributes:
            - group
            - state
            - connections
            - remote
            - cause
    -
      name: link-set
      doc: Drain a link at both ends, or resume it.
      attribute-set: ferrule-lg
      flags: [admin-perm]
      do:
        request:
          attributes:
            - link
            - drained
    -
      name: link-get
      doc: List the links that have joined a group.
      attribute-set: ferrule-lg
      dump:
        reply:
          attributes:
            - link
            - state
            - group
            - local
            - remote
            - device
            - cause
            - rdma-sent
            - rdma-received
    -
      name: connection-get
      doc: List the connections that have opted in.
      attribute-set: ferrule-lg
      dump:
        reply:
          attributes:
            - local
            - remote
            - local-port
            - remote-port
            - group
            - status
            - tcp-sent
            - tcp-received
            - rdma-sent
            - rdma-received
    -
      name: group-ntf
      doc: A group has changed its state.
      notify: group-get
      mcgrp: monitor
    -
      name: link-ntf
      doc: A link has joined or ended, or has been drained or resumed here.
      notify: link-get
      mcgrp: monitor

mcast-groups:
  list:
    -
      name: monitor
