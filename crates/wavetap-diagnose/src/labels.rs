//! Short names for kernels that still tell them apart.

use foldhash::HashMap;
use wavetap_analysis::names;

/// As many as a table's column has room for.
pub const NAME_CHARS: usize = 58;

/// A template's name with its arguments, which may be all that tells it from another, if that fits.
fn with_arguments(name: &str) -> Option<&str> {
    let name = name.strip_prefix("void ").unwrap_or(name);
    Some(&name[..=name.rfind(">(")?]).filter(|name| name.chars().count() <= NAME_CHARS)
}

/// One for each of `full`, cut after `chars`. Those that would be alike are numbered.
pub fn distinct(full: &[&str], chars: usize) -> Vec<String> {
    let fit = |name: &str| {
        name.char_indices().nth(chars).map_or(name.into(), |(end, _)| format!("{}…", &name[..end]))
    };
    let mut uses = HashMap::<String, usize>::default();
    let labels = full.iter().zip(names::shorten(full)).map(|(full, short)| {
        let short = fit(with_arguments(full).unwrap_or(&short));
        match *uses.entry(short.clone()).and_modify(|uses| *uses += 1).or_insert(1) {
            1 => short,
            nth => format!("{short} ({nth})"),
        }
    });
    labels.collect()
}
