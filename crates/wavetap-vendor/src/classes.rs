//! Sorts an API's functions by their names.

use wavetap_wire::matches_pattern;
use wavetap_wire::record::Effect;

/// Patterns, the effect of the functions that they match, and whether those are recorded by default:
/// the ones that launch, copy, allocate or wait are.
pub type Class = (&'static [&'static str], Effect, bool);

/// The first class that matches decides.
pub fn classify(classes: &[Class], name: &str) -> (Effect, bool) {
    let class = classes
        .iter()
        .find(|(patterns, ..)| patterns.iter().any(|pattern| matches_pattern(pattern, name)));
    class.map_or((Effect::Nothing, false), |&(_, effect, by_default)| (effect, by_default))
}

/// The words of a list, whose comment lines begin with `#`.
pub fn words(list: &'static str) -> impl Iterator<Item = &'static str> {
    list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
}
