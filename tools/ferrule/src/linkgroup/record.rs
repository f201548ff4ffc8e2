// SPDX-License-Identifier: GPL-2.0

//! A netlink message as a JSON object, with the names that the family's specification uses.

use super::uapi::{Attribute, Cause, State, Status};
pub use crate::netlink::name;
use crate::netlink::{text, uint, Attributes};
use serde_json::Value;
use std::net::IpAddr;

pub type Record = Value;

fn value(attribute: Attribute, bytes: &[u8]) -> Option<Value> {
    let number = uint(bytes);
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

pub fn decode(attributes: &Attributes) -> Record {
    let fields = attributes.iter().filter_map(|(number, bytes)| {
        let attribute = Attribute::from_number((*number).into())?;
        Some((name(attribute), value(attribute, bytes)?))
    });
    Value::Object(fields.collect())
}
