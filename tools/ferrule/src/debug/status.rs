// SPDX-License-Identifier: GPL-2.0

//! The statuses of error completions, by libibverbs' names.

const STATUSES: &[(&str, u64)] = &[
    ("LOC_LEN_ERR", 1),
    ("LOC_QP_OP_ERR", 2),
    ("LOC_PROT_ERR", 4),
    ("WR_FLUSH_ERR", 5),
    ("MW_BIND_ERR", 6),
    ("BAD_RESP_ERR", 7),
    ("LOC_ACCESS_ERR", 8),
    ("REM_INV_REQ_ERR", 9),
    ("REM_ACCESS_ERR", 10),
    ("REM_OP_ERR", 11),
    ("RETRY_EXC_ERR", 12),
    ("RNR_RETRY_EXC_ERR", 13),
    ("REM_ABORT_ERR", 16),
    ("FATAL_ERR", 19),
    ("RESP_TIMEOUT_ERR", 20),
    ("GENERAL_ERR", 21),
];

pub fn name(number: u64) -> String {
    let known = STATUSES.iter().find(|status| status.1 == number);
    known.map_or(number.to_string(), |status| status.0.into())
}

/// Whether the peer, or its silence, is the cause of the status with this name.
pub fn is_remote(name: &str) -> bool {
    name.starts_with("REM_") || name.ends_with("RETRY_EXC_ERR")
}

/// Takes a name in either case, with or without its prefix in C, or a number.
pub fn parse(text: &str) -> Result<u64, String> {
    let text = text.to_ascii_uppercase().replace('-', "_");
    let text = text
        .trim_start_matches("IBV_WC_")
        .trim_start_matches("IB_WC_");
    let is_meant = |(name, number): &&(&str, u64)| *name == text || text.parse() == Ok(*number);
    let status = STATUSES.iter().find(is_meant).map(|status| status.1);
    status.ok_or_else(|| {
        let names: Vec<_> = STATUSES.iter().map(|status| status.0).collect();
        format!("the statuses are {}", names.join(", "))
    })
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_status_can_be_spelt_as_programs_and_headers_spell_it() {
        for text in [
            "REM_OP_ERR",
            "IBV_WC_REM_OP_ERR",
            "IB_WC_REM_OP_ERR",
            "rem-op-err",
            "11",
        ] {
            assert_eq!(parse(text), Ok(11), "{text}");
        }
        for text in ["", "SUCCESS", "0", "3"] {
            assert!(parse(text).unwrap_err().contains("LOC_LEN_ERR"), "{text}");
        }
    }
}
