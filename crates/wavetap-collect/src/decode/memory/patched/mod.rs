//! Puts together what patched CUDA kernels counted, and finds the source lines.

mod unpatchable;

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use wavetap_base::text;
use wavetap_symbols::Module;
use wavetap_wire::record::{
    AccessKind, Finding, InspectionEnds, Instruction, LoggedAccess, PageTally, SiteTallies, Space,
    UNKNOWN,
};

use super::inspection::{Access, Inspection, NVIDIA_MODEL, Site, Tally, shown_name};
use super::modules::{Image, Modules};
use crate::decode::definitions::Definitions;

const UNREADABLE: &str = "a module's code could not be read, so it has no source lines, and may hold \
                          instructions that cannot be patched";

#[derive(Default)]
struct Launch {
    inspection: Inspection,
    /// By the device's slot, the place in the inspection's sites.
    sites: HashMap<u32, usize>,
    /// Each site's function, as the module spells it.
    symbols: Vec<Option<Rc<str>>>,
}

struct Ended {
    ends: InspectionEnds,
    kernel: Rc<str>,
    launch: Launch,
}

#[derive(Default)]
pub struct Patched {
    launches: HashMap<u64, Launch>,
    ended: Vec<Ended>,
}

fn items<T: bytemuck::Pod>(tail: &[u8]) -> impl Iterator<Item = T> {
    tail.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

impl Patched {
    /// `None` means that the record made no sense.
    #[cold]
    pub fn read(&mut self, finding: Finding, definitions: &mut Definitions) -> Option<()> {
        match finding {
            Finding::SiteTallies(site, example) => self
                .launches
                .entry(site.correlation)
                .or_default()
                .add_site(site, example, definitions)?,
            Finding::PageTallies(of, pages) => {
                let launch = self.launches.entry(of.correlation).or_default();
                launch.inspection.pages.extend(items::<PageTally>(pages))
            }
            Finding::LoggedAccesses(of, accesses) => {
                let launch = self.launches.get_mut(&of.correlation)?;
                for LoggedAccess { address, block, thread, slot } in items(accesses) {
                    let site = *launch.sites.get(&slot)?;
                    launch.inspection.accesses.push(Access { site, block, thread, address });
                }
            }
            Finding::InspectionEnds(ends, missed) => {
                let mut launch = self.launches.remove(&ends.correlation).unwrap_or_default();
                launch
                    .inspection
                    .missed
                    .extend((!missed.is_empty()).then(|| text::of_bytes(missed).into()));
                self.ended.push(Ended { ends, kernel: definitions.text(ends.function), launch });
            }
        }
        Some(())
    }

    /// By correlation id. With `all`, none waits any longer for its module.
    pub fn take_finished(&mut self, all: bool, modules: &Modules) -> Vec<(u64, Inspection)> {
        let is_ready = |ended: &mut Ended| all || !modules.is_awaited(ended.ends.module);
        let finish = |Ended { ends, kernel, mut launch }| {
            match modules.get(ends.module) {
                Some(Image::Nvidia(module)) => launch.add_code(module, &kernel),
                _ if ends.module != 0 => launch.inspection.missed.push(UNREADABLE.into()),
                _ => {}
            }
            (ends.correlation, launch.inspection)
        };
        self.ended.extract_if(.., is_ready).map(finish).collect()
    }
}

impl Launch {
    fn add_site(
        &mut self,
        site: SiteTallies,
        example: &[u8],
        definitions: &mut Definitions,
    ) -> Option<()> {
        let Inspection { sites, tallies, .. } = &mut self.inspection;
        let function = (site.function != 0).then(|| definitions.text(site.function));
        let index = sites.len();
        sites.push(Site {
            function: function.as_deref().map(shown_name),
            offset: Some(site.offset).filter(|&offset| offset != UNKNOWN),
            location: None,
            space: Space::from_code(site.space.into())?,
            kind: AccessKind::from_code(site.kind.into())?,
            instruction: Instruction::from_code(site.instruction.into())?,
            bytes: site.bytes.into(),
        });
        self.symbols.push(function);
        self.sites.insert(site.slot, index);
        let lanes = (0..u32::BITS).zip(items::<u64>(example));
        tallies.push(Tally {
            site: index,
            model: NVIDIA_MODEL.into(),
            requests: site.requests,
            lanes: site.lanes,
            needed: site.needed,
            used: site.used,
            example: lanes
                .map(|(lane, address)| (site.example_lanes >> lane & 1 != 0).then_some(address))
                .collect(),
        });
        Some(())
    }

    fn add_code(&mut self, module: &Module, kernel: &str) {
        for (site, symbol) in self.inspection.sites.iter_mut().zip(&self.symbols) {
            let place = symbol.as_ref().zip(site.offset);
            site.location = place.and_then(|(symbol, offset)| module.location(symbol, offset));
        }
        let functions = self.symbols.iter().flatten().map(|symbol| &**symbol).chain([kernel]);
        let code = module.reachable_code(functions).into_iter();
        let reasons = BTreeSet::from_iter(code.flat_map(unpatchable::reasons));
        self.inspection.missed.extend(reasons.into_iter().map(String::from));
    }
}
