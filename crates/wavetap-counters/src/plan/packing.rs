//! Packs counters into passes. A pass is a whole run of the program, so having few comes first. Then
//! comes keeping a metric's counters together, since a ratio across two runs mixes two executions.

type Counters<'a> = Vec<&'a str>;
type Fits<'a, 'b> = &'b mut dyn FnMut(&[&'a str]) -> bool;

pub fn distinct<'a: 'b, 'b>(groups: impl IntoIterator<Item = &'b Counters<'a>>) -> Counters<'a> {
    groups.into_iter().fold(Vec::new(), |all, group| union(&all, group))
}

fn union<'a>(pass: &[&'a str], group: &[&'a str]) -> Counters<'a> {
    pass.iter().chain(group.iter().filter(|counter| !pass.contains(counter))).copied().collect()
}

pub fn is_split(group: &[&str], passes: &[Counters]) -> bool {
    !passes.iter().any(|pass| group.iter().all(|counter| pass.contains(counter)))
}

/// Each counter must fit a pass on its own. The `bulky` are placed first, while there is room for them.
pub fn pack<'a>(
    groups: &[Counters<'a>],
    bulky: &[&'a str],
    fits: Fits<'a, '_>,
) -> Vec<Counters<'a>> {
    let all = distinct(groups);
    if fits(&all) {
        return vec![all];
    }
    let all = union(bulky, &all);
    let mut tightest = Vec::new();
    place_singly(&all, &mut tightest, fits);

    let mut largest_first: Vec<_> = groups.iter().collect();
    largest_first.sort_by_key(|group| std::cmp::Reverse(group.len()));
    let mut together = Vec::new();
    for group in largest_first {
        place(group, &mut together, tightest.len(), fits);
    }
    place_singly(&all, &mut together, fits);

    let mut passes = if together.len() <= tightest.len() { together } else { tightest };
    let most = passes.len();
    // Spare room takes second copies, which complete more groups.
    groups.iter().for_each(|group| place(group, &mut passes, most, fits));
    passes
}

fn place_singly<'a>(counters: &[&'a str], passes: &mut Vec<Counters<'a>>, fits: Fits<'a, '_>) {
    counters.iter().for_each(|&counter| place(&[counter], passes, usize::MAX, fits));
}

/// Puts the whole group in one of at most `most` passes, if any has room.
fn place<'a>(group: &[&'a str], passes: &mut Vec<Counters<'a>>, most: usize, fits: Fits<'a, '_>) {
    if !is_split(group, passes) {
        return;
    }
    let mut options: Vec<_> = passes.iter().map(|pass| union(pass, group)).enumerate().collect();
    options.sort_by_key(|(index, grown)| grown.len() - passes[*index].len());
    match options.into_iter().find(|(_, grown)| fits(grown)) {
        Some((index, grown)) => passes[index] = grown,
        None if passes.len() < most && fits(group) => passes.push(group.to_vec()),
        None => {}
    }
}
