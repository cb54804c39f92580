//! Ids for the kernel names that a vendor's records point to.

use std::ffi::{CStr, c_char};

use foldhash::HashMap;

use crate::link;

const MOST_ADDRESSES: usize = 1 << 14;

/// By address. The text is kept too, because an address may be reused once its module is unloaded.
#[derive(Default)]
pub struct KernelNames(HashMap<usize, (Box<[u8]>, u32)>);

/// # Safety
/// `address` must be 0 or that of a C string which outlives the result.
pub unsafe fn text_at<'a>(address: usize) -> &'a [u8] {
    match address {
        0 => &[],
        // SAFETY: the caller's promise.
        _ => unsafe { CStr::from_ptr(address as *const c_char) }.to_bytes(),
    }
}

impl KernelNames {
    pub fn id(&mut self, name: &[u8]) -> u32 {
        let address = name.as_ptr().addr();
        if let Some((_, id)) = self.0.get(&address).filter(|(known, _)| **known == *name) {
            return *id;
        }
        if self.0.len() >= MOST_ADDRESSES {
            self.0.clear();
        }
        let id = link::intern(name);
        self.0.insert(address, (name.into(), id));
        id
    }
}
