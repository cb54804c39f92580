//! Measured numbers, as people read them.

/// At least three significant digits, with thousands grouped.
pub fn number(value: f64) -> String {
    let size = value.abs();
    if size != 0.0 && !(1e-4..1e15).contains(&size) {
        return format!("{value:.2e}");
    }
    if size < 99.95 && value.fract() != 0.0 {
        let decimals = 2 - size.log10().floor() as i32;
        return format!("{value:.*}", decimals as usize);
    }
    let digits = format!("{size:.0}");
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}{}", if value < 0.0 { "-" } else { "" }, groups.join(","))
}

/// To the nearest whole, but never 0% for something.
pub fn percent(value: f64) -> String {
    if value > 0.0 && value < 0.5 { "<1%".into() } else { format!("{value:.0}%") }
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    match &Vec::from_iter(items.into_iter().map(|item| item.to_string()))[..] {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        few => few.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_numbers_keep_three_digits_and_large_ones_are_grouped() {
        assert_eq!(
            [0.0, 64.0, 0.0358, 5.984, 99.96, 2246.72, -1234567.0, 3e-7].map(number),
            ["0", "64", "0.0358", "5.98", "100", "2,247", "-1,234,567", "3.00e-7"]
        );
        assert_eq!([0.0, 0.1, 81.8].map(percent), ["0%", "<1%", "82%"]);
    }
}
