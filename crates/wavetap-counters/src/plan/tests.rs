use proptest::prelude::*;

use super::amd::{Blocks, Definition, Definitions, Recipe};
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

/// A rocprofv3 that has these, each with an expression or else as an event of its block.
fn installed(architecture: &str, counters: &[(&str, &str)]) -> Definitions {
    let definition = |&(name, expression): &(&str, &str)| {
        let recipe = match expression {
            "" => Recipe::Event { block: name.split('_').next().unwrap().into(), event: 1 },
            _ => Recipe::Expression(expression.into()),
        };
        (name.to_owned(), Definition { recipe, description: String::new() })
    };
    Definitions::new(architecture, counters.iter().map(definition).collect())
}

#[test]
fn a_derived_counter_takes_the_registers_of_its_parts() {
    let definitions = [
        ("TA_A", ""),
        ("TA_B", ""),
        ("TA_C", ""),
        ("SQ_LEVEL_X", ""),
        ("SQ_LEVEL_Y", ""),
        ("Inner", "reduce(TA_B,max)/simd_count"),
        ("Outer", "100*Inner/TA_A_sum+Outer"),
        ("LatencyX", "reduce(accumulate(SQ_LEVEL_X, HIGH_RES),sum)"),
    ];
    let catalogue = Library::load(&[]).unwrap().catalogue("gfx1100").unwrap();
    let mut blocks = Blocks::new(&catalogue).defined_by(installed("gfx1100", &definitions));
    for (list, passes) in [
        ("Outer TA_A TA_B_sum", Some(1)),
        ("Outer TA_C", Some(2)),
        ("Outer:device=0 TA_C:device=1", Some(1)),
        ("Outer:device=1 TA_C", Some(2)),
        ("LatencyX SQ_LEVEL_Y", Some(1)),
        ("LatencyX SQ_LEVEL_Y_ACCUM", Some(2)),
        ("Outer Undefined", Some(1)),
        ("TA_A:device=x", None),
        ("TA_A[0]", None),
    ] {
        assert_eq!(blocks.passes(&Vec::from_iter(list.split(' '))), passes, "{list}");
    }
}

#[test]
fn without_definitions_a_derived_counter_has_a_pass_of_its_own() {
    let names = ["FETCH_SIZE", "SQ_WAVES", "VALUBusy", "TCC_HIT[0]", "TCC_HIT_sum"];
    let runs = planned("gfx942", &names, None).unwrap().runs;
    assert_eq!(
        runs,
        [vec!["FETCH_SIZE"], vec!["SQ_WAVES", "TCC_HIT[0]", "TCC_HIT_sum"], vec!["VALUBusy"]]
    );
}

#[test]
fn only_what_rocprofv3_is_known_to_lack_is_defined_for_it() {
    let wanted = ["TCC_REQ_sum", "SQ_INSTS", "SQ_LEVEL_WAVES_ACCUM", "SQ_NO_SUCH_sum"];
    let added = |has: &[_]| Vec::from_iter(installed("gfx908", has).additions(wanted).into_keys());
    assert_eq!(
        added(&[("SQ_INSTS", "")]),
        ["SQ_LEVEL_WAVES", "SQ_LEVEL_WAVES_ACCUM", "TCC_REQ", "TCC_REQ_sum"]
    );
    assert_eq!(added(&[]), ["SQ_LEVEL_WAVES_ACCUM"]);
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
