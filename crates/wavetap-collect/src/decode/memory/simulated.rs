//! Forms waves from the accesses that the simulator reports, and judges them under every model.

use wavetap_wire::memory::Inspecting;
use wavetap_wire::record::Simulation;

use super::inspection::Inspection;
use crate::decode::definitions::Definitions;

#[derive(Default)]
pub struct Simulated {}

impl Simulated {
    /// `None` means that the record made no sense.
    pub fn read(
        &mut self,
        _: Simulation,
        _: &[u8],
        _: &mut Definitions,
        _: &Inspecting,
    ) -> Option<()> {
        None
    }

    /// By correlation id.
    pub fn take_finished(&mut self) -> Vec<(u64, Inspection)> {
        Vec::new()
    }
}
