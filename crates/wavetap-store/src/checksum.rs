//! Parquet would turn a flipped bit into a wrong number, so a segment's footer holds a checksum of the file.

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::reader::ChunkReader;

const KEY: &str = "wavetap.checksum";
const PREFIX: &str = "crc32-of-file:";
/// The digits as they are while the checksum is being computed.
const BLANK: &str = "00000000";
/// The checksum is within this many bytes of the file's end.
const REACH: u64 = 1024 + PREFIX.len() as u64;
const PIECE_BYTES: u64 = 256 << 10;

pub struct Checksum {
    /// Of its digits in the file.
    pub place: u64,
    stated: Bytes,
    pub right: String,
}

impl Checksum {
    pub fn blank() -> KeyValue {
        KeyValue::new(KEY.into(), format!("{PREFIX}{BLANK}"))
    }

    /// It is found without parsing the footer, which may be what is damaged.
    pub fn of(file: &impl ChunkReader) -> Result<Option<Self>> {
        let tail_start = file.len().saturating_sub(REACH);
        let tail = file.get_bytes(tail_start, (file.len() - tail_start) as usize)?;
        let prefix = tail.windows(PREFIX.len()).rposition(|window| window == PREFIX.as_bytes());
        let digits = prefix.map(|at| at + PREFIX.len()..at + PREFIX.len() + BLANK.len());
        let Some(digits) = digits.filter(|digits| digits.end <= tail.len()) else {
            return Ok(None);
        };

        let mut hasher = crc32fast::Hasher::new();
        for start in (0..tail_start).step_by(PIECE_BYTES as usize) {
            hasher.update(&file.get_bytes(start, PIECE_BYTES.min(tail_start - start) as usize)?);
        }
        for part in [&tail[..digits.start], BLANK.as_bytes(), &tail[digits.end..]] {
            hasher.update(part);
        }
        let (place, right) =
            (tail_start + digits.start as u64, format!("{:08x}", hasher.finalize()));
        Ok(Some(Self { place, stated: tail.slice(digits), right }))
    }

    pub fn is_wrong(file: &impl ChunkReader) -> Result<bool> {
        Ok(Self::of(file)?.is_some_and(|checksum| checksum.stated != checksum.right))
    }
}
