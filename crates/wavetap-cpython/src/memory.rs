//! What the readers of frames and code objects need of a process's memory, whether it is ours or not.

pub trait Memory {
    /// Fills all of `into`, or gives `None`.
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<()>;

    /// The base may be garbage, so the sum is allowed to wrap.
    #[inline(always)]
    fn array<const N: usize>(&mut self, base: u64, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(base.wrapping_add(offset), &mut bytes)?;
        Some(bytes)
    }

    #[inline(always)]
    fn word(&mut self, base: u64, offset: u64) -> Option<u64> {
        self.array(base, offset).map(u64::from_ne_bytes)
    }

    #[inline(always)]
    fn int(&mut self, base: u64, offset: u64) -> Option<i32> {
        self.array(base, offset).map(i32::from_ne_bytes)
    }

    fn bytes(&mut self, base: u64, offset: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.read(base.wrapping_add(offset), &mut bytes)?;
        Some(bytes)
    }
}
