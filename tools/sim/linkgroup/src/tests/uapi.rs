// SPDX-License-Identifier: GPL-2.0

//! The Rust numbers, the C header and the netlink specification say the same.

use crate::uapi::{self, Attribute, Cause, Command, State, Status};
use heck::{ToKebabCase, ToShoutySnakeCase};
use std::fmt::Debug;

const HEADER: &str = include_str!("../../../../../include/uapi/linux/ferrule_linkgroup.h");
const SPECIFICATION: &str =
    include_str!("../../../../../Documentation/netlink/specs/ferrule-lg.yaml");

/// All three number their entries from 1, so the same order means the same numbers.
fn check(values: &[impl Debug], prefix: &str, section: &str) {
    let names = || values.iter().map(|value| format!("{value:?}"));
    let in_header = HEADER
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

    let entries = SPECIFICATION.split_once(section).unwrap().1.lines();
    let in_specification = entries.filter_map(|line| line.trim().strip_prefix("name: "));
    let expected: Vec<_> = names().map(|name| name.to_kebab_case()).collect();
    assert_eq!(
        in_specification.take(values.len()).collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn enumerations_agree() {
    check(Command::ALL, "FERRULE_LG_CMD_", "\noperations:");
    check(Attribute::ALL, "FERRULE_LG_A_", "\n    attributes:");
    check(State::ALL, "FERRULE_LG_STATE_", "name: state");
    check(Cause::ALL, "FERRULE_LG_CAUSE_", "name: cause");
    check(Status::ALL, "FERRULE_LG_STATUS_", "name: status");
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
    ];
    for (name, value) in constants {
        let is_definition = |line: &str| line.split_whitespace().eq(["#define", name, &value]);
        assert!(HEADER.lines().any(is_definition), "{name} is not {value}");
    }
}
