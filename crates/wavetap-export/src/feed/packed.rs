//! Rows as short strings of bytes, which are cheap to sort and spill, and become entries at the end.
//!
//! A row is its kind and then its fields, all as varints. Most texts are ids in a dictionary.

use std::borrow::Cow;
use std::rc::Rc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use foldhash::HashMap;
use wavetap_analysis::names;
use wavetap_store::RecordBatch;
use wavetap_store::column::{self, Kind as _, Texts};

use crate::field::{NULL, Text};
use crate::{Kind, Names, varint};

/// A column's further texts are spelt out in each row, so that unique names cannot fill memory.
const DICTIONARY_BYTES_PER_COLUMN: usize = 8 << 20;
const OVERHEAD_PER_TEXT: usize = 96;

/// A packed text begins with one of these, or with its id added to `SPELT_OUT`.
const NULL_TEXT: u64 = 0;
const SPELT_OUT: u64 = 1;

#[derive(Default)]
pub struct Dictionary {
    /// Each with a NUL after it. Ids count from 1.
    texts: Vec<Rc<str>>,
    ids: HashMap<Rc<str>, u32>,
    column_bytes: HashMap<(Kind, usize), usize>,
    terminated: String,
}

impl Dictionary {
    /// 0 if there is no room for it.
    fn id(&mut self, text: &str, column: (Kind, usize)) -> u32 {
        self.terminated.clear();
        self.terminated.extend([text, "\0"]);
        if let Some(&id) = self.ids.get(self.terminated.as_str()) {
            return id;
        }
        let bytes = self.column_bytes.entry(column).or_default();
        if *bytes > DICTIONARY_BYTES_PER_COLUMN {
            return 0;
        }
        *bytes += text.len() + OVERHEAD_PER_TEXT;
        let text: Rc<str> = self.terminated.as_str().into();
        self.texts.push(text.clone());
        self.ids.insert(text, self.texts.len() as u32);
        self.texts.len() as u32
    }
}

enum Cells<'a> {
    /// With nulls filled in. Reals are their bits.
    Numbers(Cow<'a, [i64]>),
    /// With the dictionary's id for each key that has been met.
    Texts(Texts<'a>, Vec<Option<u32>>),
}

impl<'a> Cells<'a> {
    fn new(array: &'a ArrayRef) -> Self {
        if let Some(integers) = array.as_primitive_opt::<Int64Type>() {
            Self::Numbers(match integers.null_count() {
                0 => Cow::Borrowed(integers.values()),
                nulls if nulls == integers.len() => vec![NULL; nulls].into(),
                _ => integers.iter().map(|number| number.unwrap_or(NULL)).collect(),
            })
        } else if let Some(reals) = array.as_primitive_opt::<Float64Type>() {
            let bits = |real: Option<f64>| real.unwrap_or(f64::NAN).to_bits() as i64;
            Self::Numbers(reals.iter().map(bits).collect())
        } else {
            let texts = column::Text::view(array);
            Self::Texts(texts, vec![None; texts.dictionary.len()])
        }
    }
}

/// Packs the rows of one batch of a table.
pub struct Packer<'a> {
    kind: Kind,
    columns: Vec<Cells<'a>>,
    /// The column whose names are to be shortened.
    shortened: Option<usize>,
    dictionary: &'a mut Dictionary,
}

impl<'a> Packer<'a> {
    pub fn new(
        kind: Kind,
        batch: &'a RecordBatch,
        names: Names,
        dictionary: &'a mut Dictionary,
    ) -> Self {
        let names = if kind == Kind::Kernel { names } else { Names::Full };
        let cells = |&field: &&str| match (field, names) {
            ("name", Names::Mangled) => Cells::new(&batch["mangled_name"]),
            _ => Cells::new(&batch[field]),
        };
        let fields = kind.fields().iter();
        let shortened = fields.clone().position(|&field| field == "name" && names == Names::Short);
        Self { kind, columns: fields.map(cells).collect(), shortened, dictionary }
    }

    pub fn pack(&mut self, row: usize, out: &mut Vec<u8>) {
        out.push(self.kind as u8);
        for (index, cells) in self.columns.iter_mut().enumerate() {
            match cells {
                Cells::Numbers(numbers) => {
                    // Zigzag, plus one so that null wraps round to a single byte.
                    let number = numbers[row];
                    varint::put(out, (((number << 1) ^ (number >> 63)) as u64).wrapping_add(1));
                }
                Cells::Texts(texts, _) if texts.keys.is_null(row) => varint::put(out, NULL_TEXT),
                Cells::Texts(texts, ids) => {
                    let text = || match self.shortened == Some(index) {
                        true => Cow::Owned(names::shorten(&[texts.value(row)]).concat()),
                        false => Cow::Borrowed(texts.value(row)),
                    };
                    let id = *ids[texts.keys.value(row) as usize]
                        .get_or_insert_with(|| self.dictionary.id(&text(), (self.kind, index)));
                    varint::put(out, SPELT_OUT + u64::from(id));
                    if id == 0 {
                        let text = text();
                        varint::put(out, text.len() as u64 + 1);
                        out.extend_from_slice(text.as_bytes());
                        out.push(0);
                    }
                }
            }
        }
    }
}

/// Reads what `Packer` wrote.
pub struct Unpacker<'a> {
    pub bytes: &'a [u8],
    pub dictionary: &'a Dictionary,
}

impl<'a> Unpacker<'a> {
    /// Begins the next row, if there is one.
    #[inline(always)]
    pub fn kind(&mut self) -> Option<Kind> {
        self.bytes.split_off_first().map(|&kind| Kind::ALL[usize::from(kind)])
    }

    #[inline(always)]
    pub fn number(&mut self) -> i64 {
        let zigzag = varint::take(&mut self.bytes).wrapping_sub(1);
        (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
    }

    #[inline(always)]
    pub fn text(&mut self) -> Text<'a> {
        match varint::take(&mut self.bytes) {
            NULL_TEXT => Text::NULL,
            SPELT_OUT => {
                let length = varint::take(&mut self.bytes) as usize;
                let text =
                    self.bytes.split_off(..length).and_then(|text| str::from_utf8(text).ok());
                Text::new(text.expect("text was packed"), 0)
            }
            code => {
                let id = code - SPELT_OUT;
                Text::new(&self.dictionary.texts[id as usize - 1], id as u32)
            }
        }
    }
}
