//! Instructions that are in no table. All that they might write becomes unknown.

use wavetap_vocabulary::Space;

use crate::machine::{Gap, Step};
use crate::syntax::{Operand, Syntax};

/// They may write a register that they do not name, or change the flow.
const UNFOLLOWABLE: [&str; 9] = [
    "s_cbranch",
    "s_movrel",
    "s_rfe",
    "s_set",
    "s_endpgm",
    "s_sendmsg",
    "ds_gws",
    "v_movrel",
    "v_swaprel",
];
const WITH_TWO_RESULTS: [&str; 5] = ["_co_", "v_div_scale", "v_mad_u64", "v_mad_i64", "swap"];
const MEMORY_FAMILIES: [&str; 10] = [
    "global_",
    "flat_",
    "scratch_",
    "buffer_",
    "tbuffer_",
    "image_",
    "ds_",
    "s_store",
    "s_atomic",
    "s_buffer_",
];

pub fn decode(syntax: &mut Syntax) -> Step {
    let (mnemonic, operands) = (syntax.mnemonic, syntax.operands());
    let begins = |families: &[&str]| families.iter().any(|family| mnemonic.starts_with(family));
    let has = |parts: &[&str]| parts.iter().any(|part| mnemonic.contains(part));
    let gap = Gap::Instruction(mnemonic.into());
    if begins(&UNFOLLOWABLE) {
        return Box::new(move |wave, machine| machine.lose(wave, gap.clone()));
    }

    let is_access = begins(&MEMORY_FAMILIES);
    let only_loads = has(&["_load", "_read", "_sample", "_get_"]);
    let only_stores = has(&["_store", "_write"]) && is_access;
    let named = if only_stores { 0 } else { 1 + usize::from(has(&WITH_TWO_RESULTS)) };
    let mut results: Vec<_> = operands.into_iter().take(named).collect();
    results.extend(has(&["v_cmpx", "exec"]).then_some(Operand::EXEC));
    let mut spoilt = match mnemonic.split('_').next() {
        _ if !is_access || only_loads => vec![],
        Some("ds") => vec![Space::Shared],
        _ => vec![Space::Global, Space::Shared, Space::Local],
    };
    spoilt.extend((syntax.take_flag("lds") || has(&["_lds"])).then_some(Space::Shared));
    let is_scalar = begins(&["s_"]);
    Box::new(move |wave, machine| {
        if wave.indexed != 0 {
            return machine.lose(wave, gap.clone());
        }
        results.iter().for_each(|&result| wave.forget(result));
        wave.condition = wave.condition.filter(|_| !is_scalar);
        if is_access && (is_scalar || wave.exec().possibly_set() != 0) {
            spoilt.iter().for_each(|&space| machine.spoil(wave, space));
            machine.gaps.insert(gap.clone());
        }
    })
}
