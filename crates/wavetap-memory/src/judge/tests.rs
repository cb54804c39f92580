use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;

fn cost(model: &str, space: Space, bytes: u64, address: impl Fn(u64) -> Option<u64>) -> (u64, u64) {
    let model = Model::named(model).unwrap();
    let lanes: Vec<_> = (0..model.lanes as u64).map(address).collect();
    let Cost { needed, used } = model.judge(Request { space, bytes, is_load: true, lanes: &lanes });
    (needed, used)
}

#[test]
fn amd_bank_conflicts_follow_its_lane_groups() {
    for model in ["gfx908", "gfx90a", "gfx942"] {
        for (bytes, stride, conflicts) in [
            (4, 0, 0),
            (4, 4, 0),
            (4, 8, 2),
            (4, 128, 62),
            (4, 132, 0),
            (8, 8, 0),
            (8, 16, 4),
            (16, 16, 0),
            (16, 32, 8),
            (16, 128, 56),
        ] {
            let (needed, used) = cost(model, Space::Shared, bytes, |lane| Some(lane * stride));
            assert_eq!(used - needed, conflicts, "{model}: {bytes} bytes, {stride} apart");
        }
    }
}

#[test]
fn nvidia_serves_wide_shared_accesses_by_half_and_quarter_warps() {
    for (bytes, stride, passes) in [
        (1, 1, (1, 1)),
        (4, 0, (1, 1)),
        (4, 128, (1, 32)),
        (4, 132, (1, 1)),
        (8, 8, (2, 2)),
        (8, 16, (2, 4)),
        (16, 16, (4, 4)),
        (16, 128, (4, 32)),
    ] {
        assert_eq!(cost("nvidia", Space::Shared, bytes, |lane| Some(lane * stride)), passes);
    }
}

#[test]
fn global_accesses_count_each_models_lines() {
    for (model, unit, stride_8, misaligned) in [
        ("nvidia", (4, 4), (4, 32), (4, 5)),
        ("gfx908", (4, 4), (4, 32), (4, 5)),
        ("gfx90a", (2, 2), (2, 16), (2, 3)),
        ("gfx942", (2, 2), (2, 16), (2, 3)),
    ] {
        assert_eq!(cost(model, Space::Global, 4, |lane| Some(lane * 4)), unit);
        assert_eq!(cost(model, Space::Global, 4, |lane| Some(lane * 32)), stride_8);
        assert_eq!(cost(model, Space::Global, 4, |lane| Some(lane * 4 + 4)), misaligned);
    }
}

#[test]
fn a_broadcast_needs_only_its_distinct_bytes() {
    assert_eq!(cost("gfx90a", Space::Global, 16, |_| Some(4096)), (1, 1));
    assert_eq!(cost("gfx90a", Space::Global, 4, |lane| Some(lane % 2 * 4096)), (1, 2));
}

#[test]
fn inactive_lanes_cost_nothing() {
    let first_eight = |lane| (lane < 8).then_some(lane * 4);
    assert_eq!(cost("nvidia", Space::Global, 4, first_eight), (1, 1));
    assert_eq!(cost("gfx90a", Space::Shared, 4, first_eight), (1, 1));
    assert_eq!(cost("nvidia", Space::Shared, 4, |_| None), (0, 0));
}

#[test]
fn local_memory_is_coalesced_when_lanes_use_the_same_offset() {
    assert_eq!(cost("nvidia", Space::Local, 4, |_| Some(12)), (4, 4));
    assert_eq!(cost("nvidia", Space::Local, 16, |_| Some(16)), (16, 16));
    assert_eq!(cost("nvidia", Space::Local, 4, |lane| Some(lane * 4)), (4, 32));
}

#[test]
fn the_last_addresses_do_not_overflow() {
    for space in [Space::Global, Space::Shared, Space::Local] {
        let (needed, used) = cost("nvidia", space, 16, |lane| Some(u64::MAX - lane));
        assert!(needed <= used, "{space:?}");
    }
}

/// The group that serves a lane, worked out without `models.toml`.
fn naive_group(model: &Model, Request { bytes, is_load, .. }: Request, lane: u64) -> (u64, u64) {
    let (half, quad, is_newest) = (lane / 32, lane as usize % 32 / 4, model.name == "gfx950");
    match bytes {
        ..=4 => (half, 32),
        5..=8 if is_newest && is_load => (half, 64),
        5..=8 => (lane / 16, 32),
        _ if model.name == "nvidia" || !is_load => (lane / 8, 32),
        13.. if is_newest => (half * 2 + [0, 1, 1, 0, 1, 0, 0, 1][quad], 64),
        _ => (half * 4 + [0, 1, 2, 3, 1, 0, 3, 2][quad], 32),
    }
}

/// The definitions, byte by byte.
fn naive(model: &Model, request: Request) -> Cost {
    let touched = request.active().flat_map(|(lane, address)| {
        (address..address + request.bytes).map(move |byte| (lane as u64, byte))
    });
    if request.space == Space::Shared {
        let words: BTreeSet<_> =
            touched.map(|(lane, byte)| (naive_group(model, request, lane).0, byte / 4)).collect();
        let (mut cost, (_, count)) = (Cost::default(), naive_group(model, request, 0));
        for group in 0..8 {
            let banks: Vec<_> =
                words.iter().filter(|word| word.0 == group).map(|word| word.1 % count).collect();
            let depth = |bank| banks.iter().filter(|&&other| other == bank).count() as u64;
            cost.needed += (banks.len() as u64).div_ceil(count);
            cost.used += (0..count).map(depth).max().unwrap();
        }
        return cost;
    }
    let place = |(lane, byte)| match request.space {
        Space::Local => byte / 4 * 4 * model.lanes as u64 + lane * 4 + byte % 4,
        _ => byte,
    };
    let bytes: BTreeSet<u64> = touched.map(place).collect();
    let lines: BTreeSet<_> = bytes.iter().map(|byte| byte / model.line_bytes).collect();
    Cost { needed: (bytes.len() as u64).div_ceil(model.line_bytes), used: lines.len() as u64 }
}

proptest! {
    #[test]
    fn every_model_agrees_with_a_naive_reference(
        space in prop::sample::select(&[Space::Global, Space::Shared, Space::Local]),
        bytes in 1..=MAX_ACCESS_BYTES,
        is_load: bool,
        base in 0..300u64,
        scale in prop::sample::select(&[0u64, 1, 4, 16, 128, 132]),
        slots in prop::collection::vec(prop::option::weighted(0.8, 0..80u64), 64),
    ) {
        let lanes: Vec<_> = slots.iter().map(|slot| slot.map(|slot| base + slot * scale)).collect();
        for model in Model::all() {
            let request = Request { space, bytes, is_load, lanes: &lanes[..model.lanes] };
            let cost = model.judge(request);
            prop_assert_eq!(cost, naive(model, request), "{}", model.name);
            prop_assert!(cost.needed <= cost.used);
        }
    }
}
