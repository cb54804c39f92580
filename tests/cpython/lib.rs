//! Plays both the agent and the collector for the scripts in this folder. Answers are JSON, and each
//! stays valid until the thread's next call.

mod allocations;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
use std::hint::black_box;
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wavetap_cpython::{
    Code, CodeId, Definition, Interpreter, LineTable, SampleError, Sampler, Search, Stack, StackId,
    ThreadCache, Version,
};

#[derive(Default)]
struct Received {
    codes: HashMap<CodeId, Code>,
    stacks: HashMap<StackId, Stack>,
    doubts: Vec<String>,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();
static RECEIVED: LazyLock<Mutex<Received>> = LazyLock::new(Mutex::default);

thread_local! {
    static CACHE: RefCell<ThreadCache> = RefCell::default();
    static ANSWER: RefCell<CString> = RefCell::default();
}

fn answer(value: Value) -> *const c_char {
    ANSWER.set(CString::new(value.to_string()).unwrap());
    ANSWER.with_borrow(|text| text.as_ptr())
}

fn interpreter() -> &'static Interpreter {
    INTERPRETER.get().expect("probe_find comes first")
}

fn own_stack(define: impl FnMut(Definition)) -> StackId {
    CACHE.with_borrow_mut(|cache| interpreter().stack(cache, define))
}

fn receive(definition: Definition) {
    let sent = serde_json::to_string(&definition).unwrap();
    let mut received = RECEIVED.lock().unwrap();
    match serde_json::from_str(&sent).unwrap() {
        Definition::Code(id, code) => assert!(received.codes.insert(id, code).is_none()),
        Definition::Stack(id, stack) => assert!(received.stacks.insert(id, stack).is_none()),
        Definition::Doubt(doubt) => received.doubts.push(doubt.to_string()),
    }
}

#[unsafe(no_mangle)]
extern "C" fn probe_find() -> *const c_char {
    answer(match Interpreter::find() {
        Search::Absent => json!("absent"),
        Search::Doubt(doubt) => json!({ "doubt": doubt.to_string() }),
        Search::Found(found) => json!({ "target": INTERPRETER.get_or_init(|| found).target() }),
    })
}

#[unsafe(no_mangle)]
extern "C" fn probe_stack() -> u32 {
    own_stack(receive).0
}

#[unsafe(no_mangle)]
extern "C" fn probe_doubts() -> *const c_char {
    answer(json!(RECEIVED.lock().unwrap().doubts))
}

/// Keeps no definitions, so that all the memory in use is the reader's.
#[unsafe(no_mangle)]
extern "C" fn probe_stack_unrecorded() -> u32 {
    own_stack(drop).0
}

#[unsafe(no_mangle)]
extern "C" fn probe_stack_of_new_thread() -> u32 {
    std::thread::spawn(|| probe_stack()).join().unwrap()
}

/// Reads the stack for as long as the process lives.
#[unsafe(no_mangle)]
extern "C" fn probe_spin() {
    loop {
        black_box(own_stack(drop));
    }
}

#[unsafe(no_mangle)]
extern "C" fn probe_reset() {
    interpreter().reset_after_fork();
    *RECEIVED.lock().unwrap() = Received::default();
}

#[unsafe(no_mangle)]
extern "C" fn probe_describe(id: u32) -> *const c_char {
    let received = RECEIVED.lock().unwrap();
    let stack = &received.stacks[&StackId(id)];
    let frames = Vec::from_iter(stack.frames.iter().map(|frame| {
        let code = &received.codes[&frame.code];
        let lines = LineTable::decode(interpreter().version(), &code.line_table, code.first_line);
        json!([code.name, code.file, lines.line(frame.offset)])
    }));
    answer(json!({ "frames": frames, "gap_after": stack.gap_after }))
}

/// The cost of a stack that has been seen before.
#[unsafe(no_mangle)]
extern "C" fn probe_repeat(times: u32) -> *const c_char {
    let id = own_stack(receive);
    let allocations = allocations::count();
    let start = Instant::now();
    for _ in 0..times {
        assert_eq!(own_stack(|_| panic!("the stack was defined again")), id);
    }
    let nanoseconds = start.elapsed().as_nanos() as f64 / f64::from(times);
    let allocations = allocations::count() - allocations;
    answer(json!({ "ns": nanoseconds, "allocations": allocations }))
}

/// The line of every instruction, where `table` is a JSON list of bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn probe_lines(
    minor: u8,
    table: *const c_char,
    first_line: i32,
    code_bytes: i32,
) -> *const c_char {
    // SAFETY: the script passes a C string.
    let table = unsafe { CStr::from_ptr(table) };
    let table: Vec<u8> = serde_json::from_slice(table.to_bytes()).unwrap();
    let lines = LineTable::decode(Version::from_minor(minor).unwrap(), &table, first_line);
    answer(Value::from_iter((0..code_bytes).step_by(2).map(|offset| lines.line(offset))))
}

/// Samples a process `times` times with one sampler, and counts each distinct stack of each thread.
#[unsafe(no_mangle)]
unsafe extern "C" fn probe_sample(
    pid: u32,
    target: *const c_char,
    times: u32,
    pause_us: u32,
) -> *const c_char {
    // SAFETY: the script passes a C string.
    let target = unsafe { CStr::from_ptr(target) };
    let mut sampler = Sampler::new(pid, serde_json::from_slice(target.to_bytes()).unwrap());
    let mut counts = HashMap::<_, u32>::new();
    let mut durations = Vec::new();
    let mut torn = 0;
    for _ in 0..times {
        let start = Instant::now();
        let sample = match sampler.sample() {
            Ok(sample) => sample,
            Err(SampleError::Forbidden) => return answer(json!("forbidden")),
            Err(SampleError::Gone) => return answer(json!("gone")),
            Err(SampleError::Displaced) => return answer(json!("displaced")),
            Err(error) => panic!("{error}"),
        };
        durations.push(start.elapsed());
        torn += sample.torn;
        for thread in sample.threads {
            let key = (thread.tid, thread.frames, thread.gap_after, thread.lacks_inner_frames);
            *counts.entry(key).or_default() += 1;
        }
        std::thread::sleep(Duration::from_micros(pause_us.into()));
    }
    let stacks = Value::from_iter(counts.iter().map(|((tid, frames, gap_after, lacks), count)| {
        let frames = frames.iter().map(|frame| json!([*frame.function, *frame.file, frame.line]));
        json!({
            "tid": tid,
            "frames": Value::from_iter(frames),
            "gap_after": gap_after,
            "lacks_inner_frames": lacks,
            "count": count,
        })
    }));
    durations.sort();
    let median_ns = durations[durations.len() / 2].as_nanos() as u64;
    answer(json!({ "stacks": stacks, "torn": torn, "median_ns": median_ns }))
}
