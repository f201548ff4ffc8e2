// SPDX-License-Identifier: GPL-2.0

//! `ferrule inject`.

use super::{
    status,
    uapi::{self, Attribute, Command, LONGEST_DELAY, TOTAL_LOSS},
};
use anyhow::{Context, Result};
use clap::{value_parser, Args, Subcommand};

#[derive(Args)]
pub struct Inject {
    /// The RDMA device, as `rdma link` names it
    device: String,
    /// Only this QP, and not all of the device's
    #[arg(long, global = true, value_name = "NUMBER", value_parser = clap_num::maybe_hex::<u32>)]
    qp: Option<u32>,
    #[command(subcommand)]
    fault: Fault,
}

#[derive(Args)]
struct Time {
    /// For how many milliseconds
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u64).range(1..=LONGEST_DELAY))]
    ms: u64,
}

#[derive(Subcommand)]
enum Fault {
    /// Take the port down, and bring it up again
    PortFlap(Time),
    /// Raise a fatal device event and fail every QP; no new one works until `clear`
    Fatal,
    /// Move QPs to the error state, with a fatal event
    QpError,
    /// Complete a coming send request with an error
    Status {
        /// Such as REM_ACCESS_ERR or RETRY_EXC_ERR
        #[arg(value_parser = status::parse)]
        status: u64,
        /// Which request, counted from now
        #[arg(long, default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
        nth: u64,
    },
    /// Overrun the CQs of QPs
    CqOverrun,
    /// Treat coming messages as if no receive were posted
    Rnr {
        /// How many messages, retries included
        #[arg(long, default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
        count: u64,
    },
    /// Drop a share of the packets that arrive
    Loss {
        /// Such as 1 or 0.25%
        #[arg(value_name = "PERCENT", value_parser = parse_loss)]
        share: u64,
        /// The same seed drops the same ones of the same sequence of packets
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
    /// Hold back the flush completions of QPs that fail
    SlowFlush(Time),
    /// Disarm every fault of the device
    Clear,
}

fn parse_loss(text: &str) -> Result<u64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    let percent = percent.filter(|percent| (0.0001..=100.0).contains(percent));
    let percent = percent.ok_or("it must be a percentage from 0.0001 to 100")?;
    Ok((percent / 100.0 * TOTAL_LOSS as f64).round() as u64)
}

impl Inject {
    pub fn run(self) -> Result<()> {
        use Attribute::{Amount, Seed, Status};
        let (fault, mut numbers) = match self.fault {
            Fault::PortFlap(Time { ms }) => (uapi::Fault::PortFlap, vec![(Amount, ms)]),
            Fault::Fatal => (uapi::Fault::Fatal, vec![]),
            Fault::QpError => (uapi::Fault::QpError, vec![]),
            Fault::Status { status, nth } => {
                (uapi::Fault::Status, vec![(Status, status), (Amount, nth)])
            }
            Fault::CqOverrun => (uapi::Fault::CqOverrun, vec![]),
            Fault::Rnr { count } => (uapi::Fault::Rnr, vec![(Amount, count)]),
            Fault::Loss { share, seed } => (uapi::Fault::Loss, vec![(Amount, share), (Seed, seed)]),
            Fault::SlowFlush(Time { ms }) => (uapi::Fault::SlowFlush, vec![(Amount, ms)]),
            Fault::Clear => (uapi::Fault::Clear, vec![]),
        };
        numbers.push((Attribute::Fault, fault as u64));
        numbers.extend(self.qp.map(|qp| (Attribute::Qp, qp.into())));
        // `rdma` writes a device's only port as NAME/1.
        let device = self.device.strip_suffix("/1").unwrap_or(&self.device);
        let attributes = numbers
            .into_iter()
            .map(|(attribute, number)| (attribute as u16, number.to_ne_bytes().into()))
            .chain([(Attribute::Device as u16, device.into())]);
        let injected = super::open()?.change(Command::Inject as u8, attributes);
        injected.with_context(|| device.escape_debug().to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::parse_loss;

    #[test]
    fn loss_is_a_percentage() {
        assert_eq!(
            ["0.0001", "1", "0.25%", "100"].map(parse_loss),
            [1, 10_000, 2500, 1_000_000].map(Ok)
        );
        for text in ["0", "-1", "100.1", "NaN", "", "1,5"] {
            assert!(parse_loss(text).is_err(), "{text}");
        }
    }
}
