//! Words the choice of kernels as rocprofv3's flags.

use std::ops::RangeInclusive;

use wavetap_collect::{COLLECTIVES, Choice};

/// rocprofv3 keeps a set of every chosen launch's number, and a copy of it for each kernel that is loaded.
const MOST_LISTED_LAUNCHES: u64 = 1_000;

pub struct Chosen {
    pub flags: Vec<String>,
    /// Too many for rocprofv3, which then counts them all. The import keeps only these.
    pub launches_to_keep: Vec<RangeInclusive<u64>>,
}

/// Matches what the summary takes for a collective. C++'s patterns have no flag for ignoring case.
fn collectives() -> String {
    let pattern = |part: &str| {
        let either_case = |c: char| match c.is_ascii_lowercase() {
            true => format!("[{}{c}]", c.to_ascii_uppercase()),
            false => c.into(),
        };
        // The short ones turn up by chance inside words, as in `asyncClear`.
        let start = if part.ends_with("ccl") { "(^|[^A-Za-z])" } else { "" };
        start.to_owned() + &String::from_iter(part.chars().map(either_case))
    };
    COLLECTIVES.map(pattern).join("|")
}

/// The first thing in it that C++ would refuse, which ends the program, or would read another way.
fn foreign_syntax(pattern: &str) -> Option<&str> {
    let mut at = 0;
    while let Some(rest) = pattern.get(at..).filter(|rest| !rest.is_empty()) {
        match rest.as_bytes() {
            [b'\\', b'p' | b'P' | b'A' | b'z' | b'<' | b'>', ..] => return Some(&rest[..2]),
            [b'(', b'?', next, ..] if *next != b':' => return rest.get(..3),
            [b'\\', b'\\' | b'(', ..] => at += 2,
            _ => at += rest.chars().next().map_or(1, char::len_utf8),
        }
    }
    None
}

impl Chosen {
    pub fn of(choice: &Choice) -> Result<Self, String> {
        if choice.range.is_some() {
            return Err(
                "rocprofv3 cannot choose kernels by marker range. Use --kernels and --launches instead of --range".into(),
            );
        }
        let mut patterns = choice.kernels.iter().chain(&choice.excluded_kernels);
        if let Some((pattern, part)) =
            patterns.find_map(|it| Some((it, foreign_syntax(it.as_str())?)))
        {
            return Err(format!(
                "rocprofv3 reads `{pattern}` as a C++ regular expression, which has no `{part}`. Write it without; for either case, write [Gg]emm"
            ));
        }
        let excluded = choice.excluded_kernels.iter().map(|pattern| format!("|{pattern}"));
        // Joined to its flag, a pattern that starts with a hyphen is not taken for another.
        let mut flags = vec![format!(
            "--kernel-exclude-regex={}{}",
            collectives(),
            String::from_iter(excluded)
        )];
        flags.extend(choice.kernels.iter().map(|it| format!("--kernel-include-regex={it}")));

        let lengths = choice.launches.iter().map(|it| it.end().saturating_sub(*it.start()));
        let listed = lengths.fold(choice.launches.len() as u64, u64::saturating_add);
        if listed > MOST_LISTED_LAUNCHES {
            return Ok(Self { flags, launches_to_keep: choice.launches.clone() });
        }
        flags.extend((listed > 0).then(|| "--kernel-iteration-range".into()));
        flags.extend(choice.launches.iter().map(|it| format!("[{}-{}]", it.start(), it.end())));
        Ok(Self { flags, launches_to_keep: Vec::new() })
    }
}
