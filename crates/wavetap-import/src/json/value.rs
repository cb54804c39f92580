//! A JSON value as its own bytes, read only as far as it is asked for.

use std::borrow::Cow;

use wavetap_base::text;

use super::cursor::Cursor;
use crate::error::excerpt;
use crate::number::{Decimal, plain_integer, plain_microseconds};
use crate::{Error, Result};

/// By default, a missing one, which reads as null.
#[derive(Clone, Copy, Default)]
pub struct Json<'a>(pub &'a [u8]);

impl<'a> Json<'a> {
    pub fn is_null(self) -> bool {
        matches!(self.0, b"" | b"null")
    }

    /// See [`Cursor::fields`].
    #[inline(always)]
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> Result<[Self; N]> {
        if !self.0.starts_with(b"{") {
            return Ok([Self::default(); N]);
        }
        Cursor::new(self.0).fields(keys).map_err(|_| self.damaged("is not valid JSON"))
    }

    /// Missing if this is no valid object.
    pub fn get(self, key: &str) -> Self {
        self.fields([key]).map_or_else(|_| Self::default(), |[value]| value)
    }

    /// An array's elements, as far as they are valid. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let (mut cursor, mut is_first) =
            (Cursor::new(self.0.strip_prefix(b"[").unwrap_or_default()), true);
        std::iter::from_fn(move || {
            cursor
                .has_element(b']', std::mem::take(&mut is_first))
                .ok()?
                .then(|| cursor.value().ok())?
        })
    }

    /// A string's bytes with its escapes as they are, or another value's.
    #[inline]
    pub fn unquoted(self) -> &'a [u8] {
        match self.0 {
            [b'"', inner @ .., b'"'] => inner,
            b"null" => b"",
            other => other,
        }
    }

    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        match self.unquoted() {
            plain if memchr::memchr(b'\\', plain).is_none() => text::of_bytes(plain),
            path if is_windows_path(path) => text::of_bytes(path),
            escaped => text::of_bytes(&unescape(escaped)).into_owned().into(),
        }
    }

    /// `None` if it is empty.
    pub fn string(self) -> Option<String> {
        Some(self.text().into_owned()).filter(|text| !text.is_empty())
    }

    fn damaged(self, problem: &str) -> Error {
        Error::Record(format!("{} {problem}", excerpt(self.0)))
    }

    /// A number may be written as a string.
    #[inline]
    fn number<T>(self, convert: impl Fn(Decimal) -> Option<T>, problem: &str) -> Result<Option<T>> {
        if self.is_null() {
            return Ok(None);
        }
        Decimal::parse(self.unquoted())
            .and_then(convert)
            .map(Some)
            .ok_or_else(|| self.damaged(problem))
    }

    #[inline]
    pub fn integer(self) -> Result<Option<i64>> {
        match plain_integer(self.0) {
            None => self.number(Decimal::integer, "is not a whole number below 2^63"),
            plain => Ok(plain),
        }
    }

    /// For a detail that a record is still of use without.
    #[inline]
    pub fn lenient_integer(self) -> Option<i64> {
        plain_integer(self.0).or_else(|| Decimal::parse(self.unquoted())?.integer())
    }

    /// `None` for `NaN` and the like.
    pub fn real(self) -> Option<f64> {
        Decimal::parse(self.unquoted())?.real(0)
    }

    /// Of a number of microseconds.
    #[inline]
    pub fn nanoseconds(self) -> Result<Option<i64>> {
        match plain_microseconds(self.0) {
            None => self.number(|number| number.scaled(3), "is not a time"),
            plain => Ok(plain),
        }
    }
}

/// Whether its backslashes were written as they are, as PyTorch does on Windows, and are no escapes.
fn is_windows_path(text: &[u8]) -> bool {
    let mut after = memchr::memchr_iter(b'\\', text).map(|at| &text[at + 1..]);
    let is_surely_escape = |rest: &[u8]| match rest {
        [b'u', digits @ ..] => {
            digits.get(..4).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
        }
        _ => matches!(rest.first(), Some(b'\\' | b'"' | b'/')),
    };
    let is_surely_path = |rest: &[u8]| {
        !rest.first().is_some_and(|code| b"bfnrt".contains(code))
            || memchr::memmem::find(rest, b".py(").is_some()
    };
    let has_drive = matches!(text, [drive, b':', b'\\', ..] if drive.is_ascii_alphabetic());
    !after.clone().any(is_surely_escape) && (has_drive || after.any(is_surely_path))
}

/// Python writes a byte that was not UTF-8 as half a surrogate pair, which becomes that byte again.
/// An escape that JSON lacks, as in a Windows path, stays as it is.
fn unescape(mut rest: &[u8]) -> Vec<u8> {
    let unit = |bytes: &[u8]| {
        let digits = bytes.strip_prefix(b"\\u")?.get(..4).filter(|digits| digits[0] != b'+')?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut bytes = Vec::with_capacity(rest.len());
    while let [first, after @ ..] = rest {
        let simple =
            after.first().and_then(|code| b"\"\\/bfnrt".iter().position(|known| known == code));
        let mut length = 1;
        if let Some(at) = simple.filter(|_| *first == b'\\') {
            bytes.push(b"\"\\/\x08\x0c\n\r\t"[at]);
            length = 2;
        } else if let Some(high) = unit(rest) {
            length = 6;
            match char::decode_utf16([high].into_iter().chain(unit(&rest[6..]))).next() {
                Some(Ok(character)) => {
                    bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
                    length *= character.len_utf16();
                }
                _ if (0xdc80..=0xdcff).contains(&high) => bytes.push(high as u8),
                _ => bytes.extend(&rest[..6]),
            }
        } else {
            bytes.push(*first);
        }
        rest = &rest[length..];
    }
    bytes
}
