//! Writes protobuf's fields straight into a buffer. A library would build each message first and
//! then measure it, which costs more than all the rest of an export.

use crate::short_writes::put_first;

const VARINT: u32 = 0;
const FIXED_64: u32 = 1;
const DELIMITED: u32 = 2;

/// By an integer's length, the high bit of each byte but the last.
const CONTINUATIONS: [u128; 11] = {
    let (mut table, mut length) = ([0; 11], 2);
    while length < table.len() {
        table[length] = table[length - 1] << 8 | 0x80;
        length += 1;
    }
    table
};

/// Seven bits to a byte, low bits first. Gives the bytes, and how many they are.
#[inline(always)]
fn varint(value: u64) -> (u128, usize) {
    if value < 0x80 {
        return (value.into(), 1);
    }
    let low = (value & 0x0fff_ffff) | (value << 4 & 0x0fff_ffff_0000_0000);
    let low = (low & 0x0000_3fff_0000_3fff) | (low << 2 & 0x3fff_0000_3fff_0000);
    let low = (low & 0x007f_007f_007f_007f) | (low << 1 & 0x7f00_7f00_7f00_7f00);
    let high = (value >> 56 & 0x7f) | value >> 63 << 8;
    let length = (u64::BITS - value.leading_zeros()).div_ceil(7) as usize;
    (u128::from(high) << 64 | u128::from(low) | CONTINUATIONS[length], length)
}

pub struct Message<'a>(pub &'a mut Vec<u8>);

impl Message<'_> {
    /// A field's tag, and the bytes that follow it.
    #[inline(always)]
    fn field(&mut self, field: u32, wire_type: u32, (bytes, length): (u128, usize)) -> &mut Self {
        let (tag, tag_length) = varint((field << 3 | wire_type).into());
        put_first(self.0, (tag | bytes << (8 * tag_length)).to_le_bytes(), tag_length + length);
        self
    }

    #[inline(always)]
    pub fn integer(&mut self, field: u32, value: u64) -> &mut Self {
        self.field(field, VARINT, varint(value))
    }

    pub fn double(&mut self, field: u32, value: f64) -> &mut Self {
        self.field(field, FIXED_64, (value.to_bits().into(), size_of::<f64>()))
    }

    #[inline(always)]
    pub fn text(&mut self, field: u32, text: impl AsRef<[u8]>) -> &mut Self {
        self.field(field, DELIMITED, varint(text.as_ref().len() as u64));
        self.0.extend_from_slice(text.as_ref());
        self
    }

    /// A nested message of two integers, in one write. The three fields must be under 16, and the key under 128.
    #[inline(always)]
    pub fn keyed_integer(&mut self, field: u32, key: (u32, u8), value: (u32, u64)) -> &mut Self {
        debug_assert!(field < 16 && key.0 < 16 && value.0 < 16 && key.1 < 0x80);
        let (bytes, length) = varint(value.1);
        let head = [3 + length as u8, (key.0 << 3) as u8, key.1, (value.0 << 3) as u8];
        self.field(
            field,
            DELIMITED,
            (u128::from(u32::from_le_bytes(head)) | bytes << 32, head.len() + length),
        )
    }

    /// A nested message that has just these integers.
    #[inline(always)]
    pub fn integers<const N: usize>(&mut self, field: u32, integers: [(u32, u64); N]) -> &mut Self {
        let start = self.open(field);
        for (field, value) in integers {
            self.integer(field, value);
        }
        self.close(start)
    }

    #[inline(always)]
    pub fn nested(&mut self, field: u32, fill: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.open(field);
        fill(self);
        self.close(start)
    }

    /// Leaves one byte for the length, and gives what `close` needs.
    #[inline(always)]
    pub fn open(&mut self, field: u32) -> usize {
        self.field(field, DELIMITED, (0, 1)).0.len()
    }

    #[inline(always)]
    pub fn close(&mut self, start: usize) -> &mut Self {
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.widen_length(start, length),
        }
        self
    }

    #[inline(never)]
    fn widen_length(&mut self, start: usize, mut length: usize) {
        let mut at = start - 1;
        while length >= 0x80 {
            self.0[at] = length as u8 | 0x80;
            (at, length) = (at + 1, length >> 7);
            self.0.insert(at, length as u8);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_of_every_length_have_seven_bits_to_a_byte() {
        for value in (0..64)
            .flat_map(|shift| [u64::MAX, 1 << 63, 0xc3a5_c85c_97cb_3127].map(|bits| bits >> shift))
        {
            let (mut written, mut expected, mut rest) = (Vec::new(), vec![0xe0, 0x03], value);
            while rest >= 0x80 {
                expected.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            expected.push(rest as u8);
            Message(&mut written).integer(60, value);
            assert_eq!(written, expected);

            let (mut at_once, mut in_turn) = (Vec::new(), Vec::new());
            Message(&mut at_once).keyed_integer(4, (1, 19), (4, value));
            Message(&mut in_turn).integers(4, [(1, 19), (4, value)]);
            assert_eq!(at_once, in_turn);
        }
    }

    #[test]
    fn a_nested_message_of_any_length_is_framed_like_text() {
        for length in [0, 127, 128, 300, 16_383, 16_384, 3 << 20] {
            let (body, mut nested, mut text) = (vec![7; length], Vec::new(), Vec::new());
            Message(&mut nested).nested(60, |message| message.0.extend(&body));
            Message(&mut text).text(60, &body);
            assert!(nested == text, "{length}");
        }
    }
}
