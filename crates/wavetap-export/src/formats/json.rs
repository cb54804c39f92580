//! JSON, written straight into a buffer.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter, Serializer};

use super::put_integer;
use crate::field::{Maybe, Text};

/// Perfetto gives up on a file in which a string ends with `\\`, so that one is spelt by number.
#[derive(Default)]
struct Escapes {
    holds_backslash: bool,
}

impl Escapes {
    fn release(&mut self, out: &mut (impl Write + ?Sized), spelling: &[u8]) -> io::Result<()> {
        if std::mem::take(&mut self.holds_backslash) { out.write_all(spelling) } else { Ok(()) }
    }
}

impl Formatter for Escapes {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        self.release(out, br"\\")?;
        out.write_all(text.as_bytes())
    }

    fn write_char_escape<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        self.release(out, br"\\")?;
        self.holds_backslash = matches!(escape, CharEscape::ReverseSolidus);
        if self.holds_backslash { Ok(()) } else { CompactFormatter.write_char_escape(out, escape) }
    }

    fn end_string<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.release(out, br"\u005c")?;
        out.write_all(b"\"")
    }
}

/// An object's members, as they are written.
pub struct Members<'a>(pub &'a mut Vec<u8>);

impl Members<'_> {
    pub fn key(&mut self, key: &str) -> &mut Vec<u8> {
        let comma: &[u8] = if self.0.ends_with(b"{") { b"\"" } else { b",\"" };
        [comma, key.as_bytes(), b"\":"].iter().for_each(|part| self.0.extend_from_slice(part));
        self.0
    }

    pub fn json(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        let mut serializer = Serializer::with_formatter(self.key(key), Escapes::default());
        value.serialize(&mut serializer).expect("a buffer takes anything");
        self
    }

    pub fn number(&mut self, key: &str, number: Maybe) -> &mut Self {
        number.get().map(|number| self.json(key, &number));
        self
    }

    pub fn text(&mut self, key: &str, text: Text) -> &mut Self {
        text.get().map(|text| self.json(key, text));
        self
    }

    pub fn triple(&mut self, key: &str, numbers: [Maybe; 3]) -> &mut Self {
        if let [Some(x), Some(y), Some(z)] = numbers.map(Maybe::get) {
            self.json(key, &[x, y, z]);
        }
        self
    }

    /// In microseconds, with every nanosecond.
    pub fn time(&mut self, key: &str, ns: i64) -> &mut Self {
        let (out, size) = (self.key(key), ns.unsigned_abs());
        out.extend((ns < 0).then_some(b'-'));
        put_integer(out, size / 1000);
        out.push(b'.');
        out.extend([100, 10, 1].map(|unit| b'0' + (size / unit % 10) as u8));
        self
    }
}
