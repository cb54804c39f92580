//! Sends each module's code as it loads, for the modes that look inside kernels.

use std::error::Error;
use std::sync::{Mutex, OnceLock};

use foldhash::HashSet;
use wavetap_vendor::cupti::Cupti;
use wavetap_vendor::cupti::instructions::{Inside, Place};
use wavetap_wire::record::{CodePiece, CodePlace, MAX_RING_TAIL};

use crate::kernel_names::KernelNames;
use crate::{guard, thread};

static INSIDE: OnceLock<Inside> = OnceLock::new();

pub fn start(cupti: &Cupti) -> Result<&'static Inside, Box<dyn Error>> {
    let inside = Inside::load(cupti).map_err(|_| {
        format!("CUPTI {} is too old for that. Upgrade it to 12.4 or newer", cupti.version)
    })?;
    Ok(INSIDE.get_or_init(|| inside))
}

pub fn note_loaded(image: &[u8]) {
    static SENT: Mutex<Option<HashSet<u64>>> = Mutex::new(None);
    let Some(checksum) = INSIDE.get().and_then(|inside| inside.checksum(image).ok()) else {
        return;
    };
    if guard::lock(&SENT).get_or_insert_default().insert(checksum) {
        for piece in image.chunks(MAX_RING_TAIL) {
            thread::send_patiently(&CodePiece { checksum }, piece);
        }
    }
}

pub fn place(names: &mut KernelNames, Place { module, function, offset }: Place) -> CodePlace {
    CodePlace { module, function: names.id(function), offset }
}
