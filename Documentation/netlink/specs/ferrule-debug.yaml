# SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause)
---
name: ferrule-debug

protocol: genetlink

uapi-header: linux/ferrule_debug.h

doc: The causes of recent failures on Ferrule's RDMA devices, and fault injection.

definitions:
  -
    type: enum
    name: fault
    value-start: 1
    entries:
      -
        name: clear
        doc: Disarm every fault of the device.
      -
        name: port-flap
        doc: Take the port down for amount milliseconds, from 1 to 60000.
      -
        name: fatal
        doc: Fail the device until it is cleared.
      -
        name: qp-error
        doc: Move QPs to the error state.
      -
        name: status
        doc: Complete send request number amount, counted from 1, with status.
      -
        name: cq-overrun
        doc: Overrun the CQs of QPs.
      -
        name: rnr
        doc: Let amount messages find no receive.
      -
        name: loss
        doc: Drop amount in a million arriving packets, chosen by seed.
      -
        name: slow-flush
        doc: Delay flush completions by amount milliseconds, from 1 to 60000.

attribute-sets:
  -
    name: ferrule-debug
    attributes:
      -
        name: device
        type: binary
        doc: The name of an RDMA device.
        checks:
          max-len: 64
      -
        name: qp
        type: uint
        doc: A QP's number. A fault without one is for the whole device.
      -
        name: age-ns
        type: uint
        doc: The time since it last happened.
      -
        name: repeats
        type: uint
        doc: How often it happened again after the first time.
      -
        name: pid
        type: uint
        doc: The process that made the QP, in the first PID namespace.
      -
        name: owner
        type: binary
        doc: The name of the program or the module that made the QP.
      -
        name: cause
        type: binary
        doc: What happened, in English. The words may change.
      -
        name: status
        type: uint
        doc: A value of enum ib_wc_status.
      -
        name: wr-id
        type: uint
        doc: The ID of a user's request.
      -
        name: local
        type: binary
        doc: The QP's own GID.
      -
        name: remote
        type: binary
        doc: The GID of its peer.
      -
        name: peer-qp
        type: uint
      -
        name: fault
        type: uint
        enum: fault
      -
        name: amount
        type: uint
      -
        name: seed
        type: uint

operations:
  list:
    -
      name: record-get
      doc: List the records of the caller's own QPs, or with CAP_NET_ADMIN all.
      attribute-set: ferrule-debug
      dump:
        reply:
          attributes:
            - device
            - qp
            - age-ns
            - repeats
            - pid
            - owner
            - cause
            - status
            - wr-id
            - local
            - remote
            - peer-qp
    -
      name: inject
      doc: Cause or arm a fault.
      attribute-set: ferrule-debug
      flags: [admin-perm]
      do:
        request:
          attributes:
            - device
            - qp
            - fault
            - status
            - amount
            - seed
