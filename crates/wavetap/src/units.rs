//! Sizes, times and counts, as people write them.

use wavetap_wire::MAX_BUFFER_BYTES;

/// A number of bytes with an optional K, M or G, which count in 1024s.
pub fn parse_buffer_size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let bytes = match (text.strip_prefix("0x"), unit.trim_start()) {
        (Some(digits), _) => u64::from_str_radix(digits, 16).ok().map(|bytes| bytes as f64),
        (_, "" | "b") => number.parse::<u64>().ok().map(|bytes| bytes as f64),
        (_, unit) => {
            let power = ["k", "m", "g"]
                .iter()
                .position(|letter| matches!(unit.strip_prefix(letter), Some("" | "b" | "ib")));
            number
                .parse::<f64>()
                .ok()
                .zip(power)
                .map(|(number, power)| number * 1024f64.powi(power as i32 + 1))
        }
    };
    let bytes = bytes.filter(|bytes| (1.0..=MAX_BUFFER_BYTES as f64).contains(bytes));
    bytes.map(|bytes| bytes as u64).ok_or_else(|| {
        format!("give a size above 0 and up to {}G, such as 512K or 64M", MAX_BUFFER_BYTES >> 30)
    })
}

/// Three significant digits, in the largest of `units` that leaves a whole part. Each is 1000 of the last.
fn scaled(value: u64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals =
        if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn time(ns: u64) -> String {
    scaled(ns, &["ns", "µs", "ms", "s"])
}

pub fn bytes(bytes: u64) -> String {
    scaled(bytes, &["B", "kB", "MB", "GB", "TB"])
}

pub fn count(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, size) in [
            ("4096", 4096),
            ("64k", 64 << 10),
            (" 64 MiB", 64 << 20),
            ("1.5GB", 3 << 29),
            ("0x1000", 4096),
        ] {
            assert_eq!(parse_buffer_size(text), Ok(size), "{text}");
        }
        for text in [
            "",
            "0",
            "-1M",
            "M",
            "1.5",
            "1,5M",
            "12Q",
            "1e9",
            "nan",
            "999999999999999999999",
            "300G",
            "0x",
        ] {
            assert!(parse_buffer_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn numbers_keep_three_digits() {
        assert_eq!(
            [0, 999, 1_000, 12_345, 999_700, 7_200_000_000_000].map(time),
            ["0 ns", "999 ns", "1.00 µs", "12.3 µs", "1.00 ms", "7200 s"]
        );
        assert_eq!([0, 999, 1_234_567].map(count), ["0", "999", "1,234,567"]);
    }
}
