#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: Arguments) -> crate::Result<()> {
    Err("this command is not built yet".into())
}
