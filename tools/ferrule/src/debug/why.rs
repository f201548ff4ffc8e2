// SPDX-License-Identifier: GPL-2.0

//! `ferrule why`.

use super::{
    status,
    uapi::{Attribute, Command},
};
use crate::netlink::{name, text, uint, Attributes};
use anyhow::Result;
use clap::Args;
use serde_json::Value;
use std::{io::Write, net::Ipv6Addr, time::Duration};

#[derive(Args)]
pub struct Why {
    /// Only the records of this RDMA device
    #[arg(long)]
    device: Option<String>,
    /// Only those of this QP
    #[arg(long, value_name = "NUMBER", value_parser = clap_num::maybe_hex::<u32>)]
    qp: Option<u32>,
    /// Only those of this process
    #[arg(long)]
    pid: Option<u32>,
    /// How many of the newest
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 20)]
    last: usize,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

fn decode(attributes: &Attributes) -> Value {
    let fields = attributes.iter().filter_map(|(number, bytes)| {
        let attribute = Attribute::from_number((*number).into())?;
        let value: Value = match attribute {
            Attribute::Device | Attribute::Owner | Attribute::Cause => text(bytes).into(),
            Attribute::Local | Attribute::Remote => {
                let gid = Ipv6Addr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?);
                gid.to_canonical().to_string().into()
            }
            Attribute::Status => status::name(uint(bytes)?).into(),
            _ => uint(bytes)?.into(),
        };
        Some((name(attribute), value))
    });
    Value::Object(fields.collect())
}

fn age(record: &Value) -> u64 {
    record["age-ns"].as_u64().unwrap_or_default()
}

fn blames_peer(record: &Value) -> bool {
    record["status"].as_str().is_some_and(status::is_remote)
}

/// The record of the other end that explains `record`, as a position in `records`.
fn explanation_of(record: &Value, records: &[Value]) -> Option<usize> {
    let is_of_peer = |(_, other): &(usize, &Value)| {
        blames_peer(record)
            && !blames_peer(other)
            && !record["peer-qp"].is_null()
            && (&other["qp"], &other["local"]) == (&record["peer-qp"], &record["remote"])
            && other["remote"] == record["local"]
            && (other["peer-qp"].is_null() || other["peer-qp"] == record["qp"])
    };
    let candidates = records.iter().enumerate().filter(is_of_peer);
    // The packets that follow a refused one are dropped too, and explain nothing.
    let is_aftermath =
        |other: &Value| record["status"] != "RETRY_EXC_ERR" && other["peer-qp"].is_null();
    let nearest =
        candidates.min_by_key(|(_, other)| (is_aftermath(other), age(other).abs_diff(age(record))));
    nearest.map(|(position, _)| position)
}

/// Moves each record that explains another into that one, as its `peer`. The oldest comes first.
fn join_ends(mut records: Vec<Value>) -> Vec<Value> {
    records.sort_by_key(|record| std::cmp::Reverse(age(record)));
    let explanations: Vec<_> = records
        .iter()
        .map(|it| explanation_of(it, &records))
        .collect();
    let joined = explanations
        .iter()
        .enumerate()
        .filter_map(|(position, explanation)| {
            let mut record = records[position].clone();
            if let Some(explanation) = explanation {
                record["peer"] = records[*explanation].clone();
            }
            (!explanations.contains(&Some(position))).then_some(record)
        });
    joined.collect()
}

/// A record as one line. A program chooses its own name, so that is never printed raw.
fn sentence(record: &Value) -> String {
    let text = |field: &str| {
        record[field]
            .as_str()
            .map(|it| it.escape_debug().to_string())
    };
    let mut line = text("device").unwrap_or_default();
    if let Some(qp) = record["qp"].as_u64() {
        line += &format!(" QP {qp}");
    }
    match (record["pid"].as_u64(), text("owner")) {
        (Some(pid), _) => line += &format!(" (pid {pid})"),
        (None, Some(module)) => line += &format!(" ({module})"),
        (None, None) => {}
    }
    line += &format!(": {}", record["cause"].as_str().unwrap_or_default());
    let repeats = record["repeats"].as_u64().filter(|repeats| *repeats != 0);
    let details = [
        text("status"),
        record["wr-id"].as_u64().map(|id| format!("wr_id {id:#x}")),
        repeats.map(|repeats| format!("{} times", repeats + 1)),
    ];
    let details: Vec<_> = details.into_iter().flatten().collect();
    if !details.is_empty() {
        line += &format!(" [{}]", details.join(", "));
    }
    line
}

impl Why {
    fn wants(&self, record: &Value) -> bool {
        self.device
            .as_ref()
            .is_none_or(|device| record["device"] == **device)
            && self.qp.is_none_or(|qp| record["qp"] == qp)
            && self.pid.is_none_or(|pid| record["pid"] == pid)
    }

    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let dump = super::open()?.dump(Command::RecordGet as u8)?;
        let mut records = join_ends(dump.iter().map(decode).collect());
        records.retain(|record| self.wants(record) || self.wants(&record["peer"]));
        let records = &records[records.len().saturating_sub(self.last)..];
        if self.json {
            return Ok(writeln!(out, "{:#}", Value::from(records))?);
        }
        if records.is_empty() {
            writeln!(out, "No failure is on record.")?;
        }
        for record in records {
            let seconds = Duration::from_nanos(age(record)).as_secs_f64();
            writeln!(out, "{seconds:7.1} s ago  {}", sentence(record))?;
            if let Some(peer) = record.get("peer") {
                writeln!(out, "{:>13}  {}", "because", sentence(peer))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{join_ends, sentence};
    use serde_json::{json, Value};

    fn record(age: u64, (qp, local): (u32, &str), (peer, remote): (u32, &str)) -> Value {
        json!({"age-ns": age, "qp": qp, "local": local, "peer-qp": peer, "remote": remote})
    }

    #[test]
    fn a_refusal_joins_the_request_that_it_answered_and_no_other() {
        let (a, b) = ((16, "192.0.2.1"), (16, "192.0.2.2"));
        let mut failed = record(10, a, b);
        failed["status"] = "REM_ACCESS_ERR".into();
        let (earlier, refusal) = (record(900, b, a), record(12, b, a));
        let stranger = record(11, b, (17, "192.0.2.1"));
        let mut aftermath = record(9, b, a);
        aftermath["peer-qp"].take();
        let all = [&failed, &earlier, &refusal, &stranger, &aftermath].map(Value::clone);
        failed["peer"] = refusal;
        assert_eq!(
            join_ends(all.into()),
            [earlier, stranger, failed, aftermath]
        );
    }

    #[test]
    fn a_name_cannot_drive_the_terminal() {
        let record = json!({"device": "a\u{1b}[2J", "qp": 18, "pid": 412, "cause": "broke"});
        assert_eq!(sentence(&record), r"a\u{1b}[2J QP 18 (pid 412): broke");
    }
}
