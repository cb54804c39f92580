use std::ffi::{CStr, c_int};
use std::ptr::{null, null_mut};

use wavetap_vendor::rocm::hip_client::{Compiler, Handle, Runtime};

use super::{BLOCK, Device, ELEMENTS, KERNEL_NAMES, Kernel};
use crate::Result;

const _: () = assert!(BLOCK == 64, "the source assumes it");

/// Without HIP's headers, which not every installation's run-time compiler has.
const SOURCE: &CStr = c"
    #define KERNEL extern \"C\" __attribute__((global)) void
    #define INDEX (__builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x())
    KERNEL scale_add(const float* x, float* y) { y[INDEX] += 2 * x[INDEX]; }
    KERNEL square_root(const float* x, float* y) {
        float square = y[INDEX], root = square;
        // Every element of x is 2, and the square is 16.
        float two = x[INDEX % 64 * (int)square];
        for (int round = 0; round < 8; round++) root = (root + square / root) / two;
        y[INDEX] = root;
    }";

/// Calls HIP, and turns a failure into an error that names it.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: every use passes HIP's own handles, and buffers of the sizes stated.
        match unsafe { ($library.$function)($($argument),*) } {
            0 => Result::Ok(()),
            status => Err(format!("{} failed with HIP error {status}. Check `rocminfo`, and that you may use /dev/kfd", stringify!($function)).into()),
        }
    };
}

pub fn device_names() -> Result<Vec<String>> {
    let (runtime, mut count, mut version) = (Runtime::installed()?, 0, 0);
    call!(runtime, hipGetDeviceCount(&mut count))?;
    call!(runtime, hipRuntimeGetVersion(&mut version))?;
    let name = |device| {
        let mut name = [0u8; 256];
        call!(runtime, hipDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int, device))?;
        let name = CStr::from_bytes_until_nul(&name)?.to_string_lossy();
        Ok(format!("{name} (HIP {}.{})", version / 10_000_000, version / 100_000 % 100))
    };
    (0..count).map(name).collect()
}

fn compile() -> Result<Vec<u8>> {
    let (compiler, mut program, mut size) = (Compiler::installed()?, null_mut(), 0);
    call!(
        compiler,
        hiprtcCreateProgram(&mut program, SOURCE.as_ptr(), c"demo".as_ptr(), 0, null(), null())
    )?;
    call!(compiler, hiprtcCompileProgram(program, 0, null()))?;
    call!(compiler, hiprtcGetCodeSize(program, &mut size))?;
    let mut code = vec![0; size];
    call!(compiler, hiprtcGetCode(program, code.as_mut_ptr()))?;
    Ok(code)
}

pub struct Hip {
    runtime: Runtime,
    kernels: [Handle; 2],
    buffers: [Handle; 2],
}

impl Hip {
    pub fn open() -> Result<Self> {
        let (runtime, mut module, mut kernels, mut buffers) =
            (Runtime::installed()?, null_mut(), [null_mut(); 2], [null_mut(); 2]);
        for buffer in &mut buffers {
            call!(runtime, hipMalloc(buffer, ELEMENTS * size_of::<f32>()))?;
        }
        // HIP may read the code again at any time.
        let code = compile()?.leak();
        call!(runtime, hipModuleLoadData(&mut module, code.as_ptr()))?;
        for (kernel, name) in kernels.iter_mut().zip(KERNEL_NAMES) {
            call!(runtime, hipModuleGetFunction(kernel, module, name.as_ptr()))?;
        }
        Ok(Self { runtime, kernels, buffers })
    }
}

impl Device for Hip {
    fn upload(&self, x: &[f32; ELEMENTS]) -> Result<()> {
        call!(self.runtime, hipMemcpyHtoD(self.buffers[0], x.as_ptr().cast(), size_of_val(x)))?;
        call!(self.runtime, hipMemset(self.buffers[1], 0, size_of_val(x)))
    }

    fn launch(&self, kernel: Kernel) -> Result<()> {
        let mut buffers = self.buffers;
        let mut arguments = buffers.each_mut().map(|buffer| std::ptr::from_mut(buffer).cast());
        let Self { runtime, kernels, .. } = self;
        let kernel = kernels[kernel as usize];
        let [grid, block] = [ELEMENTS / BLOCK, BLOCK].map(|size| size as u32);
        let (stream, list, extra) = (null_mut(), arguments.as_mut_ptr(), null_mut());
        call!(
            runtime,
            hipModuleLaunchKernel(kernel, grid, 1, 1, block, 1, 1, 0, stream, list, extra)
        )
    }

    fn wait(&self) -> Result<()> {
        call!(self.runtime, hipDeviceSynchronize())
    }

    fn download(&self, y: &mut [f32; ELEMENTS]) -> Result<()> {
        call!(self.runtime, hipMemcpyDtoH(y.as_mut_ptr().cast(), self.buffers[1], size_of_val(y)))
    }
}
