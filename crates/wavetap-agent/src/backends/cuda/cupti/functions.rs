//! Which of CUDA's functions are traced.

use wavetap_vendor::cupti::{Api, Cupti, FUNCTION_ID_LIMIT, functions};
use wavetap_wire::ApiFilter;
use wavetap_wire::record::{Domain, Effect};

use crate::link::{self, IdSpace};

const CANARY: &str = "cuDriverGetVersion";
/// The id of a made-up function, which launches one node of a graph.
pub const NODE_LAUNCH: u32 = 2 * FUNCTION_ID_LIMIT;

#[derive(Clone, Copy)]
pub struct Traced {
    pub id: u16,
    pub shown: bool,
    pub effect: Effect,
    pub allocates_managed: bool,
}

pub struct Functions {
    /// By `index`, the functions that are traced.
    traced: Vec<Option<Traced>>,
    /// The driver function that the agent calls to see whether CUPTI still serves it.
    pub canary: Option<u32>,
}

fn index(api: Api, id: u32) -> u32 {
    if api == Api::Driver { id } else { FUNCTION_ID_LIMIT + id }
}

/// Tells the collector the names of the functions that the filter wants. Those that issue work are
/// traced even if it does not, since they tie the work to its thread and ranges.
pub fn define(cupti: &Cupti, filter: &ApiFilter, ids: IdSpace) -> Functions {
    let mut all = Functions { traced: vec![None; 2 * FUNCTION_ID_LIMIT as usize], canary: None };
    for (api, domain) in [(Api::Driver, Domain::CudaDriver), (Api::Runtime, Domain::CudaRuntime)] {
        for (id, name) in cupti.function_names(api) {
            let (effect, by_default) = functions::classify(name);
            let shown = filter.wants(name, by_default);
            let allocates_managed = name.ends_with("llocManaged");
            if shown || effect != Effect::Nothing || allocates_managed {
                let traced =
                    Traced { id: ids.small(index(api, id)), shown, effect, allocates_managed };
                link::define_function(traced.id, domain, name, shown);
                all.traced[index(api, id) as usize] = Some(traced);
            }
            if name == CANARY {
                all.canary = Some(id);
            }
        }
    }
    link::define_function(ids.small(NODE_LAUNCH), Domain::CudaDriver, "node", false);
    all
}

impl Functions {
    pub fn is_needed(&self, api: Api, id: u32) -> bool {
        self.get(api, id).is_some() || api == Api::Driver && self.canary == Some(id)
    }

    pub fn get(&self, api: Api, id: u32) -> Option<Traced> {
        (id < FUNCTION_ID_LIMIT).then(|| self.traced[index(api, id) as usize])?
    }
}
