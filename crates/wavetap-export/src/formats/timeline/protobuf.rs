//! Writes protobuf's fields straight into a buffer. A library would build each message first and
//! then measure it, which costs more than all the rest of an export.

use crate::varint;

const VARINT: u32 = 0;
const FIXED_64: u32 = 1;
const DELIMITED: u32 = 2;

pub struct Message<'a>(pub &'a mut Vec<u8>);

impl Message<'_> {
    #[inline(always)]
    fn tag(&mut self, field: u32, wire_type: u32) {
        varint::put(self.0, (field << 3 | wire_type).into());
    }

    #[inline(always)]
    pub fn integer(&mut self, field: u32, value: u64) -> &mut Self {
        self.tag(field, VARINT);
        varint::put(self.0, value);
        self
    }

    pub fn double(&mut self, field: u32, value: f64) -> &mut Self {
        self.tag(field, FIXED_64);
        self.0.extend_from_slice(&value.to_le_bytes());
        self
    }

    #[inline(always)]
    pub fn text(&mut self, field: u32, text: impl AsRef<[u8]>) -> &mut Self {
        self.tag(field, DELIMITED);
        varint::put(self.0, text.as_ref().len() as u64);
        self.0.extend_from_slice(text.as_ref());
        self
    }

    #[inline(always)]
    pub fn nested(&mut self, field: u32, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.tag(field, DELIMITED);
        self.0.push(0);
        let start = self.0.len();
        fill(self);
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
    fn a_nested_message_of_any_length_is_framed_like_text() {
        for length in [0, 127, 128, 300, 16_383, 16_384, 3 << 20] {
            let (body, mut nested, mut text) = (vec![7; length], Vec::new(), Vec::new());
            Message(&mut nested).nested(60, |message| message.0.extend(&body));
            Message(&mut text).text(60, &body);
            assert!(nested == text, "{length}");
        }
    }
}
