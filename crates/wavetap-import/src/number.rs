//! Numbers as programs and people write them, read exactly: no integer passes through a float.

/// What a file writes between a number's whole part and its fraction.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Mark {
    Point,
    Comma,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Unreadable {
    NotANumber,
    /// Such as `1.234`, in a file whose decimal mark is not known.
    Ambiguous,
}

/// `digits` times ten to the `exponent`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Decimal {
    digits: i128,
    exponent: i32,
}

/// Apostrophes and spaces that group thousands, the no-break ones as UTF-8 and as Latin-1.
const GROUPERS: [&[u8]; 6] = [b" ", b"'", b"\xc2\xa0", b"\xa0", b"\xe2\x80\xaf", b"\xe2\x80\x99"];

/// The common case, quickly: up to 18 digits and nothing else.
#[inline]
pub fn plain_integer(text: &[u8]) -> Option<i64> {
    if text.is_empty() || text.len() > 18 {
        return None;
    }
    text.iter().try_fold(0, |value, byte| {
        byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0'))
    })
}

/// Nanoseconds, from microseconds as profilers mostly write them: with three decimals.
#[inline]
pub fn plain_microseconds(text: &[u8]) -> Option<i64> {
    let (whole, [b'.', fraction @ ..]) = text.split_last_chunk::<4>()? else { return None };
    plain_integer(whole)?.checked_mul(1000)?.checked_add(plain_integer(fraction)?)
}

impl Decimal {
    /// As JSON and C write it, or in hexadecimal after `0x`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if let Some(digits) = text.strip_prefix(b"0x") {
            let digits = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
            return Some(Self { digits: digits.into(), exponent: 0 });
        }
        let (sign, text) = split_sign(text);
        let (mut digits, mut exponent, mut in_fraction, mut has_digits) =
            (0i128, 0i32, false, false);
        for (at, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' if digits < 10i128.pow(36) => {
                    digits = digits * 10 + i128::from(byte - b'0');
                    exponent -= i32::from(in_fraction);
                    has_digits = true;
                }
                b'0'..=b'9' => exponent += i32::from(!in_fraction),
                b'.' if !in_fraction => in_fraction = true,
                b'e' | b'E' => {
                    let (sign, power) = split_sign(&text[at + 1..]);
                    exponent +=
                        i32::from(sign) * i32::from(i16::try_from(plain_integer(power)?).ok()?);
                    break;
                }
                _ => return None,
            }
        }
        has_digits.then_some(Self { digits: i128::from(sign) * digits, exponent })
    }

    /// With either decimal mark and any thousands separators. `mark` settles only what is ambiguous.
    pub fn parse_localised(text: &[u8], mark: Option<Mark>) -> Result<Self, Unreadable> {
        let read = |mark| Self::parse_with(text, mark);
        match (read(Mark::Point), read(Mark::Comma), mark) {
            (None, None, _) => Err(Unreadable::NotANumber),
            (Some(point), Some(comma), None) if point != comma => Err(Unreadable::Ambiguous),
            (_, Some(number), Some(Mark::Comma)) | (Some(number), ..) | (_, Some(number), _) => {
                Ok(number)
            }
        }
    }

    /// The only mark under which `text` is a number, if there is just one.
    pub fn mark_of(text: &[u8]) -> Option<Mark> {
        match [Mark::Point, Mark::Comma].map(|mark| Self::parse_with(text, mark).map(|_| mark)) {
            [Some(mark), None] | [None, Some(mark)] => Some(mark),
            _ => None,
        }
    }

    fn parse_with(text: &[u8], mark: Mark) -> Option<Self> {
        let (decimal, thousands) = if mark == Mark::Point { (b'.', b",") } else { (b',', b".") };
        let (sign, mut rest) = split_sign(text);
        let mut plain = if sign < 0 { b"-".to_vec() } else { Vec::new() };
        let mut is_first = true;
        loop {
            let (group, after) =
                rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
            let next = GROUPERS
                .iter()
                .chain([&&thousands[..]])
                .find_map(|grouper| after.strip_prefix(*grouper));
            let fits = match (is_first, next) {
                (true, None) => true,
                (true, Some(_)) => matches!(group, [b'1'..=b'9', ..]) && group.len() <= 3,
                (false, None) => group.len() == 3,
                // India groups in twos above the thousands.
                (false, Some(_)) => matches!(group.len(), 2 | 3),
            };
            if !fits {
                return None;
            }
            plain.extend(group);
            (rest, is_first) = (next.unwrap_or(after), false);
            if next.is_none() {
                break;
            }
        }
        plain.extend(rest.iter().map(|&byte| if byte == decimal { b'.' } else { byte }));
        Self::parse(&plain).filter(|_| !rest.contains(&thousands[0]))
    }

    /// Times ten to the `power`, to the nearest integer. `None` if that is too large.
    pub fn scaled(self, power: i32) -> Option<i64> {
        let exponent = self.exponent + power;
        let scaled = match 10i128.checked_pow(exponent.unsigned_abs()) {
            _ if self.digits == 0 || exponent == 0 => self.digits,
            Some(factor) if exponent > 0 => self.digits.checked_mul(factor)?,
            Some(factor) => (self.digits + self.digits.signum() * (factor / 2)) / factor,
            None if exponent < 0 => 0,
            None => return None,
        };
        scaled.try_into().ok()
    }

    /// `None` if it has a fraction or is too large.
    pub fn integer(self) -> Option<i64> {
        let unit = 10i128.checked_pow(self.exponent.min(0).unsigned_abs());
        self.scaled(0).filter(|_| unit.map_or(self.digits, |unit| self.digits % unit) == 0)
    }

    /// The float nearest to it times ten to the `power`. `None` if that is too large.
    pub fn real(self, power: i32) -> Option<f64> {
        let exponent = self.exponent + power;
        // Both operands are exact here, so the one operation rounds correctly.
        if self.digits.unsigned_abs() < 1 << 53 && exponent.abs() <= 18 {
            let (digits, factor) =
                (self.digits as i64 as f64, 10i64.pow(exponent.unsigned_abs()) as f64);
            return Some(if exponent < 0 { digits / factor } else { digits * factor });
        }
        format!("{}e{exponent}", self.digits).parse().ok().filter(|real: &f64| real.is_finite())
    }

    /// Whether a spreadsheet has dropped digits, as it does from 12 digits on: `3.59998E+15`.
    pub fn looks_rounded(self) -> bool {
        self.exponent > 0
            && self.scaled(0).is_some_and(|value| value.unsigned_abs() >= 10u64.pow(11))
    }
}

fn split_sign(text: &[u8]) -> (i8, &[u8]) {
    match text {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] | rest => (1, rest),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn real(text: &str, mark: Option<Mark>) -> Result<f64, Unreadable> {
        Decimal::parse_localised(text.as_bytes(), mark).map(|number| number.real(0).unwrap())
    }

    #[test]
    fn a_number_that_can_be_read_only_one_way_needs_no_mark() {
        for (text, value) in [
            ("1,234,567.5", 1234567.5),
            ("1.234.567,5", 1234567.5),
            ("12,34,567", 1234567.0),
            ("1\u{202f}234,5", 1234.5),
            ("-1'234", -1234.0),
            ("0,125", 0.125),
            ("1234.567", 1234.567),
            ("1,5E+03", 1500.0),
            ("0x10", 16.0),
        ] {
            for mark in [None, Some(Mark::Point), Some(Mark::Comma)] {
                assert_eq!(real(text, mark), Ok(value), "{text}");
            }
        }
        for text in ["", ".", "-", "e5", "1e", "127.0.0.1", "1,2,3", "1 2", "12abc", "1e99999"] {
            assert_eq!(real(text, None), Err(Unreadable::NotANumber), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_number_follows_the_file() {
        assert_eq!(real("1.234", None), Err(Unreadable::Ambiguous));
        assert_eq!(real("1.234", Some(Mark::Point)), Ok(1.234));
        assert_eq!(real("1.234", Some(Mark::Comma)), Ok(1234.0));
    }

    proptest! {
        #[test]
        fn microseconds_keep_every_nanosecond(ns in 0..i64::MAX) {
            let text = format!("{}.{:03}", ns / 1000, ns % 1000);
            prop_assert_eq!(Decimal::parse(text.as_bytes()).unwrap().scaled(3), Some(ns));
            prop_assert_eq!(plain_microseconds(text.as_bytes()), Some(ns));
        }

        #[test]
        fn floats_read_as_the_standard_library_reads_them(text in "-?[0-9]{1,15}(\\.[0-9]{1,15})?(e-?[0-9]{1,2})?") {
            prop_assert_eq!(Decimal::parse(text.as_bytes()).unwrap().real(0), text.parse().ok());
        }

        #[test]
        fn an_integer_is_what_the_float_is(text in "[-+0-9.,eEx ']{0,50}") {
            if let Ok(number) = Decimal::parse_localised(text.as_bytes(), Some(Mark::Point))
                && let Some(integer) = number.integer()
            {
                prop_assert_eq!(number.real(0), Some(integer as f64));
            }
        }
    }
}
