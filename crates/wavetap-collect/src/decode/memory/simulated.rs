//! Judges the requests of launches that were run on the host, and keeps only the totals. Oclgrind's are
//! judged under every model, and the interpreter's under that of their GPU.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use bytemuck::Pod;
use foldhash::HashMap;
use wavetap_base::text;
use wavetap_memory::{MAX_ACCESS_BYTES, Model, Request};
use wavetap_symbols::Location;
use wavetap_wire::memory::Inspecting;
use wavetap_wire::record::{
    AccessKind, ExecutedInstruction, Instruction, PageTally, SIMULATED_LANES,
    SIMULATED_OFFSET_BITS, SimulatedBuffer, SimulatedInstruction, SimulatedRequest, Simulation,
    SimulationEvent, Space, TouchedAllocation, UNKNOWN,
};

use super::inspection::{Access, Executions, Inspection, Site, Tally, shown_name};
use super::modules::{Image, Modules};
use crate::decode::definitions::Definitions;
use crate::decode::devices::known;

const PAGE_BYTES: u64 = 4096;

#[derive(Default)]
pub struct Simulated {
    /// By correlation id.
    launches: BTreeMap<u64, Launch>,
    /// Demangled, by the ids of their texts.
    functions: HashMap<u32, Rc<str>>,
}

/// An instruction's id, and a request's space, kind and size.
type SiteKey = (u64, [u8; 3]);

/// An instruction's function, its offset in that, and its line.
type Place = (Option<Rc<str>>, u32, Option<Location>);

/// A request's waste, and its block and first thread, so that ties do not go by timing.
type Rank = (u64, Reverse<(u64, usize)>);

#[derive(Default)]
struct Launch {
    /// It has a tally for each site and model, in that order.
    inspection: Inspection,
    site_of: HashMap<SiteKey, usize>,
    /// Of each tally's example.
    worst: Vec<Option<Rank>>,
    /// Loads and stores, by the page's address.
    pages: BTreeMap<u64, (u64, u64)>,
    instructions: HashMap<u64, Place>,
    /// One for each of the inspection's `executions`, whose lines are found once their modules have come.
    executed: Vec<ExecutedInstruction>,
    /// By their first addresses.
    allocations: BTreeMap<u64, TouchedAllocation>,
    sources: BTreeMap<Box<[u8]>, Vec<u8>>,
    requests: u64,
    /// The end can overtake requests, which come from other threads.
    requests_sent: Option<u64>,
}

fn split<Body: Pod>(message: &[u8]) -> Option<(Body, &[u8])> {
    let (body, rest) = message.split_at_checked(size_of::<Body>())?;
    Some((bytemuck::pod_read_unaligned(body), rest))
}

impl Simulated {
    /// `None` means that the record made no sense.
    #[cold]
    pub fn read(
        &mut self,
        head: Simulation,
        message: &[u8],
        settings: &Inspecting,
        definitions: &mut Definitions,
    ) -> Option<()> {
        let launch = self.launches.entry(head.correlation).or_default();
        match SimulationEvent::from_code(head.event.try_into().ok()?)? {
            SimulationEvent::Request => launch.add_request(split(message)?, 1, settings)?,
            SimulationEvent::RepeatedRequest => {
                let (times, request) = split(message)?;
                launch.add_request(split(request)?, times, settings)?
            }
            SimulationEvent::Instruction => launch.add_instruction(split(message)?)?,
            SimulationEvent::Source => {
                let (name, text) = message.split_at(message.iter().position(|&byte| byte == 0)?);
                launch.sources.entry(name.into()).or_default().extend(&text[1..]);
            }
            SimulationEvent::Buffer => {
                let (SimulatedBuffer { number, bytes }, _) = split(message)?;
                let address = number << SIMULATED_OFFSET_BITS;
                launch.allocations.insert(address, TouchedAllocation { number, address, bytes });
            }
            SimulationEvent::Allocation => {
                let (allocation, _) = split::<TouchedAllocation>(message)?;
                launch.allocations.insert(allocation.address, allocation);
            }
            SimulationEvent::Architecture => {
                *launch = Launch::default();
                // A GPU that has no model has no requests either, and any AMD model will do for it.
                let model = Model::named(&text::of_bytes(message)).ok().or(Model::all().last());
                launch.inspection.amd_model = model.map(|model| model.name.as_str());
            }
            SimulationEvent::Executed => {
                let (executed, mnemonic) = split::<ExecutedInstruction>(message)?;
                let id = executed.function;
                let name = || shown_name(&definitions.text(id));
                let function =
                    (id != 0).then(|| self.functions.entry(id).or_insert_with(name).clone());
                launch.add_executed(executed, function, mnemonic);
            }
            SimulationEvent::Blocks => {
                let ([sampled, all], _) = split::<[u64; 2]>(message)?;
                let is_sample = settings.blocks.is_none() && (1..all).contains(&sampled);
                launch.inspection.sample = is_sample.then_some([sampled, all]);
            }
            SimulationEvent::Missed => {
                launch.inspection.missed.push(text::of_bytes(message).into())
            }
            SimulationEvent::End => {
                let (requests, simulator) = split(message)?;
                launch.requests_sent = Some(requests);
                launch.inspection.simulator =
                    (!simulator.is_empty()).then(|| text::of_bytes(simulator).into());
            }
        }
        Some(())
    }

    /// By correlation id. With `all`, none waits any longer for its modules.
    pub fn take_finished(&mut self, all: bool, modules: &Modules) -> Vec<(u64, Inspection)> {
        let is_whole = |launch: &Launch| {
            let awaits_module =
                || launch.executed.iter().any(|executed| modules.is_awaited(executed.module));
            launch.requests_sent == Some(launch.requests) && (all || !awaits_module())
        };
        let whole = self.launches.iter().filter(|(_, launch)| is_whole(launch));
        let ids: Vec<u64> = whole.map(|(&id, _)| id).collect();
        ids.into_iter()
            .filter_map(|id| Some((id, self.launches.remove(&id)?.finish(modules))))
            .collect()
    }
}

impl Launch {
    fn models(&self) -> &'static [Model] {
        let own = self.inspection.amd_model.and_then(|name| Model::named(name).ok());
        own.map_or(Model::all(), std::slice::from_ref)
    }

    fn add_request(
        &mut self,
        (request, addresses): (SimulatedRequest, &[u8]),
        times: u64,
        settings: &Inspecting,
    ) -> Option<()> {
        let mut addresses = addresses.as_chunks().0.iter().map(|&bytes| u64::from_ne_bytes(bytes));
        let mut lanes = [None; SIMULATED_LANES];
        for lane in (0..SIMULATED_LANES).filter(|lane| request.active_lanes >> lane & 1 == 1) {
            lanes[lane] = Some(addresses.next()?);
        }
        let site = self.site(&request)?;
        let Site { space, kind, bytes, instruction, .. } = self.inspection.sites[site];
        let bytes = u64::from(bytes);
        self.requests += 1;

        let (models, is_load) =
            (self.models(), Request::is_served_as_load(kind.into(), Some(instruction.into())));
        for (number, model) in models.iter().enumerate() {
            for (wave, lanes) in lanes.chunks(model.lanes).enumerate() {
                let first_thread = request.first_thread as usize + wave * model.lanes;
                let own = Request { space, bytes, is_load, lanes };
                let tally = site * models.len() + number;
                self.add_wave(tally, model, own, times, (request.block, first_thread));
                if model.name == self.inspection.own_model()
                    && space == wavetap_memory::Space::Global
                {
                    self.touch_pages(own, times, kind);
                }
            }
        }

        let room =
            (settings.logged_accesses as usize).saturating_sub(self.inspection.accesses.len());
        let accesses = (0..).zip(lanes).filter_map(|(lane, address)| {
            let thread = request.first_thread.saturating_add(lane);
            Some(Access { site, block: request.block, thread, address: address? })
        });
        self.inspection.accesses.extend(accesses.take(room));
        Some(())
    }

    fn site(&mut self, request: &SimulatedRequest) -> Option<usize> {
        let key = (request.instruction, [request.space, request.kind, request.bytes]);
        if let Some(&site) = self.site_of.get(&key) {
            return Some(site);
        }
        let site = self.inspection.sites.len();
        self.inspection.sites.push(Site {
            function: None,
            offset: None,
            location: None,
            space: Space::from_code(request.space.into())?,
            kind: AccessKind::from_code(request.kind.into())?,
            instruction: Instruction::from_code(request.form.into())?,
            bytes: (1..=MAX_ACCESS_BYTES)
                .contains(&request.bytes.into())
                .then_some(request.bytes)?
                .into(),
        });
        let models = self.models();
        self.inspection.tallies.extend(models.iter().map(|model| Tally {
            site,
            model: model.name.as_str().into(),
            requests: 0,
            lanes: 0,
            needed: 0,
            used: 0,
            example: Vec::new(),
        }));
        self.worst.resize(self.inspection.tallies.len(), None);
        self.site_of.insert(key, site);
        Some(site)
    }

    fn add_wave(
        &mut self,
        tally: usize,
        model: &Model,
        request: Request,
        times: u64,
        place: (u64, usize),
    ) {
        let active = request.lanes.iter().flatten().count() as u64;
        if active == 0 {
            return;
        }
        let (worst, tally) = (&mut self.worst[tally], &mut self.inspection.tallies[tally]);
        let cost = model.judge(request);
        let totals = [&mut tally.requests, &mut tally.lanes, &mut tally.needed, &mut tally.used];
        for (total, each) in totals.into_iter().zip([1, active, cost.needed, cost.used]) {
            *total = total.saturating_add(each.saturating_mul(times));
        }
        let rank = Some((cost.excess(), Reverse(place)));
        if rank > *worst {
            (*worst, tally.example) = (rank, request.lanes.into());
        }
    }

    fn touch_pages(&mut self, request: Request, times: u64, kind: AccessKind) {
        let mut pages = Vec::new();
        for &address in request.lanes.iter().flatten() {
            for byte in [address, address.saturating_add(request.bytes - 1)] {
                let page = byte - byte % PAGE_BYTES;
                if pages.last() != Some(&page) {
                    pages.push(page);
                }
            }
        }
        pages.sort_unstable();
        pages.dedup();
        for page in pages {
            let (loads, stores) = self.pages.entry(page).or_default();
            let count = if kind == AccessKind::Load { loads } else { stores };
            *count = count.saturating_add(times);
        }
    }

    fn add_instruction(&mut self, (body, names): (SimulatedInstruction, &[u8])) -> Option<()> {
        let (function, file) = names.split_at_checked(body.function_bytes as usize)?;
        let location = (body.line > 0).then(|| Location {
            file: text::of_bytes(file).into(),
            line: body.line,
            column: Some(body.column).filter(|&column| column > 0),
        });
        self.instructions
            .insert(body.id, (Some(text::of_bytes(function).into()), body.offset, location));
        Some(())
    }

    fn add_executed(
        &mut self,
        executed: ExecutedInstruction,
        function: Option<Rc<str>>,
        mnemonic: &[u8],
    ) {
        self.executed.push(executed);
        self.inspection.executions.push(Executions {
            function,
            offset: executed.offset,
            block_offset: executed.block_offset,
            mnemonic: text::of_bytes(mnemonic).into(),
            location: None,
            count: executed.executions,
            active_lanes: known(executed.active_lanes),
        });
    }

    fn finish(mut self, modules: &Modules) -> Inspection {
        let mut inspection = self.inspection;
        for (executed, executions) in self.executed.iter().zip(&mut inspection.executions) {
            if let Some(Image::Amd(code)) = modules.get(executed.module) {
                executions.location = code.location(executed.address);
            }
            let place = (executions.function.clone(), executed.offset, executions.location.clone());
            self.instructions.insert(executed.id, place);
        }
        for ((instruction, _), site) in self.site_of {
            if let Some((function, offset, location)) = self.instructions.get(&instruction) {
                let site = &mut inspection.sites[site];
                site.function = function.clone();
                site.offset = Some((*offset).into());
                site.location = location.clone();
            }
        }
        let pages = self.pages.into_iter().map(|(page, (loads, stores))| {
            let unowned = PageTally {
                allocation: UNKNOWN,
                allocation_bytes: UNKNOWN,
                start: page,
                bytes: PAGE_BYTES,
                loads,
                stores,
            };
            let nearest = self.allocations.range(..page.saturating_add(PAGE_BYTES)).next_back();
            let owner = nearest
                .map(|(_, owner)| owner)
                .filter(|owner| page < owner.address.saturating_add(owner.bytes));
            owner.map_or(unowned, |&TouchedAllocation { number, address, bytes }| {
                let (start, end) = (
                    page.saturating_sub(address),
                    bytes.min(page.saturating_add(PAGE_BYTES) - address),
                );
                PageTally {
                    allocation: number,
                    allocation_bytes: bytes,
                    start,
                    bytes: end - start,
                    ..unowned
                }
            })
        });
        inspection.pages = pages.collect();
        let text = |bytes: &[u8]| Rc::from(text::of_bytes(bytes));
        inspection.sources =
            self.sources.iter().map(|(name, all)| (text(name), text(all))).collect();
        inspection
    }
}
