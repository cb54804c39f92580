//! What a kernel was launched with. Launches repeat, so each distinct shape is kept once.

use std::ops::Index;

use foldhash::HashMap;

/// A reader gives `grid` or `global`, whichever its file has.
#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub grid: Option<[i64; 3]>,
    pub block: Option<[i64; 3]>,
    pub global: Option<[i64; 3]>,
    pub registers: Option<i64>,
    pub shared_bytes: Option<i64>,
    pub dynamic_shared_bytes: Option<i64>,
    pub matrix_registers: Option<i64>,
    pub scratch_bytes: Option<i64>,
}

impl Shape {
    /// The sizes in x, y and z, if all are known. Tools write 0 for one that is not.
    pub fn sizes(sizes: [Option<i64>; 3]) -> Option<[i64; 3]> {
        let [x, y, z] = sizes.map(|size| size.filter(|&size| size > 0));
        Some([x?, y?, z?])
    }

    fn completed(self) -> Self {
        let with_block = |sizes: Option<[i64; 3]>, combine: fn(i64, i64) -> Option<i64>| {
            let (sizes, block) = sizes.zip(self.block)?;
            Self::sizes([0, 1, 2].map(|axis| combine(sizes[axis], block[axis])))
        };
        // The last block may be a partial one.
        let blocks = |threads: i64, block| Some((threads - 1).checked_div(block)? + 1);
        Self {
            grid: self.grid.or_else(|| with_block(self.global, blocks)),
            global: self.global.or_else(|| with_block(self.grid, i64::checked_mul)),
            ..self
        }
    }

    /// With whatever it lacks taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            grid: self.grid.or(other.grid),
            block: self.block.or(other.block),
            global: self.global.or(other.global),
            registers: self.registers.or(other.registers),
            shared_bytes: self.shared_bytes.or(other.shared_bytes),
            dynamic_shared_bytes: self.dynamic_shared_bytes.or(other.dynamic_shared_bytes),
            matrix_registers: self.matrix_registers.or(other.matrix_registers),
            scratch_bytes: self.scratch_bytes.or(other.scratch_bytes),
        }
    }

    /// The threads in the launch and in a block, which files of any dimensions agree on.
    pub fn threads(&self) -> [Option<i64>; 2] {
        [self.global, self.block].map(|sizes| sizes?.into_iter().try_fold(1, i64::checked_mul))
    }
}

/// By default, the shape of which nothing is known.
#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ShapeId(u32);

pub struct Shapes {
    ids: HashMap<Shape, ShapeId>,
    all: Vec<Shape>,
}

impl Default for Shapes {
    fn default() -> Self {
        let mut shapes = Self { ids: HashMap::default(), all: Vec::new() };
        shapes.add(Shape::default());
        shapes
    }
}

impl Shapes {
    pub fn add(&mut self, shape: Shape) -> ShapeId {
        *self.ids.entry(shape).or_insert_with(|| {
            self.all.push(shape.completed());
            ShapeId(self.all.len() as u32 - 1)
        })
    }
}

impl Index<ShapeId> for Shapes {
    type Output = Shape;

    fn index(&self, id: ShapeId) -> &Shape {
        &self.all[id.0 as usize]
    }
}
