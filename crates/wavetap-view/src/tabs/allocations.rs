//! What `allocations` knows: GPU memory over time, and who held it at the peak.

use serde_json::{Value, json};
use wavetap_attribution::Folding;
use wavetap_attribution::allocations::Allocations;
use wavetap_store::schema::allocations;

use super::own_caveats;
use crate::{Result, Viewer};

/// The fullest ones.
const MOST_POOLS: usize = 32;
const MOST_HOLDERS: usize = 200;

/// Null if the recording has no allocations.
pub fn of(viewer: &Viewer) -> Result<Value> {
    let read = || -> wavetap_attribution::Result<Value> {
        if !viewer.recording.has_rows(&allocations::TABLE) {
            return Ok(Value::Null);
        }
        let Allocations { mut pools, caveats, .. } =
            Allocations::of(&viewer.recording, &Folding::default(), None)?;
        let pool_count = pools.len();
        pools.truncate(MOST_POOLS);
        for pool in &mut pools {
            let growth = pool.growth.iter_mut().map(|growth| &mut growth.holders);
            let failures = pool.out_of_memory.iter_mut().map(|failure| &mut failure.holders);
            let lists = growth.chain(failures).chain([&mut pool.holders]);
            lists.for_each(|holders| holders.truncate(MOST_HOLDERS));
        }
        Ok(
            json!({ "pools": pools, "pool_count": pool_count, "caveats": own_caveats(viewer, &caveats) }),
        )
    };
    viewer.allocations.get(read).cloned()
}
