//! How fully `--memory` saw the launches that it inspected.

use std::collections::{BTreeMap, BTreeSet};

use wavetap_base::words::{counted, some_listed};
use wavetap_base::{names, units};
use wavetap_store::RecordBatch;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{Coverage, Word, memory_dispatches};

use crate::{Caveat, CaveatKind};

const NAMES_LISTED: usize = 3;

pub struct Inspection<'a> {
    pub kernel: &'a str,
    pub coverage: Word<Coverage>,
    /// What was not seen.
    pub reason: Option<&'a str>,
    /// The first and the last that were inspected, if not all were.
    pub blocks: [Option<i64>; 2],
    /// How many blocks were inspected and how many there are, if wavetap chose only some.
    pub sample: Option<(i64, i64)>,
}

#[derive(Default)]
pub struct Inspections {
    /// Launches and their kernels, by whether any access was seen, and by the reason.
    unseen: BTreeMap<(bool, String), (u64, BTreeSet<String>)>,
    blocks: BTreeSet<[Option<i64>; 2]>,
    sampled_launches: u64,
    /// Of those launches: the blocks that were inspected, and all of them.
    sampled_blocks: [u64; 2],
}

impl Inspections {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn add(&mut self, inspection: Inspection) {
        self.blocks.insert(inspection.blocks);
        if let Some((sampled, all)) = inspection.sample {
            self.sampled_launches += 1;
            let [own_sampled, own_all] = self.sampled_blocks;
            self.sampled_blocks =
                [own_sampled.saturating_add_signed(sampled), own_all.saturating_add_signed(all)];
        }
        if inspection.coverage != Coverage::Full {
            let reason = inspection.reason.unwrap_or("no reason was recorded");
            let key =
                (inspection.coverage == Coverage::Partial, reason.trim_end_matches('.').into());
            let (launches, kernels) = self.unseen.entry(key).or_default();
            *launches += 1;
            kernels.insert(inspection.kernel.into());
        }
    }

    pub(crate) fn add_rows(&mut self, batch: &RecordBatch) {
        let rows = memory_dispatches::Columns(batch);
        let (kernel, coverage, reason) = (rows.kernel(), rows.coverage(), rows.reason());
        for row in 0..batch.num_rows() {
            self.add(Inspection {
                kernel: kernel.value(row),
                coverage: coverage.value(row),
                reason: reason.get(row),
                blocks: [rows.first_block().get(row), rows.last_block().get(row)],
                sample: rows.sampled_blocks().get(row).zip(rows.blocks().get(row)),
            });
        }
    }

    pub(crate) fn caveats(&self) -> impl Iterator<Item = Caveat> {
        let unseen = self.unseen.iter().map(|((is_partial, reason), (launches, kernels))| {
            let extent = if *is_partial { "Only partly covered" } else { "Not covered" };
            let kernels = names::shorten(&Vec::from_iter(kernels.iter().map(String::as_str)));
            CaveatKind::UnseenAccesses.says(format!(
                "{extent}: {reason}. This concerns {} of {}.",
                counted(*launches, "launch"),
                some_listed(kernels, NAMES_LISTED)
            ))
        });
        let blocks = self.blocks.iter().filter_map(|blocks| match blocks {
            [None, None] => None,
            [first, Some(last)] => Some(format!("{} to {last}", first.unwrap_or(0))),
            [Some(first), None] => Some(format!("from {first} on")),
        });
        let inspected = |blocks| format!("Only blocks {blocks} were inspected.");
        let sampled = (self.sampled_launches > 0).then(|| {
            let [sampled, all] = self.sampled_blocks.map(units::count);
            format!(
                "In {}, only a sample of the blocks was inspected ({sampled} of {all}), and the counts are that \
                 sample's. Choose the blocks yourself with `record --blocks`.",
                counted(self.sampled_launches, "launch")
            )
        });
        unseen.chain(
            blocks.map(inspected).chain(sampled).map(|text| CaveatKind::SomeBlocks.says(text)),
        )
    }
}
