//! Which dispatches were inspected, and how fully.

use std::collections::BTreeMap;

use serde::Serialize;
use wavetap_store::Recording;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{Coverage, Word, memory_dispatches};

use crate::{DispatchKey, Result};

#[derive(Clone, Debug, Serialize)]
pub struct Dispatch {
    pub process: i64,
    pub dispatch_id: i64,
    pub kernel: String,
    /// The model that it was recorded under.
    #[serde(skip)]
    pub(crate) model: String,
    pub simulator: Option<String>,
    pub coverage: Word<Coverage>,
    /// What was not seen.
    pub reason: Option<String>,
    pub first_block: Option<i64>,
    pub last_block: Option<i64>,
    /// How many of its `blocks` were inspected. Both are null unless wavetap chose only some.
    pub sampled_blocks: Option<i64>,
    pub blocks: Option<i64>,
}

impl Dispatch {
    pub fn key(&self) -> DispatchKey {
        (self.process, self.dispatch_id)
    }

    /// The part of its blocks that was sampled, or else 1.
    pub fn share(&self) -> f64 {
        let sample = self
            .sampled_blocks
            .zip(self.blocks)
            .filter(|(sampled, all)| (1..*all).contains(sampled));
        sample.map_or(1.0, |(sampled, all)| sampled as f64 / all as f64)
    }

    pub fn is_fully_covered(&self) -> bool {
        self.coverage == Coverage::Full
    }
}

/// In the order of their keys.
pub(crate) fn read(recording: &Recording) -> Result<Vec<Dispatch>> {
    let mut dispatches = BTreeMap::new();
    for batch in recording.scan(&memory_dispatches::TABLE, |_| true)? {
        let batch = batch?;
        let columns = memory_dispatches::Columns(&batch);
        for row in 0..batch.num_rows() {
            let dispatch = Dispatch {
                process: columns.process().value(row),
                dispatch_id: columns.dispatch_id().value(row),
                kernel: columns.kernel().value(row).into(),
                model: columns.model().value(row).into(),
                simulator: columns.simulator().get(row).map(Into::into),
                coverage: columns.coverage().value(row),
                reason: columns.reason().get(row).map(Into::into),
                first_block: columns.first_block().get(row),
                last_block: columns.last_block().get(row),
                sampled_blocks: columns.sampled_blocks().get(row),
                blocks: columns.blocks().get(row),
            };
            dispatches.insert(dispatch.key(), dispatch);
        }
    }
    Ok(dispatches.into_values().collect())
}
