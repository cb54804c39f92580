//! A loaded module's code, which the collector needs for source lines.

use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock};

use object::{Object, ObjectSection, ObjectSymbol};
use wavetap_wire::record::{MAX_RING_TAIL, ModulePiece};

use crate::guard;
use crate::thread::Ring;

/// The device runtime's functions that launch a kernel or a graph have one of these in their names.
const DEVICE_LAUNCHES: [&str; 2] = ["LaunchDevice", "cudaGraphLaunch"];

#[derive(Default)]
pub struct Symbols {
    pub functions: Vec<CString>,
    pub launches_from_device: bool,
}

pub struct Module {
    pub handle: usize,
    /// Unlike the handle, this is never used again. It is never 0.
    pub id: u32,
    pub is_unloaded: AtomicBool,
    /// Until it has been sent. The driver lends it only as it loads the module.
    image: Mutex<Option<Vec<u8>>>,
    symbols: OnceLock<Symbols>,
}

impl Module {
    pub fn new(handle: usize, image: &[u8]) -> Self {
        static LAST_ID: AtomicU32 = AtomicU32::new(0);
        let (is_unloaded, symbols) = Default::default();
        Self {
            handle,
            id: LAST_ID.fetch_add(1, Relaxed) + 1,
            is_unloaded,
            image: Some(image.into()).into(),
            symbols,
        }
    }

    pub fn symbols(&self) -> &Symbols {
        let read = || read_symbols(guard::lock(&self.image).as_ref()?);
        self.symbols.get_or_init(|| read().unwrap_or_default())
    }

    pub fn send_once(&self, ring: &mut Ring) {
        self.symbols();
        let Some(image) = guard::lock(&self.image).take() else { return };
        for piece in image.chunks(MAX_RING_TAIL) {
            ring.send_patiently(&ModulePiece { module: self.id, is_last: 0 }, piece);
        }
        ring.send_patiently(&ModulePiece { module: self.id, is_last: 1 }, &[]);
    }
}

fn read_symbols(image: &[u8]) -> Option<Symbols> {
    let file = object::File::parse(image).ok()?;
    let functions = file
        .sections()
        .filter_map(|section| CString::new(section.name().ok()?.strip_prefix(".text.")?).ok());
    let mut names = file.symbols().filter_map(|symbol| symbol.name().ok());
    let launches_from_device =
        names.any(|name| DEVICE_LAUNCHES.iter().any(|part| name.contains(part)));
    Some(Symbols { functions: functions.collect(), launches_from_device })
}
