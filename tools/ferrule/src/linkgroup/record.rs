// SPDX-License-Identifier: GPL-2.0

//! A netlink message as a JSON object, with the names that the family's specification uses.

use super::uapi::{Attribute, Cause, State, Status};
use heck::ToKebabCase;
use serde_json::Value;
use std::{fmt::Debug, net::IpAddr};

pub type Record = Value;

pub fn name(variant: impl Debug) -> String {
    format!("{variant:?}").to_kebab_case()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}

fn value(attribute: Attribute, bytes: &[u8]) -> Option<Value> {
    let short = bytes
        .try_into()
        .map(|short| u32::from_ne_bytes(short).into());
    let number = short.or(bytes.try_into().map(u64::from_ne_bytes)).ok();
    // A newer module may have values that this program has no name for.
    let named = |name: Option<String>| name.map(Value::from).or(number.map(Value::from));
    match attribute {
        Attribute::Local | Attribute::Remote => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            let address = v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            Some(address.ok()?.to_string().into())
        }
        Attribute::Device => Some(text(bytes).into()),
        Attribute::State => named(State::from_number(number?).map(name)),
        Attribute::Cause => named(Cause::from_number(number?).map(name)),
        Attribute::Status => named(Status::from_number(number?).map(name)),
        Attribute::HasKey => Some((number? != 0).into()),
        _ => Some(number?.into()),
    }
}

pub fn decode<'a>(attributes: impl Iterator<Item = (u16, &'a [u8])>) -> Record {
    let fields = attributes.filter_map(|(number, bytes)| {
        let attribute = Attribute::from_number(number.into())?;
        Some((name(attribute), value(attribute, bytes)?))
    });
    Value::Object(fields.collect())
}
