pub mod plugins;
mod times;

use clap::Args;

use crate::Result;

#[derive(Args)]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<()> {
    Err("this wavetap cannot export yet".into())
}
