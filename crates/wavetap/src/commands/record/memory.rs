//! `record`'s flags for memory analysis.

use std::ops::RangeInclusive;

use clap::{Args, value_parser};
use wavetap_base::quantities::parse_span;
use wavetap_record::Mode;
use wavetap_wire::memory::Inspecting;

const MOST_LOGGED_ACCESSES: i64 = 1_000_000;

#[derive(Args)]
#[group(id = "inspecting")]
#[command(next_help_heading = "Memory analysis")]
pub struct Arguments {
    /// Inspect kernels' memory accesses, for `wavetap memory`. --kernels, --launches and --range choose which
    #[arg(long, group = "chooses")]
    pub memory: bool,

    /// Run OpenCL kernels on the Oclgrind simulator. With no NVIDIA driver, this is done wherever Oclgrind is installed
    #[arg(long, requires = "memory")]
    simulate: bool,

    /// Inspect only these blocks (work-groups) of each launch, from 0 with x fastest, such as 0-63
    #[arg(long, value_name = "FIRST-LAST", value_parser = parse_blocks, requires = "memory")]
    blocks: Option<RangeInclusive<u64>>,

    /// Also keep the first N addresses of each inspected launch, in the memory_accesses table
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MOST_LOGGED_ACCESSES), requires = "memory")]
    address_log: Option<u32>,
}

fn parse_blocks(text: &str) -> Result<RangeInclusive<u64>, String> {
    parse_span(text, 0)
        .ok_or("give a number from 0 or a rising span, such as 5, 0-63 or 100-".into())
}

impl Arguments {
    pub fn mode(&self) -> Option<Mode> {
        self.memory.then_some(Mode::Memory(Inspecting {
            simulates: self.simulate,
            blocks: self.blocks.clone(),
            logged_accesses: self.address_log.unwrap_or(0),
        }))
    }
}
