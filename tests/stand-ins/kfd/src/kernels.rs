//! Executes kernels with wavetap's interpreter, on the real memory. A program that checks its own results
//! thereby checks the interpreter.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard};

use wavetap_interpreter::{Code, Launch, Memory, Observer, Outcome, Request};
use wavetap_vendor::rocm::comgr::Disassembler;
use wavetap_vendor::rocm::dispatch::Packet;

use crate::queue::Queue;

static ATOMICS: Mutex<()> = Mutex::new(());

struct HostMemory(Option<MutexGuard<'static, ()>>);

impl Memory for HostMemory {
    fn load(&mut self, address: u64, bytes: &mut [u8], _: &mut [u8]) {
        // SAFETY: a kernel with a wrong address faults here, as it would on a GPU.
        unsafe { bytes.as_mut_ptr().copy_from(address as *const u8, bytes.len()) };
    }

    fn store(&mut self, address: u64, bytes: &[u8], _: &[u8]) {
        // SAFETY: as above.
        unsafe { bytes.as_ptr().copy_to(address as *mut u8, bytes.len()) };
    }

    fn hold(&mut self, is_held: bool) {
        self.0 = is_held.then(|| ATOMICS.lock().unwrap());
    }
}

struct UntilDestroyed<'a>(&'a Queue);

impl Observer for UntilDestroyed<'_> {
    fn request(&mut self, _: &Request) {}

    fn has_had_enough(&mut self, _: u64) -> bool {
        self.0.is_destroyed()
    }
}

pub struct Executor<'a> {
    queue: &'a Queue,
    structure: u64,
    wants_all: bool,
    disassembler: Option<Disassembler>,
    reported: BTreeSet<String>,
}

impl<'a> Executor<'a> {
    /// `structure` is the address of the queue's `amd_queue_t`.
    pub fn new(queue: &'a Queue, structure: u64) -> Self {
        let wants_all = std::env::var_os("STAND_IN_KERNELS").is_some_and(|mode| mode == "execute");
        Self { queue, structure, wants_all, disassembler: None, reported: BTreeSet::new() }
    }

    /// ROCr's own kernels, which are in the host's memory, always run, since they load the program's.
    pub fn wants(&self, packet: &Packet) -> bool {
        self.wants_all || !crate::driver::is_on_a_gpu(packet.descriptor)
    }

    /// Workgroups run one after another.
    pub fn run(&mut self, slot: u64, packet: Packet) {
        let disassembler = self
            .disassembler
            .get_or_insert_with(|| Disassembler::new(self.queue.architecture).unwrap());
        let (mut memory, mut observer) = (HostMemory(None), UntilDestroyed(self.queue));
        let launch = Launch::new(
            [slot, self.structure],
            Code::new(disassembler),
            &mut memory,
            &mut observer,
        );
        let mut launch = launch.expect("the launch is valid");
        launch.play_gpu();
        (0..packet.workgroups()).all(|workgroup| launch.run(workgroup) == Outcome::Finished);

        let unmodelled =
            launch.inexact_instructions().into_iter().map(|name| format!("{name} is not modelled"));
        for problem in
            unmodelled.chain(launch.gaps().iter().map(|gap| format!("a gap was met: {gap:?}")))
        {
            if self.reported.insert(problem.clone()) {
                eprintln!("stand-in-kfd: results may be wrong, since {problem}");
            }
        }
    }
}
