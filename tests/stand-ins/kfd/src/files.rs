//! The functions of the C library and of libdrm through which ROCr reaches the driver.
//!
//! Those that take a variable list of arguments are given a fixed one, which is passed in the same way.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int, c_long, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use libc::{iovec, syscall};

use crate::{driver, topology};

const DEVICES: [&[u8]; 2] = [b"/dev/kfd", b"/dev/dri/renderD"];
const REDIRECTED: [&[u8]; 3] = [
    b"/sys/devices/virtual/kfd/kfd/topology",
    b"/sys/class/kfd/kfd/topology",
    b"/sys/module/amdgpu",
];
const KFD_REQUESTS: u8 = b'K';

/// By descriptor.
static IS_DEVICE: [AtomicBool; 4096] = [const { AtomicBool::new(false) }; 4096];

fn is_device(descriptor: c_int) -> bool {
    IS_DEVICE.get(descriptor as usize).is_some_and(|flag| flag.load(SeqCst))
}

fn open_device() -> c_int {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"kfd".as_ptr(), libc::MFD_CLOEXEC) };
    IS_DEVICE[descriptor as usize].store(true, SeqCst);
    descriptor
}

fn redirect(path: &CStr) -> Cow<'_, CStr> {
    let Some(rest) = REDIRECTED.iter().find_map(|folder| path.to_bytes().strip_prefix(*folder))
    else {
        return path.into();
    };
    CString::new([topology::FOLDER.as_os_str().as_bytes(), rest].concat()).unwrap().into()
}

/// Exports C functions, whose pointers are their callers' to vouch for.
macro_rules! export {
    ($(fn $name:ident($($argument:tt: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the function's contract is that of its namesake.
            unsafe { $body }
        }
    )*};
}

/// Calls the C library's own version of a function whose first argument is a path, with that redirected.
macro_rules! next {
    ($name:literal, $path:ident, $other:expr) => {{
        let next: extern "C" fn(*const c_char, *const c_void) -> *mut c_void =
            std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, $name.as_ptr()));
        next(redirect(CStr::from_ptr($path)).as_ptr(), $other)
    }};
}

export! {
    fn openat(folder: c_int, path: *const c_char, flags: c_int, mode: c_int) -> c_int {
        let path = CStr::from_ptr(path);
        if DEVICES.iter().any(|device| path.to_bytes().starts_with(device)) {
            return open_device();
        }
        syscall(libc::SYS_openat, folder, redirect(path).as_ptr(), flags, mode) as c_int
    }

    fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
        openat(libc::AT_FDCWD, path, flags, mode)
    }

    fn open64(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
        open(path, flags, mode)
    }

    fn close(descriptor: c_int) -> c_int {
        IS_DEVICE.get(descriptor as usize).inspect(|flag| flag.store(false, SeqCst));
        syscall(libc::SYS_close, descriptor) as c_int
    }

    fn stat(path: *const c_char, found: *mut c_void) -> c_int {
        syscall(libc::SYS_newfstatat, libc::AT_FDCWD, redirect(CStr::from_ptr(path)).as_ptr(), found, 0) as c_int
    }

    fn fopen(path: *const c_char, mode: *const c_void) -> *mut c_void {
        next!(c"fopen", path, mode)
    }

    fn fopen64(path: *const c_char, mode: *const c_void) -> *mut c_void {
        next!(c"fopen64", path, mode)
    }

    fn opendir(path: *const c_char) -> *mut c_void {
        next!(c"opendir", path, std::ptr::null())
    }

    fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
        if !is_device(descriptor) {
            return syscall(libc::SYS_ioctl, descriptor, request, argument) as c_int;
        }
        if (request >> 8) as u8 == KFD_REQUESTS && driver::serve(request as u8, argument) {
            return 0;
        }
        *libc::__errno_location() = libc::EINVAL;
        -1
    }

    fn mmap(address: *mut c_void, bytes: usize, access: c_int, flags: c_int, descriptor: c_int, offset: c_long) -> *mut c_void {
        let (flags, descriptor, offset) = match is_device(descriptor) {
            // It was mapped when it was allocated.
            true if flags & libc::MAP_FIXED != 0 => return address,
            true => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0),
            false => (flags, descriptor, offset),
        };
        syscall(libc::SYS_mmap, address, bytes, access, flags, descriptor, offset) as *mut c_void
    }

    fn process_vm_readv(process: c_int, to: &iovec, to_count: usize, from: &iovec, from_count: usize, flags: usize) -> isize {
        // As with a real GPU, the kernel cannot read its memory for a process.
        let from = if driver::is_on_a_gpu(from.iov_base as u64) { &iovec { iov_base: std::ptr::null_mut(), ..*from } } else { from };
        syscall(libc::SYS_process_vm_readv, process, to, to_count, from, from_count, flags) as isize
    }

    fn drmOpenRender(_: c_int) -> c_int {
        open_device()
    }

    fn drmClose(descriptor: c_int) -> c_int {
        close(descriptor)
    }

    fn amdgpu_device_initialize(_: c_int, major: &mut u32, minor: &mut u32, handle: &mut usize) -> c_int {
        (*major, *minor, *handle) = (3, 59, 1);
        0
    }

    fn amdgpu_device_deinitialize(_: usize) -> c_int {
        0
    }

    fn amdgpu_device_get_fd(_: usize) -> c_int {
        open_device()
    }

    fn amdgpu_get_marketing_name(_: usize) -> *const c_char {
        c"Stand-in Instinct".as_ptr()
    }

    fn amdgpu_query_gpu_info(_: usize, facts: &mut [u32; GPU_INFO_WORDS]) -> c_int {
        *facts = [0; GPU_INFO_WORDS];
        (facts[FAMILY], facts[CLOCK_KILOHERTZ]) = (141, 1_000_000 / crate::NS_PER_TICK as u32);
        0
    }
}

/// The start of `amdgpu_gpu_info`, and two of its words.
const GPU_INFO_WORDS: usize = 24;
const FAMILY: usize = 3;
const CLOCK_KILOHERTZ: usize = 18;
