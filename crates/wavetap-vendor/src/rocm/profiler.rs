//! rocprofiler-sdk 1.x's device counting. Written from AMD's headers, and never run on the real library.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};

use crate::LoadError;
use crate::loading::function_table;

const AGENT_VERSION_0: u32 = 1;
const COUNTER_INFO_VERSION_0: u32 = 1;
const NO_BUFFER: u64 = 0;
const OUT_OF_RESOURCES: c_int = 29;
const GPU: u32 = 2;

type Configure = unsafe extern "C" fn(u32, *const c_char, u32, *mut c_void) -> *const Tool;
type TakeAgents = unsafe extern "C" fn(u32, *const *const Agent, usize, *mut Vec<Agent>) -> c_int;
type TakeCounters = unsafe extern "C" fn(u64, *const u64, usize, *mut Vec<u64>) -> c_int;
type SetCounters = unsafe extern "C" fn(context: u64, configuration: u64) -> c_int;
type ChooseCounters = unsafe extern "C" fn(u64, u64, SetCounters, &'static AtomicU64);

// Each of the library's ids is a struct of one 64-bit word, and is passed as that word is.
function_table! {
    Functions {
        fn rocprofiler_get_status_string(c_int) -> *const c_char;
        fn rocprofiler_force_configure(Configure) -> c_int;
        fn rocprofiler_query_available_agents(u32, TakeAgents, usize, *mut Vec<Agent>) -> c_int;
        fn rocprofiler_create_context(*mut u64) -> c_int;
        fn rocprofiler_start_context(u64) -> c_int;
        fn rocprofiler_stop_context(u64) -> c_int;
        fn rocprofiler_iterate_agent_supported_counters(u64, TakeCounters, *mut Vec<u64>) -> c_int;
        fn rocprofiler_query_counter_info(u64, u32, *mut CounterInfo) -> c_int;
        fn rocprofiler_query_record_counter_id(u64, *mut u64) -> c_int;
        fn rocprofiler_create_counter_config(u64, *const u64, usize, *mut u64) -> c_int;
        fn rocprofiler_configure_device_counting_service(u64, u64, u64, ChooseCounters, &'static AtomicU64) -> c_int;
        fn rocprofiler_sample_device_counting_service(u64, u64, u32, *mut Record, *mut usize) -> c_int;
    }
}

function_table! {
    Hsa {
        fn hsa_init() -> c_int;
    }
}

/// `rocprofiler_tool_configure_result_t`.
#[repr(C)]
pub struct Tool {
    size: usize,
    initialize: unsafe extern "C" fn(finalize: usize, data: usize) -> c_int,
    finalize: usize,
    data: usize,
}

/// The start of `rocprofiler_agent_v0_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Agent {
    _size: u64,
    id: u64,
    kind: u32,
    _topology: [u32; 22],
    location: u32,
    domain: u32,
}

/// `rocprofiler_counter_info_v0_t`.
#[repr(C)]
pub struct CounterInfo {
    _id: u64,
    name: *const c_char,
    description: *const c_char,
    _block_and_expression: [usize; 2],
    /// Whether it is a constant, and whether it is derived.
    flags: u8,
}

/// `rocprofiler_counter_record_t`: one instance of one counter.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Record {
    id: u64,
    value: f64,
    _dispatch_tag_and_agent: [u64; 3],
}

pub struct Counter {
    pub id: u64,
    pub name: String,
    pub description: String,
}

pub struct Gpu {
    functions: &'static Functions,
    agent: Agent,
    context: u64,
    /// The counters for the next start.
    configuration: &'static AtomicU64,
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();
/// Filled as the library initialises us, which is the only time that contexts can be made.
static PREPARED: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());

fn installed<T>(name: &str, load: impl Fn(&Path) -> Result<T, LoadError>) -> Result<T, LoadError> {
    let rocm = PathBuf::from(std::env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into()));
    load(Path::new(name)).or_else(|_| load(&rocm.join("lib").join(name)))
}

impl Functions {
    fn check(&self, status: c_int) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the library gives a static text, or null.
        let text = unsafe { text((self.rocprofiler_get_status_string)(status)) };
        Err(format!("rocprofiler-sdk says: {text} (status {status})"))
    }
}

/// # Safety
/// `pointer` must be null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    text.unwrap_or_default().to_string_lossy().into()
}

unsafe extern "C" fn configure(_: u32, _: *const c_char, _: u32, _: *mut c_void) -> *const Tool {
    static TOOL: Tool = Tool { size: size_of::<Tool>(), initialize, finalize: 0, data: 0 };
    &TOOL
}

unsafe extern "C" fn initialize(_: usize, _: usize) -> c_int {
    unsafe extern "C" fn take(
        _: u32,
        agents: *const *const Agent,
        count: usize,
        all: *mut Vec<Agent>,
    ) -> c_int {
        // SAFETY: the library gives that many agents, and the vector below.
        unsafe { (*all).extend((0..count).map(|index| **agents.add(index))) };
        0
    }
    unsafe extern "C" fn choose(
        context: u64,
        _: u64,
        set: SetCounters,
        configuration: &'static AtomicU64,
    ) {
        // SAFETY: this is how the library is told.
        unsafe { set(context, configuration.load(SeqCst)) };
    }
    let (Some(functions), Ok(mut prepared)) = (FUNCTIONS.get(), PREPARED.lock()) else { return -1 };
    let mut agents = Vec::new();
    // SAFETY: the arguments are plain values, static callbacks and places for the answers.
    unsafe {
        (functions.rocprofiler_query_available_agents)(
            AGENT_VERSION_0,
            take,
            size_of::<Agent>(),
            &mut agents,
        );
        for agent in agents.into_iter().filter(|agent| agent.kind == GPU) {
            let (mut context, configuration) = (0, &*Box::leak(Box::default()));
            let serve = functions.rocprofiler_configure_device_counting_service;
            if (functions.rocprofiler_create_context)(&mut context) == 0
                && serve(context, NO_BUFFER, agent.id, choose, configuration) == 0
            {
                prepared.push(Box::leak(Box::new(Gpu {
                    functions,
                    agent,
                    context,
                    configuration,
                })));
            }
        }
    }
    0
}

fn prepare() -> Result<Vec<&'static Gpu>, String> {
    let missing = |error| {
        format!("rocprofiler-sdk 1.x (ROCm 7) was not found: {error}. Install it, or set ROCM_PATH")
    };
    let functions = installed("librocprofiler-sdk.so.1", Functions::load).map_err(missing)?;
    let hsa = installed("libhsa-runtime64.so.1", Hsa::load).map_err(missing)?;
    let functions = FUNCTIONS.get_or_init(|| functions);
    // SAFETY: the callback is static, and HSA may be initialised any number of times.
    unsafe {
        functions.check((functions.rocprofiler_force_configure)(configure)).map_err(|error| {
            format!("{error}. List the devices' counters before the process first uses HIP or HSA")
        })?;
        if (hsa.hsa_init)() != 0 {
            return Err("HSA could not start. Check that this user may open /dev/kfd".into());
        }
    }
    Ok(PREPARED.lock().map(|prepared| prepared.clone()).unwrap_or_default())
}

/// The GPU at a PCI address such as `0000:c3:00.0`.
pub fn gpu(address: &str) -> Result<&'static Gpu, String> {
    static GPUS: OnceLock<Result<Vec<&'static Gpu>, String>> = OnceLock::new();
    let is_there = |Gpu { agent: Agent { domain, location, .. }, .. }: &&Gpu| {
        address
            == format!(
                "{domain:04x}:{:02x}:{:02x}.{}",
                location >> 8,
                location >> 3 & 31,
                location & 7
            )
    };
    let found = GPUS.get_or_init(prepare).clone()?.into_iter().find(is_there);
    found.ok_or("rocprofiler-sdk cannot count on this GPU".into())
}

impl Gpu {
    /// Those that the hardware counts. One that is derived cannot be taken apart into intervals.
    pub fn counters(&self) -> Result<Vec<Counter>, String> {
        unsafe extern "C" fn take(
            _: u64,
            ids: *const u64,
            count: usize,
            all: *mut Vec<u64>,
        ) -> c_int {
            // SAFETY: the library gives that many ids, and the vector below.
            unsafe { (*all).extend((0..count).map(|index| *ids.add(index))) };
            0
        }
        let (functions, mut ids) = (self.functions, Vec::new());
        // SAFETY: the arguments are plain values and places for the answers, whose texts are static.
        unsafe {
            functions.check((functions.rocprofiler_iterate_agent_supported_counters)(
                self.agent.id,
                take,
                &mut ids,
            ))?;
            let describe = |id| {
                let mut info: CounterInfo = std::mem::zeroed();
                let status = (functions.rocprofiler_query_counter_info)(
                    id,
                    COUNTER_INFO_VERSION_0,
                    &mut info,
                );
                (status == 0 && info.flags & 3 == 0).then(|| Counter {
                    id,
                    name: text(info.name),
                    description: text(info.description),
                })
            };
            Ok(ids.into_iter().filter_map(describe).collect())
        }
    }

    /// Fails if the counters do not fit one pass.
    pub fn configure(&self, counters: &[u64]) -> Result<u64, String> {
        let (create, mut configuration) = (self.functions.rocprofiler_create_counter_config, 0);
        // SAFETY: the list is as long as it is said to be.
        self.functions.check(unsafe {
            create(self.agent.id, counters.as_ptr(), counters.len(), &mut configuration)
        })?;
        Ok(configuration)
    }

    pub fn start(&'static self, configuration: u64) -> Result<Counting, String> {
        if self.configuration.compare_exchange(0, configuration, SeqCst, SeqCst).is_err() {
            return Err("another context is counting on this GPU. Stop it first".into());
        }
        let counting = Counting { gpu: self, records: vec![Record::default(); 1024] };
        // SAFETY: the context is the library's.
        let status = unsafe { (self.functions.rocprofiler_start_context)(self.context) };
        self.functions.check(status)?;
        Ok(counting)
    }
}

pub struct Counting {
    gpu: &'static Gpu,
    records: Vec<Record>,
}

impl Counting {
    /// Each counter's total since the start, over all of its instances. `None` if it has no record.
    pub fn totals(&mut self, counters: &[u64]) -> Result<Vec<Option<f64>>, String> {
        let Gpu { functions, context, .. } = *self.gpu;
        let mut count = self.records.len();
        // SAFETY: the array is as long as it is said to be.
        let status = unsafe {
            (functions.rocprofiler_sample_device_counting_service)(
                context,
                0,
                0,
                self.records.as_mut_ptr(),
                &mut count,
            )
        };
        if status == OUT_OF_RESOURCES && count > self.records.len() {
            self.records.resize(count, Record::default());
            return self.totals(counters);
        }
        functions.check(status)?;
        let mut totals = vec![None; counters.len()];
        for record in self.records.iter().take(count) {
            let mut counter = 0;
            // SAFETY: the arguments are a plain value and a place for the answer.
            functions.check(unsafe {
                (functions.rocprofiler_query_record_counter_id)(record.id, &mut counter)
            })?;
            if let Some(index) = counters.iter().position(|&id| id == counter) {
                *totals[index].get_or_insert(0.0) += record.value;
            }
        }
        Ok(totals)
    }
}

impl Drop for Counting {
    fn drop(&mut self) {
        // SAFETY: the context is the library's.
        unsafe { (self.gpu.functions.rocprofiler_stop_context)(self.gpu.context) };
        self.gpu.configuration.store(0, SeqCst);
    }
}
