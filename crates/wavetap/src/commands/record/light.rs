//! The flags for leaving wavetap on.

use clap::{Args, value_parser};
use wavetap_record::Mode;

#[derive(Args)]
#[group(id = "always_on")]
#[command(next_help_heading = "Leaving it on in production")]
pub struct Arguments {
    /// Count every launch, but time only a sample, for far less overhead. Total times are then estimates
    #[arg(long)]
    light: bool,

    /// Time one launch in N, at random. By default, wavetap times about 100 launches a second
    #[arg(long, value_name = "N", requires = "light", allow_negative_numbers = true, value_parser = value_parser!(u32).range(1..=1_000_000))]
    sample_every: Option<u32>,

    /// Serve step time and each kernel's time to Prometheus, at PORT on this host alone or at ADDRESS:PORT
    #[arg(long, value_name = "[ADDRESS:]PORT")]
    listen: Option<String>,
}

impl Arguments {
    pub fn modes(&self) -> [Option<Mode>; 2] {
        [
            self.light.then_some(Mode::Light { sample_every: self.sample_every }),
            self.listen.clone().map(Mode::Listen),
        ]
    }
}
