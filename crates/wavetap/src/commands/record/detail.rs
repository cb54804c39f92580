//! The flags that tie work to its source: Python's, PyTorch's, and a kernel's own.

use std::ops::RangeInclusive;

use clap::Args;
use wavetap_record::Mode;

#[derive(Args)]
#[group(id = "detail")]
#[command(next_help_heading = "Source lines and stacks")]
pub struct Arguments {
    /// Do not record the Python stack of each launch, or sample what Python's threads are doing
    #[arg(long)]
    pub no_stacks: bool,

    /// Trace PyTorch's operators, their shapes and its modules, for `wavetap tree`: in steps FIRST-LAST, or `all`
    ///
    /// This slows those steps a good deal, so they are left out of the steady step.
    #[arg(long, value_name = "STEPS", num_args = 0..=1, require_equals = true, default_missing_value = "4-6", value_parser = steps)]
    operators: Option<RangeInclusive<u64>>,

    /// Record each allocation of GPU memory, and each of PyTorch's tensors, for `wavetap allocations`
    #[arg(long)]
    allocations: bool,

    /// Sample where warps are in CUDA kernels, and what they wait for, for `wavetap source`
    ///
    /// Each multiprocessor is sampled every 65536 cycles. Give a smaller power of two for a program whose kernels run for
    /// only microseconds in all.
    #[arg(long, value_name = "CYCLES", num_args = 0..=1, require_equals = true, default_missing_value = "65536", value_parser = period)]
    pc_sampling: Option<u32>,

    /// Count how often each instruction of every CUDA kernel runs, for `wavetap source`. This slows kernels many times over
    #[arg(long)]
    instruction_counts: bool,
}

fn steps(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (text, first.trim().parse(), last.trim().parse()) {
        ("all", ..) => Ok(1..=u64::MAX),
        (_, Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("give a step, a range of them such as 10-12, or `all`. Steps count from 1"),
    }
}

/// Gives the exponent.
fn period(text: &str) -> Result<u32, &'static str> {
    let cycles = text.parse().ok().filter(|cycles: &u32| cycles.is_power_of_two() && *cycles >= 32);
    cycles.map(u32::ilog2).ok_or("give a power of two from 32 to 2147483648, such as 4096")
}

impl Arguments {
    pub fn modes(&self) -> [Option<Mode>; 4] {
        [
            self.operators.clone().map(Mode::Operators),
            self.allocations.then_some(Mode::Allocations),
            self.pc_sampling.map(|period| Mode::PcSampling { period }),
            self.instruction_counts.then_some(Mode::InstructionCounts),
        ]
    }
}
