//! Finds names: by pattern, and by what a mistyped one may have meant.

pub use wavetap_wire::matches_pattern as matches;

const SUGGESTIONS: usize = 3;
const LEAST_LIKENESS: f64 = 0.6;

/// The few of `known` that are most like `name`, best first.
pub fn near_names<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let name = name.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let likeness = strsim::normalized_damerau_levenshtein(&name, &candidate);
        let is_part = name.len() > 2 && candidate.contains(&name);
        if is_part { LEAST_LIKENESS + likeness * (1.0 - LEAST_LIKENESS) } else { likeness }
    };
    let mut near: Vec<_> = known.into_iter().map(|known| (likeness(known), known)).collect();
    near.retain(|(likeness, _)| *likeness >= LEAST_LIKENESS);
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup();
    near.into_iter().take(SUGGESTIONS).map(|(_, known)| known).collect()
}

/// `; did you mean A or B?`, or nothing if no name is near.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match &near_names(name, known)[..] {
        [] => String::new(),
        [only] => format!("; did you mean {only}?"),
        [most @ .., last] => format!("; did you mean {} or {last}?", most.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name, expected) in [
            ("sm_*", "sm_90", true),
            ("*", "", true),
            ("l2_*_rate", "l2_hit_rate", true),
            ("*hit*", "l2_hit_rate", true),
            ("gfx90", "gfx90a", false),
            ("ab*ba", "aba", false),
        ] {
            assert_eq!(matches(pattern, name), expected, "{pattern} {name}");
        }
    }

    #[test]
    fn slips_and_parts_of_names_are_recognised() {
        let known = ["SQ_WAVES", "SQ_INSTS", "dram__bytes_read.sum", "l2_hit_rate"];
        assert_eq!(near_names("sq_wavse", known), ["SQ_WAVES"]);
        assert_eq!(did_you_mean("bytes_read", known), "; did you mean dram__bytes_read.sum?");
        assert_eq!(did_you_mean("zebra", known), "");
    }
}
