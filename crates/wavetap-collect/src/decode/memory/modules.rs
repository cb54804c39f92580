//! The images of device code that a process has sent.

use foldhash::HashMap;
use wavetap_symbols::{CodeObject, Module};
use wavetap_wire::record::ModulePiece;

pub enum Image {
    Nvidia(Module),
    Amd(CodeObject),
    Unreadable,
}

#[derive(Default)]
pub struct Modules {
    arriving: HashMap<u32, Vec<u8>>,
    whole: HashMap<u32, Image>,
}

impl Modules {
    pub fn add_piece(&mut self, piece: ModulePiece, bytes: &[u8]) {
        self.arriving.entry(piece.module).or_default().extend(bytes);
        if piece.is_last != 0 {
            let bytes = self.arriving.remove(&piece.module).unwrap_or_default();
            let image = CodeObject::parse(&bytes)
                .map(Image::Amd)
                .or_else(|| Module::parse(&bytes).map(Image::Nvidia));
            self.whole.insert(piece.module, image.unwrap_or(Image::Unreadable));
        }
    }

    pub fn get(&self, module: u32) -> Option<&Image> {
        self.whole.get(&module)
    }

    /// One may still be on its way through another thread's ring. None has the id 0.
    pub fn is_awaited(&self, module: u32) -> bool {
        module != 0 && !self.whole.contains_key(&module)
    }
}
