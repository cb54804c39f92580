//! PyTorch writes names into its traces as they are, so a quote in one breaks its event.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::cursor::Fault;
use super::{Json, JsonFile, Reading, Stop};

/// How far ahead an event's end is looked for.
const REACH_BYTES: usize = 1 << 20;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?s-u)\A[^{]*\{[^{]*?"name"\s*:\s*"(.*?)"\s*,\s*"(?:pid|tid|ts|ph|cat)"\s*:"#)
});
static NEXT_EVENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?-u)\}(\s*,\s*)\{\s*"(?:ph|name)"\s*:"#));

impl JsonFile {
    /// Gives `read` the next event's members that have these keys. One that cannot be repaired is passed over, and its text returned.
    #[inline(always)]
    pub fn event_fields<const N: usize, T>(
        &mut self,
        keys: [&str; N],
        mut read: impl FnMut([Json; N]) -> T,
    ) -> Reading<Result<T, Vec<u8>>> {
        match self.try_fields(keys, &mut read) {
            Ok(Ok(value)) => Ok(Ok(value)),
            failure => self.repair(failure.err(), keys, read),
        }
    }

    /// The inner error is where the event stops making sense. It is inlined so that `keys` are constants.
    #[inline(always)]
    fn try_fields<const N: usize, T>(
        &mut self,
        keys: [&str; N],
        read: &mut impl FnMut([Json; N]) -> T,
    ) -> Reading<Result<T, usize>> {
        self.advance(
            #[inline(always)]
            |cursor| match cursor.fields(keys) {
                Err(Fault::Unexpected) => Ok(Err(std::mem::take(&mut cursor.at))),
                fields => fields.map(|fields| Ok(read(fields))),
            },
        )
    }

    #[cold]
    fn repair<const N: usize, T>(
        &mut self,
        stop: Option<Stop>,
        keys: [&str; N],
        mut read: impl FnMut([Json; N]) -> T,
    ) -> Reading<Result<T, Vec<u8>>> {
        match stop {
            // After a lone quote, all the rest of the file can read as one value.
            Some(stop) if !self.has_lone_quote() => return Err(stop),
            _ => self.escape_name()?,
        }
        match if self.has_lone_quote() { Err(0) } else { self.try_fields(keys, &mut read)? } {
            Ok(value) => Ok(Ok(value)),
            Err(fault_at) => self.pass_over_event(fault_at).map(Err),
        }
    }

    /// In the next event, if another follows it.
    #[cold]
    fn has_lone_quote(&self) -> bool {
        static QUOTE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?s-u)\\.|""#));
        let ahead = &self.buffer[self.at..];
        NEXT_EVENT.find(ahead).is_some_and(|next| {
            QUOTE.find_iter(&ahead[..next.start()]).filter(|found| found.len() == 1).count() % 2
                == 1
        })
    }

    #[cold]
    fn escape_name(&mut self) -> Reading {
        while self.buffer.len() - self.at < REACH_BYTES {
            match self.refill() {
                Err(Stop::CutShort) => break,
                filled => filled?,
            }
        }
        let ahead = &self.buffer[self.at..];
        let event = &ahead[..NEXT_EVENT.find(ahead).map_or(ahead.len(), |next| next.start())];
        if let Some(name) = NAME.captures(event).and_then(|found| found.get(1)) {
            let escape = |&byte: &u8| {
                [b'\\', byte].into_iter().skip(usize::from(!matches!(byte, b'"' | b'\\')))
            };
            let (place, escaped) = (
                self.at + name.start()..self.at + name.end(),
                Vec::from_iter(name.as_bytes().iter().flat_map(escape)),
            );
            self.offset = self.offset.saturating_sub((escaped.len() - place.len()) as u64);
            self.buffer.splice(place, escaped);
        }
        Ok(())
    }

    #[cold]
    fn pass_over_event(&mut self, fault_at: usize) -> Reading<Vec<u8>> {
        let ahead = &self.buffer[self.at..];
        let Some(comma) = NEXT_EVENT.captures(ahead).and_then(|found| found.get(1)) else {
            return Err(self.refusal(Fault::Unexpected, self.at + fault_at));
        };
        let event = ahead[..comma.start()].to_vec();
        self.at += event.len();
        Ok(event)
    }
}
