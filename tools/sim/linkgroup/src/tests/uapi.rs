// SPDX-License-Identifier: GPL-2.0

//! The Rust numbers, the C header and the netlink specification of each family say the same.

use crate::debug_uapi as debug;
use crate::uapi::{self, Attribute, Cause, Command, State, Status};
use heck::{ToKebabCase, ToShoutySnakeCase};
use std::fmt::Debug;

/// A family's header and specification.
type Family = (&'static str, &'static str);

const LINK_GROUPS: Family = (
    include_str!("../../../../../include/uapi/linux/ferrule_linkgroup.h"),
    include_str!("../../../../../Documentation/netlink/specs/ferrule-lg.yaml"),
);
const DEBUG: Family = (
    include_str!("../../../../../include/uapi/linux/ferrule_debug.h"),
    include_str!("../../../../../Documentation/netlink/specs/ferrule-debug.yaml"),
);

/// All three number their entries from 1, so the same order means the same numbers.
fn check((header, specification): Family, values: &[impl Debug], prefix: &str, section: &str) {
    let names = || values.iter().map(|value| format!("{value:?}"));
    let in_header = header
        .lines()
        .filter_map(|line| line.strip_prefix('\t')?.strip_prefix(prefix));
    let mut expected: Vec<_> = names()
        .map(|name| name.to_shouty_snake_case() + ",")
        .collect();
    expected[0] = expected[0].replace(',', " = 1,");
    assert_eq!(
        in_header
            .filter(|line| !line.starts_with("MAX"))
            .collect::<Vec<_>>(),
        expected
    );

    let entries = specification.split_once(section).unwrap().1.lines();
    let in_specification = entries.filter_map(|line| line.trim().strip_prefix("name: "));
    let expected: Vec<_> = names().map(|name| name.to_kebab_case()).collect();
    assert_eq!(
        in_specification.take(values.len()).collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn enumerations_agree() {
    check(
        LINK_GROUPS,
        Command::ALL,
        "FERRULE_LG_CMD_",
        "\noperations:",
    );
    check(
        LINK_GROUPS,
        Attribute::ALL,
        "FERRULE_LG_A_",
        "\n    attributes:",
    );
    check(LINK_GROUPS, State::ALL, "FERRULE_LG_STATE_", "name: state");
    check(LINK_GROUPS, Cause::ALL, "FERRULE_LG_CAUSE_", "name: cause");
    check(
        LINK_GROUPS,
        Status::ALL,
        "FERRULE_LG_STATUS_",
        "name: status",
    );
    check(
        DEBUG,
        debug::Command::ALL,
        "FERRULE_DEBUG_CMD_",
        "\noperations:",
    );
    check(
        DEBUG,
        debug::Attribute::ALL,
        "FERRULE_DEBUG_A_",
        "\n    attributes:",
    );
    check(
        DEBUG,
        debug::Fault::ALL,
        "FERRULE_DEBUG_FAULT_",
        "name: fault",
    );
}

#[test]
fn constants_agree() {
    let constants = [
        ("FERRULE_LG_FAMILY_NAME", format!("{:?}", uapi::FAMILY_NAME)),
        (
            "FERRULE_LG_FAMILY_VERSION",
            uapi::FAMILY_VERSION.to_string(),
        ),
        (
            "FERRULE_LG_MCGRP_MONITOR",
            format!("{:?}", uapi::MONITOR_GROUP),
        ),
        ("FERRULE_LG_KEY_LEN", uapi::KEY_LEN.to_string()),
        ("FERRULE_LG_ULP_NAME", format!("{:?}", uapi::ULP_NAME)),
        ("SOL_FERRULE", format!("{:#x}", uapi::SOL_FERRULE)),
        ("FERRULE_LG_INFO", uapi::OPTION_INFO.to_string()),
        (
            "FERRULE_DEBUG_FAMILY_NAME",
            format!("{:?}", debug::FAMILY_NAME),
        ),
        (
            "FERRULE_DEBUG_FAMILY_VERSION",
            debug::FAMILY_VERSION.to_string(),
        ),
    ];
    for (name, value) in constants {
        let is_definition = |line: &str| line.split_whitespace().eq(["#define", name, &value]);
        let mut lines = LINK_GROUPS.0.lines().chain(DEBUG.0.lines());
        assert!(lines.any(is_definition), "{name} is not {value}");
    }
}
