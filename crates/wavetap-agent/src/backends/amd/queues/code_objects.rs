//! The code that is loaded on the GPUs. It is read as it loads, since the program may then free its image.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use wavetap_vendor::rocm::dispatch::Descriptor;
use wavetap_vendor::rocm::hsa::loader;

use crate::backends::amd::hsa::{call, entry, forward};
use crate::{guard, link, module_images, thread, wrapping};

const DESCRIPTOR_SUFFIX: &[u8] = b".kd";

pub struct KernelCode {
    pub name: Box<[u8]>,
    pub descriptor: Descriptor,
}

pub struct CodeObject {
    executable: usize,
    /// The GPU's `hsa_agent_t`.
    pub agent: u64,
    pub addresses: Range<u64>,
    /// From an address in the image to the one at which it is loaded.
    pub load_delta: u64,
    /// By their descriptors' addresses.
    kernels: HashMap<u64, Arc<KernelCode>>,
    /// By their addresses. These and the image are kept only for memory analysis.
    functions: BTreeMap<u64, Box<[u8]>>,
    /// 0 if the image has no line table.
    module: u32,
    unsent_image: Mutex<Option<Box<[u8]>>>,
}

/// By their first addresses.
static LOADED: Mutex<BTreeMap<u64, Arc<CodeObject>>> = Mutex::new(BTreeMap::new());

pub fn containing(address: u64) -> Option<Arc<CodeObject>> {
    let loaded = guard::lock(&LOADED);
    let (_, nearest) = loaded.range(..=address).next_back()?;
    nearest.addresses.contains(&address).then(|| nearest.clone())
}

pub fn kernel(descriptor: u64) -> Option<Arc<KernelCode>> {
    containing(descriptor)?.kernels.get(&descriptor).cloned()
}

pub fn forget_runtime() {
    guard::lock(&LOADED).clear();
}

pub unsafe extern "C" fn freeze(executable: usize, options: usize) -> usize {
    // SAFETY: the arguments are the caller's.
    let status =
        unsafe { forward(const { entry("hsa_executable_freeze") }, [executable, options]) };
    if status as u32 == 0 {
        // SAFETY: the executable has just been frozen, which its images must outlive.
        guard::guarded(|| unsafe { read_executable(executable) });
    }
    status
}

pub unsafe extern "C" fn destroy(executable: usize) -> usize {
    guard::guarded(|| {
        let mut loaded = guard::lock(&LOADED);
        let gone: Vec<_> =
            loaded.values().filter(|code| code.executable == executable).cloned().collect();
        loaded.retain(|_, code| code.executable != executable);
        drop(loaded);
        let is_gone = |name: &[u8]| {
            gone.iter().flat_map(|code| code.kernels.values()).any(|kernel| *kernel.name == *name)
        };
        crate::choice::count_launches_afresh(is_gone);
    });
    // SAFETY: the argument is the caller's.
    unsafe { forward(const { entry("hsa_executable_destroy") }, [executable]) }
}

/// # Safety
/// The executable must be frozen, and its images still in memory.
unsafe fn read_executable(executable: usize) {
    extern "C" fn note(_: usize, handle: usize, handles: &mut Vec<usize>) -> u32 {
        handles.push(handle);
        0
    }
    let (mut table, mut handles) = ([0usize; loader::FUNCTIONS], Vec::<usize>::new());
    // SAFETY: the caller's promise, and each place has room for its answer.
    unsafe {
        _ = call!(hsa_system_get_major_extension_table(
            loader::EXTENSION,
            1,
            size_of_val(&table),
            &raw mut table
        ));
        let arguments = [executable, note as *const () as usize, &raw mut handles as usize];
        wrapping::invoke(table[loader::ITERATE_CODE_OBJECTS], arguments);
        for handle in handles {
            let ask = |question| {
                let mut answer = 0u64;
                wrapping::invoke(
                    table[loader::CODE_OBJECT_INFO],
                    [handle, question, &raw mut answer as usize],
                );
                answer
            };
            let (image, start) =
                (ask(loader::IMAGE_ADDRESS) as *const u8, ask(loader::LOAD_ADDRESS));
            let mut code = CodeObject {
                executable,
                agent: ask(loader::AGENT),
                addresses: start..start + ask(loader::LOAD_BYTES),
                load_delta: ask(loader::LOAD_DELTA),
                kernels: HashMap::default(),
                functions: BTreeMap::new(),
                module: 0,
                unsent_image: Mutex::default(),
            };
            if !image.is_null() {
                code.read_image(std::slice::from_raw_parts(
                    image,
                    ask(loader::IMAGE_BYTES) as usize,
                ));
            }
            guard::lock(&LOADED).insert(start, Arc::new(code));
        }
    }
}

impl CodeObject {
    fn read_image(&mut self, image: &[u8]) {
        let Ok(file) = object::File::parse(image) else { return };
        let is_inspecting = link::existing().is_some_and(|link| link.settings.memory.is_some());
        for symbol in file.symbols().chain(file.dynamic_symbols()) {
            let (name, address) = (
                symbol.name_bytes().unwrap_or_default(),
                symbol.address().wrapping_add(self.load_delta),
            );
            let descriptor = || {
                let section = file.section_by_index(symbol.section_index()?).ok()?;
                let bytes =
                    section.data_range(symbol.address(), size_of::<Descriptor>() as u64).ok()??;
                Some(bytemuck::pod_read_unaligned(bytes))
            };
            if let Some(name) = name.strip_suffix(DESCRIPTOR_SUFFIX) {
                let kernel = descriptor()
                    .map(|descriptor| Arc::new(KernelCode { name: name.into(), descriptor }));
                self.kernels.extend(kernel.map(|kernel| (address, kernel)));
            } else if is_inspecting && symbol.kind() == SymbolKind::Text {
                self.functions.insert(address, name.into());
            }
        }
        if is_inspecting && file.section_by_name(".debug_line").is_some() {
            (self.module, self.unsent_image) =
                (module_images::new_id(), Mutex::new(Some(image.into())));
        }
    }

    /// The first address and the name of the function that holds an address.
    pub fn function(&self, address: u64) -> Option<(u64, &[u8])> {
        self.functions.range(..=address).next_back().map(|(start, name)| (*start, &**name))
    }

    /// The id by which the collector knows its image, or 0 if that has no source lines.
    pub fn module(&self) -> u32 {
        if let Some(image) = guard::lock(&self.unsent_image).take() {
            thread::with(None, |thread| module_images::send(&mut thread.ring, self.module, &image));
        }
        self.module
    }
}
