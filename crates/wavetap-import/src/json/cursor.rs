//! Finds the ends of JSON values without building them.
//!
//! What is skipped need only have its strings closed and its brackets matched. PyTorch's profiler
//! writes `inf`, trailing commas, raw control characters and bytes that are not UTF-8, and such traces
//! must still be read. That, and numbers kept as their digits, is why this is no JSON library's job.

use super::Json;

pub const MOST_DEPTH: u32 = 128;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Fault {
    /// The bytes end before the value does.
    Incomplete,
    /// At the cursor.
    Unexpected,
    TooDeep,
}

type Step<T> = Result<T, Fault>;

const fn table(members: &[u8]) -> [bool; 256] {
    let (mut table, mut at) = ([false; 256], 0);
    while at < members.len() {
        table[members[at] as usize] = true;
        at += 1;
    }
    table
}

const STRUCTURAL: [bool; 256] = table(b"\"[]{}");
const ENDS_WORD: [bool; 256] = table(b"\"[]{},: \t\r\n");

pub struct Cursor<'a> {
    bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    #[inline(always)]
    fn seek(&mut self, is_wanted: impl Fn(u8) -> bool) -> Step<u8> {
        let mut at = self.at;
        loop {
            let byte = *self.bytes.get(at).ok_or(Fault::Incomplete)?;
            if is_wanted(byte) {
                self.at = at;
                return Ok(byte);
            }
            at += 1;
        }
    }

    /// Moves to the next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Step<u8> {
        self.seek(|byte| byte > b' ')
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Step<()> {
        if self.peek()? != byte {
            return Err(Fault::Unexpected);
        }
        self.at += 1;
        Ok(())
    }

    /// Moves from inside a string to after its closing quote.
    #[inline(always)]
    fn close_string(&mut self) -> Step<()> {
        const ONES: u64 = u64::MAX / 255;
        let matches = |word: u64, byte: u8| {
            let other = word ^ (ONES * u64::from(byte));
            other.wrapping_sub(ONES) & !other & (ONES << 7)
        };
        loop {
            // Eight bytes at a time, in line: most strings are too short to repay a call to `memchr`.
            while let Some(word) = self.bytes.get(self.at..).and_then(<[u8]>::first_chunk) {
                let word = u64::from_le_bytes(*word);
                let found = matches(word, b'"') | matches(word, b'\\');
                self.at += found.trailing_zeros() as usize / 8;
                if found != 0 {
                    break;
                }
            }
            let is_escape = self.seek(|byte| matches!(byte, b'"' | b'\\'))? == b'\\';
            self.at += 1 + usize::from(is_escape);
            if !is_escape {
                return Ok(());
            }
        }
    }

    fn close_container(&mut self) -> Step<()> {
        // A bit for each open bracket, set if it is curly.
        let (mut curly, mut depth) = (0u128, 0);
        loop {
            match self.seek(|byte| STRUCTURAL[usize::from(byte)])? {
                b'"' => {
                    self.at += 1;
                    self.close_string()?;
                    continue;
                }
                b'[' | b'{' if depth == MOST_DEPTH => return Err(Fault::TooDeep),
                open @ (b'[' | b'{') => {
                    (curly, depth) = (curly << 1 | u128::from(open == b'{'), depth + 1)
                }
                close if (close == b'}') != (curly & 1 == 1) => return Err(Fault::Unexpected),
                _ => (curly, depth) = (curly >> 1, depth - 1),
            }
            self.at += 1;
            if depth == 0 {
                return Ok(());
            }
        }
    }

    #[inline(always)]
    pub fn value(&mut self) -> Step<Json<'a>> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' => {
                self.at += 1;
                self.close_string()?;
            }
            b'[' | b'{' => self.close_container()?,
            _ if ENDS_WORD[usize::from(first)] => return Err(Fault::Unexpected),
            _ => drop(self.seek(|byte| ENDS_WORD[usize::from(byte)])?),
        }
        Ok(Json(&self.bytes[start..self.at]))
    }

    /// Moves to a container's next element, or else past `close`.
    #[inline(always)]
    pub fn has_element(&mut self, close: u8, is_first: bool) -> Step<bool> {
        if !is_first && self.peek()? != close {
            self.expect(b',')?;
        }
        let is_closed = self.peek()? == close;
        self.at += usize::from(is_closed);
        Ok(!is_closed)
    }

    /// Moves to the member's value.
    #[inline(always)]
    pub fn key(&mut self) -> Step<&'a [u8]> {
        self.expect(b'"')?;
        let start = self.at;
        self.close_string()?;
        let key = &self.bytes[start..self.at - 1];
        self.expect(b':').map(|()| key)
    }

    /// The members of an object that have these keys, in any letter case. Any other value has none.
    #[inline(always)]
    pub fn fields<const N: usize>(&mut self, keys: [&str; N]) -> Step<[Json<'a>; N]> {
        let (mut fields, mut is_first) = ([Json::default(); N], true);
        if self.peek()? != b'{' {
            return self.value().map(|_| fields);
        }
        self.at += 1;
        while self.has_element(b'}', std::mem::take(&mut is_first))? {
            let (key, value) = (self.key()?, self.value()?);
            if let Some(at) =
                keys.iter().position(|wanted| wanted.as_bytes().eq_ignore_ascii_case(key))
            {
                fields[at] = value;
            }
        }
        Ok(fields)
    }
}
