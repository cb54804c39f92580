//! A loaded module's code, which the collector needs for source lines.

use std::ffi::{CStr, CString};
use std::sync::{Mutex, OnceLock};

use foldhash::HashSet;
use object::{Object, ObjectSection, ObjectSymbol};

use super::patching::Patching;
use crate::backends::cuda::device_launches::is_launch_function;
use crate::ring::Ring;
use crate::{guard, module_images};

pub struct Symbols {
    pub functions: HashSet<CString>,
    pub launches_from_device: bool,
}

pub struct Module {
    pub handle: usize,
    /// Unlike the handle, this is never used again. It is never 0.
    pub id: u32,
    pub patching: Mutex<Patching>,
    /// Until it has been sent. The driver lends it only as it loads the module.
    image: Mutex<Option<Vec<u8>>>,
    symbols: OnceLock<Option<Symbols>>,
}

impl Module {
    pub fn new(handle: usize, image: &[u8]) -> Self {
        let (patching, symbols) = Default::default();
        Self {
            handle,
            id: module_images::new_id(),
            patching,
            image: Some(image.into()).into(),
            symbols,
        }
    }

    /// `None` if the image cannot be read.
    pub fn symbols(&self) -> Option<&Symbols> {
        self.symbols.get_or_init(|| read_symbols(guard::lock(&self.image).as_ref()?)).as_ref()
    }

    pub fn may_hold(&self, kernel: &CStr) -> bool {
        self.symbols().is_none_or(|symbols| symbols.functions.contains(kernel))
    }

    pub fn send_once(&self, ring: &mut Ring) {
        self.symbols();
        let Some(image) = guard::lock(&self.image).take() else { return };
        module_images::send(ring, self.id, &image);
    }
}

fn read_symbols(image: &[u8]) -> Option<Symbols> {
    let file = object::File::parse(image).ok()?;
    let functions = file
        .sections()
        .filter_map(|section| CString::new(section.name().ok()?.strip_prefix(".text.")?).ok());
    let mut names = file.symbols().filter_map(|symbol| symbol.name().ok());
    let launches_from_device = names.any(is_launch_function);
    Some(Symbols { functions: functions.collect(), launches_from_device })
}
