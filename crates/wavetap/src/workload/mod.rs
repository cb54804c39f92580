//! A small real GPU program, for `demo` and `doctor` to record. It runs in a process of its own.

mod cuda;
mod hip;
mod nvtx;
mod opencl;

use std::ffi::OsString;
use std::process::Command;
use std::{env, fmt};

use clap::{Args, ValueEnum};

use self::nvtx::Nvtx;
use crate::Result;

pub const ELEMENTS: usize = 1 << 20;
pub const BLOCK: usize = 64;
pub const STEPS: u64 = 20;
const SCALE_ADDS: u64 = 4;
pub const KERNELS: u64 = STEPS * (SCALE_ADDS + 1);
pub const RANGES: u64 = STEPS * 4;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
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

#[derive(Args)]
pub struct Arguments {
    #[arg(ignore_case = true)]
    api: Api,
    /// Only name the devices, a line each
    #[arg(long)]
    list: bool,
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
    Ok(vec![env::current_exe()?.into(), "workload".into(), api.to_string().to_lowercase().into()])
}

/// The names of an API's devices, or why it has none. Drivers start threads and can crash, so another
/// process asks.
pub fn find_devices(api: Api) -> Result<Vec<String>> {
    let command = command(api)?;
    let output = Command::new(&command[0]).args(&command[1..]).arg("--list").output()?;
    let names: Vec<_> = String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect();
    let problem = String::from_utf8_lossy(&output.stderr);
    match problem.lines().find_map(|line| line.strip_prefix("wavetap: error: ")) {
        _ if output.status.success() && !names.is_empty() => Ok(names),
        Some(problem) => Err(problem.into()),
        None => Err(format!(
            "the {api} driver failed while listing devices ({}). Reinstall it",
            output.status
        )
        .into()),
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    if arguments.list {
        let names = match arguments.api {
            Api::Cuda => cuda::device_names()?,
            Api::Hip => hip::device_names()?,
            Api::Opencl | Api::None => opencl::device_names()?,
        };
        println!("{}", names.join("\n"));
        return Ok(());
    }
    let nvtx = Nvtx::connect();
    let device: Option<Box<dyn Device>> = match arguments.api {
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
    for _ in 0..STEPS {
        nvtx.range(c"step", || {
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
