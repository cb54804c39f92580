use clap::Args;

use crate::Result;

#[derive(Args)]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<()> {
    Err("this wavetap cannot import yet".into())
}
