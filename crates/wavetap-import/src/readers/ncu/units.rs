//! Nsight Compute scales its units to suit each value, unless it is told not to.

/// With the power of ten that makes nanoseconds of each.
const TIMES: [(&[&str], i32); 4] = [
    (&["ns", "nsecond"], 0),
    (&["us", "µs", "usecond"], 3),
    (&["ms", "msecond"], 6),
    (&["s", "second"], 9),
];
/// They are decimal, for bytes too.
const PREFIXES: [(char, i32); 5] = [('k', 3), ('m', 6), ('g', 9), ('t', 12), ('p', 15)];
const PREFIXED: [&str; 8] = ["byte", "b", "hz", "cycle", "inst", "sector", "request", "thread"];
const SECOND: i32 = 9;

fn time(unit: &str) -> Option<i32> {
    TIMES.iter().find(|(names, _)| names.contains(&unit)).map(|(_, power)| *power)
}

fn prefix(unit: &str) -> i32 {
    let power =
        |&(prefix, power)| PREFIXED.contains(&unit.strip_prefix::<char>(prefix)?).then_some(power);
    PREFIXES.iter().find_map(power).unwrap_or(0)
}

/// The power of ten that takes a value to base units. Times become nanoseconds, and rates are by the second.
pub fn power_of_ten(unit: &str) -> i32 {
    let unit = unit.trim().to_ascii_lowercase();
    let (amount, per) = unit.split_once('/').unwrap_or((&unit, ""));
    time(amount).unwrap_or_else(|| prefix(amount))
        + time(per).map_or_else(|| -prefix(per), |power| SECOND - power)
}

#[cfg(test)]
mod tests {
    #[test]
    fn units_of_every_release_have_their_powers() {
        for (power, units) in [
            (
                0,
                &[
                    "",
                    "%",
                    "ns",
                    "byte/s",
                    "byte/block",
                    "hz",
                    "inst/cycle",
                    "pass",
                    "thread",
                    "SM",
                ][..],
            ),
            (3, &["us", "usecond", "Kbyte", "Kbyte/block"]),
            (6, &["ms", "Mbyte", "Mhz", "cycle/usecond"]),
            (9, &["second", "Gbyte/second", "Ghz", "cycle/nsecond", "sector/ns"]),
            (12, &["Tbyte/s"]),
        ] {
            units.iter().for_each(|unit| assert_eq!(super::power_of_ten(unit), power, "{unit}"));
        }
    }
}
