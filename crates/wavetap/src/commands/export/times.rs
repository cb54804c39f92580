//! Lengths of time, as people write them.

use std::time::Duration;

/// Each unit's spellings, and its nanoseconds.
const UNITS: [(&[&str], u128); 6] = [
    (&["ns", "nsec"], 1),
    (&["us", "usec", "µs", "μs"], 1_000),
    (&["ms", "msec"], 1_000_000),
    (&["s", "sec"], 1_000_000_000),
    (&["m", "min"], 60_000_000_000),
    (&["h", "hour"], 3_600_000_000_000),
];

/// Exact, since a float cannot hold a time since 1970. A bare number is in `default_unit`, if any.
pub fn nanoseconds(text: &str, default_unit: &str) -> Option<i64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.trim_end().split_once('.').unwrap_or((number.trim_end(), ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let unit = if unit.is_empty() { default_unit } else { unit };
    let scale = UNITS.iter().find(|(names, _)| names.contains(&unit)).map(|(_, scale)| *scale);
    let scale = scale.or((digits == 0 && unit.is_empty()).then_some(0))?;
    (digits.checked_mul(scale)? / 10u128.checked_pow(fraction.len() as u32)?).try_into().ok()
}

pub fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let ns = nanoseconds(text, "s").filter(|&ns| ns > 0);
    ns.map(|ns| Duration::from_nanos(ns as u64)).ok_or("give a time above 0, such as 30s or 5min")
}

pub fn parse_offset(text: &str) -> Result<i64, &'static str> {
    nanoseconds(text, "")
        .ok_or("give a time since the run began, with its unit, such as 250ms or 1.5s")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_exact_and_need_a_unit() {
        for (text, ns) in [
            ("0", 0),
            (" 1.5 S", 1_500_000_000),
            (".25ms", 250_000),
            ("3µs", 3_000),
            ("2min", 120_000_000_000),
            ("1790857026.000000001s", 1_790_857_026_000_000_001),
        ] {
            assert_eq!(parse_offset(text), Ok(ns), "{text}");
        }
        for text in ["", "5", "s", "-1s", "1,5s", "1e3s", "1.2.3s", "9 days", "9999999999999h"] {
            assert!(parse_offset(text).is_err(), "{text}");
        }
    }
}
