use proptest::prelude::*;

use super::amd::Blocks;
use super::*;
use crate::catalogue::Library;

fn planned(
    architecture: &str,
    names: &[&str],
    most_per_pass: Option<usize>,
) -> Result<Plan, Error> {
    let catalogue = Library::load(&[]).unwrap().catalogue(architecture).unwrap();
    let names: Vec<_> = names.iter().map(|&name| name.into()).collect();
    plan(&catalogue, &names, &mut Blocks::new(&catalogue), Limits { replay: false, most_per_pass })
}

#[test]
fn every_amd_set_takes_as_few_passes_as_its_fullest_block_allows() {
    for architecture in ["gfx908", "gfx90a", "gfx942", "gfx950"] {
        let catalogue = Library::load(&[]).unwrap().catalogue(architecture).unwrap();
        let mut blocks = Blocks::new(&catalogue);
        for set in catalogue.sets() {
            let plan = planned(architecture, &[&set.name], None).unwrap();
            let runs: Vec<Vec<&str>> =
                plan.runs.iter().map(|run| run.iter().map(|name| &**name).collect()).collect();
            assert_eq!(plan.unavailable, [""; 0], "{architecture} {}", set.name);
            assert!(runs.iter().all(|run| blocks.passes(run) == Some(1)));
            assert_eq!(
                Some(runs.len()),
                blocks.passes(&packing::distinct(&runs)),
                "{architecture} {}",
                set.name
            );
        }
    }
}

#[test]
fn each_level_has_a_pass_of_its_own() {
    let plan =
        planned("gfx90a", &["SQ_LEVEL_WAVES_ACCUM", "SQ_INST_LEVEL_LDS_ACCUM", "SQ_WAVES"], None)
            .unwrap();
    assert_eq!(
        plan.runs,
        [vec!["SQ_LEVEL_WAVES_ACCUM", "SQ_WAVES"], vec!["SQ_INST_LEVEL_LDS_ACCUM"]]
    );
}

#[test]
fn a_ratio_keeps_its_parts_together_unless_they_cannot_fit() {
    let names = ["SQ_WAVES", "l2_hit_rate", "SQ_INSTS"];
    let plan = planned("gfx90a", &names, Some(2)).unwrap();
    assert_eq!(plan.runs, [["TCC_HIT_sum", "TCC_MISS_sum"], ["SQ_WAVES", "SQ_INSTS"]]);
    assert_eq!(plan.split, [""; 0]);
    assert_eq!(planned("gfx90a", &names, Some(1)).unwrap().split, ["l2_hit_rate"]);
}

#[test]
fn a_wrong_list_is_refused_with_near_names() {
    let refusal = |name| planned("gfx942", &[name], None).unwrap_err().to_string();
    assert!(refusal("speed-of-ligth").contains("did you mean speed-of-light?"));
    assert!(refusal("sq_waves").contains("did you mean SQ_WAVES"));
    assert!(refusal("zebra*").contains("zebra* is no set, metric or counter"));
    assert_eq!(planned("gfx942", &["launch_threads"], None), Err(Error::Empty));
}

proptest! {
    #[test]
    fn packing_loses_no_counter_and_wastes_no_pass(
        groups in prop::collection::vec(prop::collection::btree_set("[abc][0-9]", 1..5), 1..20),
        slots in 1..5usize,
    ) {
        let groups: Vec<Vec<&str>> = groups.iter().map(|group| group.iter().map(|name| &**name).collect()).collect();
        let fullest = |pass: &[&str]| {
            ['a', 'b', 'c'].map(|block| pass.iter().filter(|name| name.starts_with(block)).count()).into_iter().max().unwrap()
        };
        let passes = packing::pack(&groups, &[], &mut |pass| fullest(pass) <= slots);
        let all = packing::distinct(&groups);
        prop_assert!(passes.iter().all(|pass| fullest(pass) <= slots));
        prop_assert_eq!(packing::distinct(&passes).len(), all.len());
        prop_assert_eq!(passes.len(), fullest(&all).div_ceil(slots));
    }
}
