//! The flags that choose which Python frames are shown.

use clap::Args;
use wavetap_attribution::Folding;

#[derive(Args)]
#[command(next_help_heading = "Python frames")]
pub struct Frames {
    /// Show libraries' frames too
    #[arg(long)]
    all_frames: bool,

    /// Treat files whose path contains this text as your own code, and not as a library's; may be repeated
    #[arg(long, value_name = "TEXT", conflicts_with = "all_frames")]
    own: Vec<String>,
}

impl Frames {
    pub fn folding(&self) -> Folding {
        Folding { keeps_all_frames: self.all_frames, own_paths: self.own.clone() }
    }
}
