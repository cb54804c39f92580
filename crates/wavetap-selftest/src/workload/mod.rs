//! A small real GPU program, for `demo` and `doctor` to record. It runs in a process of its own.

mod cuda;
mod hip;
mod nvtx;
mod opencl;

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fmt, thread};

use wavetap_record::apart;

use self::nvtx::Nvtx;
use crate::Result;

/// The executable must answer `SUBCOMMAND WORDS...` by calling [`serve`].
pub const SUBCOMMAND: &str = "workload";
const LIST_DEVICES: &str = "devices";
/// With either of these words, each step needs a batch that takes `LOADING` to load.
pub const LOADS_IN_LINE: &str = "slow-input";
pub const LOADS_AHEAD: &str = "prefetched-input";
pub const LOADING: Duration = Duration::from_millis(5);

pub const ELEMENTS: usize = 1 << 15;
pub const BLOCK: usize = 64;
pub const STEPS: u64 = 20;
const SCALE_ADDS: u64 = 4;
pub const KERNELS: u64 = STEPS * (SCALE_ADDS + 1);
pub const RANGES: u64 = STEPS * 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Cuda,
    Hip,
    Opencl,
    /// Only the ranges.
    None,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["CUDA", "HIP", "OpenCL", "none"][*self as usize])
    }
}

/// Both take the buffers `x` and `y`, and a thread for each element.
#[derive(Clone, Copy)]
enum Kernel {
    /// `y += 2 * x`
    ScaleAdd,
    /// `y = sqrt(y)`, by Newton's method
    SquareRoot,
}

const KERNEL_NAMES: [&std::ffi::CStr; 2] = [c"scale_add", c"square_root"];

trait Device {
    /// Copies `x` in and zeroes `y`.
    fn upload(&self, x: &[f32; ELEMENTS]) -> Result<()>;
    fn launch(&self, kernel: Kernel) -> Result<()>;
    fn wait(&self) -> Result<()>;
    fn download(&self, y: &mut [f32; ELEMENTS]) -> Result<()>;
}

pub fn command(api: Api) -> Result<Vec<OsString>> {
    Ok(vec![env::current_exe()?.into(), SUBCOMMAND.into(), api.to_string().to_lowercase().into()])
}

/// The names of an API's devices, or why it has none.
pub fn find_devices(api: Api) -> Result<Vec<String>> {
    let words = command(api)?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).arg(LIST_DEVICES).stderr(Stdio::null());
    let crashed = format!("the {api} driver crashed while listing devices. Reinstall it");
    let names: Vec<String> = apart::ask(&mut command)?.ok_or(crashed)??;
    if names.is_empty() { Err(format!("the {api} driver has no device").into()) } else { Ok(names) }
}

pub fn serve(words: &[String]) -> Result<()> {
    let is_named = |api: &Api| words.first() == Some(&api.to_string().to_lowercase());
    let api = [Api::Cuda, Api::Hip, Api::Opencl, Api::None].into_iter().find(is_named);
    let api = api.ok_or("give cuda, hip, opencl or none")?;
    if words.ends_with(&[LIST_DEVICES.into()]) {
        return Ok(apart::answer(match api {
            Api::Cuda => cuda::device_names(),
            Api::Hip => hip::device_names(),
            Api::Opencl | Api::None => opencl::device_names(),
        })?);
    }
    let nvtx = Nvtx::connect();
    let device: Option<Box<dyn Device>> = match api {
        Api::Cuda => Some(Box::new(cuda::Cuda::open()?)),
        Api::Hip => Some(Box::new(hip::Hip::open()?)),
        Api::Opencl => Some(Box::new(opencl::OpenCl::open()?)),
        Api::None => None,
    };
    let stage = |name, action: &mut dyn FnMut(&dyn Device) -> Result<()>| {
        nvtx.range(name, || device.as_deref().map_or(Ok(()), action))
    };
    let array = |value: f32| -> Box<[f32; ELEMENTS]> {
        vec![value; ELEMENTS].try_into().expect("the length is right")
    };
    let (x, mut y) = (array(2.0), array(4.0));
    let load = || thread::sleep(LOADING);
    let has = |word: &str| words.iter().any(|given| given == word);
    let mut workers =
        Vec::from_iter((0..STEPS).filter(|_| has(LOADS_AHEAD)).map(|_| thread::spawn(load)));
    for _ in 0..STEPS {
        nvtx.range(c"step", || {
            if let Some(worker) = workers.pop() {
                worker.join().map_err(|_| "a worker failed")?;
            } else if has(LOADS_IN_LINE) {
                load();
            }
            stage(c"upload", &mut |device| device.upload(&x))?;
            stage(c"compute", &mut |device| {
                (0..SCALE_ADDS).try_for_each(|_| device.launch(Kernel::ScaleAdd))?;
                device.launch(Kernel::SquareRoot)?;
                device.wait()
            })?;
            stage(c"download", &mut |device| device.download(&mut y))
        })?;
    }
    // Four times 2 * 2 is 16.
    if y.iter().all(|root| (root - 4.0).abs() < 1e-3) {
        Ok(())
    } else {
        Err("the device computed a wrong answer. Check its driver".into())
    }
}
