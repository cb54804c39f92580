//! Makes samples from a source that can only be asked how things stand.

use crate::{Sample, Session, Value, now_ns};

const AFTER_FAILURE: &str = "the read before this one failed";

#[derive(Clone, Copy)]
pub enum Reading {
    Level(f64),
    /// A count that only grows.
    Total(f64),
    /// Two such counts, of which the first is a percentage of the second.
    Share(f64, f64),
}

pub type Readings = Vec<Result<Reading, String>>;

struct Polled<F> {
    ask: F,
    last: Readings,
    last_ns: i64,
}

pub fn session(mut ask: impl FnMut() -> Readings + Send + 'static) -> Box<dyn Session> {
    Box::new(Polled { last: ask(), last_ns: now_ns(), ask })
}

fn value(before: &Result<Reading, String>, now: &Result<Reading, String>) -> Value {
    let growth = |before: f64, now: f64| match now - before {
        growth @ 0.0.. => Ok(growth),
        _ => Err("the counter went backwards".to_owned()),
    };
    match (before, now.clone()?) {
        (_, Reading::Level(level)) => Ok(level),
        (Ok(Reading::Total(before)), Reading::Total(now)) => growth(*before, now),
        (Ok(Reading::Share(part_before, whole_before)), Reading::Share(part, whole)) => {
            match (growth(*part_before, part)?, growth(*whole_before, whole)?) {
                (_, 0.0) => {
                    Err("the interval was too short for this counter. Sample less often".into())
                }
                (part, whole) => Ok(100.0 * part / whole),
            }
        }
        _ => Err(AFTER_FAILURE.into()),
    }
}

impl<F: FnMut() -> Readings + Send> Session for Polled<F> {
    fn read(&mut self) -> Result<Vec<Sample>, String> {
        let (readings, end_ns) = ((self.ask)(), now_ns());
        let values =
            self.last.iter().zip(&readings).map(|(before, now)| value(before, now)).collect();
        self.last = readings;
        Ok(vec![Sample { start_ns: std::mem::replace(&mut self.last_ns, end_ns), end_ns, values }])
    }
}

#[cfg(test)]
mod tests {
    use super::Reading::{Level, Share, Total};
    use super::*;

    #[test]
    fn totals_become_deltas_and_what_cannot_be_known_is_a_gap() {
        let failed = || Err("failed".to_owned());
        let mut script = [
            vec![Ok(Total(100.0)), Ok(Share(5.0, 10.0)), Ok(Level(1.0))],
            vec![Ok(Total(130.0)), Ok(Share(6.0, 14.0)), failed()],
            vec![failed(), Ok(Share(6.0, 14.0)), Ok(Level(3.0))],
            vec![Ok(Total(190.0)), Ok(Share(0.0, 1.0)), Ok(Level(0.0))],
        ]
        .into_iter();
        let mut session = session(move || script.next().unwrap());
        let mut next = || session.read().unwrap().remove(0).values;
        assert_eq!(next(), [Ok(30.0), Ok(25.0), Err("failed".into())]);
        assert!(
            matches!(&next()[..], [Err(_), Err(short), Ok(3.0)] if short.contains("too short"))
        );
        assert_eq!(
            next(),
            [Err(AFTER_FAILURE.into()), Err("the counter went backwards".into()), Ok(0.0)]
        );
    }
}
