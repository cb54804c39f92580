//! The kinds of column, and how each is built and read.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, DictionaryArray, Float64Array, Int32Array, Int64Array, StringArray,
};
use arrow_buffer::NullBufferBuilder;
use arrow_schema::{DataType, Field};
use foldhash::HashMap;
use wavetap_vocabulary::{Vocabulary, Word};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Storage {
    /// Integers that change little from row to row, stored as differences.
    Series,
    /// Integers with few distinct values, stored with a dictionary.
    Choice,
    Real,
    Text,
}

#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub storage: Storage,
    pub nullable: bool,
}

impl Column {
    pub fn field(&self) -> Field {
        let data_type = match self.storage {
            Storage::Series | Storage::Choice => DataType::Int64,
            Storage::Real => DataType::Float64,
            Storage::Text => {
                DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
            }
        };
        Field::new(self.name, data_type, self.nullable)
    }
}

/// A column's type, as the schema declares it.
pub trait Kind {
    const STORAGE: Storage;
    const NULLABLE: bool = false;
    type Value<'a>: Default;
    type Builder: ColumnBuilder;
    type View<'a>;

    fn push(builder: &mut Self::Builder, value: Self::Value<'_>);
    fn view(array: &ArrayRef) -> Self::View<'_>;
}

pub trait ColumnBuilder: Default {
    fn push_null(&mut self);
    fn finish(&mut self) -> ArrayRef;
    /// Memory held beyond a fixed amount for each row.
    fn text_bytes(&self) -> usize {
        0
    }
}

pub struct Series;
pub struct Choice;
pub struct Real;
pub struct Text;

macro_rules! number_kind {
    ($kind:ident, $value:ty, $arrow:ty, $array:ty) => {
        impl Kind for $kind {
            const STORAGE: Storage = Storage::$kind;
            type Value<'a> = $value;
            type Builder = Numbers<$value>;
            type View<'a> = &'a $array;

            #[inline(always)]
            fn push(builder: &mut Self::Builder, value: $value) {
                builder.values.push(value);
            }

            fn view(array: &ArrayRef) -> Self::View<'_> {
                array.as_primitive::<$arrow>()
            }
        }
    };
}

number_kind!(Series, i64, Int64Type, Int64Array);
number_kind!(Choice, i64, Int64Type, Int64Array);
number_kind!(Real, f64, Float64Type, Float64Array);

impl<K: Kind> Kind for Option<K> {
    const STORAGE: Storage = K::STORAGE;
    const NULLABLE: bool = true;
    type Value<'a> = Option<K::Value<'a>>;
    type Builder = K::Builder;
    type View<'a> = K::View<'a>;

    #[inline(always)]
    fn push(builder: &mut Self::Builder, value: Self::Value<'_>) {
        match value {
            Some(value) => K::push(builder, value),
            None => builder.push_null(),
        }
    }

    fn view(array: &ArrayRef) -> Self::View<'_> {
        K::view(array)
    }
}

/// Nulls are listed apart, so that a value costs one store.
#[derive(Default)]
pub struct Numbers<T> {
    values: Vec<T>,
    null_runs: Vec<std::ops::Range<usize>>,
}

impl<T: Default> Numbers<T> {
    #[inline(always)]
    fn add_null(&mut self) {
        let row = self.values.len();
        match self.null_runs.last_mut() {
            Some(run) if run.end == row => run.end += 1,
            _ => self.null_runs.push(row..row + 1),
        }
        self.values.push(T::default());
    }

    fn take(&mut self) -> (Vec<T>, Option<arrow_buffer::NullBuffer>) {
        let rows = self.values.len();
        let mut nulls = NullBufferBuilder::new(rows);
        for run in self.null_runs.drain(..) {
            nulls.append_n_non_nulls(run.start - nulls.len());
            nulls.append_n_nulls(run.len());
        }
        nulls.append_n_non_nulls(rows - nulls.len());
        (std::mem::replace(&mut self.values, Vec::with_capacity(rows)), nulls.finish())
    }
}

macro_rules! number_builder {
    ($value:ty, $array:ty) => {
        impl ColumnBuilder for Numbers<$value> {
            #[inline(always)]
            fn push_null(&mut self) {
                self.add_null();
            }

            fn finish(&mut self) -> ArrayRef {
                let (values, nulls) = self.take();
                Arc::new(<$array>::new(values.into(), nulls))
            }
        }
    };
}

number_builder!(i64, Int64Array);
number_builder!(f64, Float64Array);

#[derive(Default)]
pub struct TextBuilder {
    keys: Numbers<i32>,
    texts: Vec<Arc<str>>,
    key_of: HashMap<Arc<str>, i32>,
    /// Most rows repeat the row before, which spares hashing.
    last_key: usize,
    bytes: usize,
}

impl TextBuilder {
    #[inline(never)]
    fn look_up(&mut self, text: &str) -> usize {
        self.key_of.get(text).map(|&key| key as usize).unwrap_or_else(|| {
            let text: Arc<str> = text.into();
            self.bytes += text.len();
            self.key_of.insert(text.clone(), self.texts.len() as i32);
            self.texts.push(text);
            self.texts.len() - 1
        })
    }
}

impl ColumnBuilder for TextBuilder {
    #[inline(always)]
    fn push_null(&mut self) {
        self.keys.add_null();
    }

    fn finish(&mut self) -> ArrayRef {
        let (keys, nulls) = self.keys.take();
        let texts = StringArray::from_iter_values(self.texts.drain(..));
        self.key_of.clear();
        self.bytes = 0;
        Arc::new(DictionaryArray::new(Int32Array::new(keys.into(), nulls), Arc::new(texts)))
    }

    fn text_bytes(&self) -> usize {
        self.bytes
    }
}

impl Kind for Text {
    const STORAGE: Storage = Storage::Text;
    type Value<'a> = &'a str;
    type Builder = TextBuilder;
    type View<'a> = Texts<'a>;

    #[inline(always)]
    fn push(builder: &mut TextBuilder, text: &str) {
        if builder.texts.get(builder.last_key).is_none_or(|last| **last != *text) {
            builder.last_key = builder.look_up(text);
        }
        builder.keys.values.push(builder.last_key as i32);
    }

    fn view(array: &ArrayRef) -> Texts<'_> {
        let array = array.as_dictionary::<Int32Type>();
        Texts { keys: array.keys(), dictionary: array.values().as_string() }
    }
}

/// A text column: each row's key, and the text of each key.
#[derive(Clone, Copy)]
pub struct Texts<'a> {
    pub keys: &'a Int32Array,
    pub dictionary: &'a StringArray,
}

impl<'a> Texts<'a> {
    pub fn get(&self, row: usize) -> Option<&'a str> {
        self.keys.is_valid(row).then(|| self.value(row))
    }

    /// For a column that has no nulls.
    pub fn value(&self, row: usize) -> &'a str {
        self.dictionary.value(self.keys.value(row) as usize)
    }
}

impl<T: Vocabulary> Kind for Word<T> {
    const STORAGE: Storage = Storage::Text;
    type Value<'a> = Self;
    type Builder = TextBuilder;
    type View<'a> = Words<'a, T>;

    #[inline(always)]
    fn push(builder: &mut TextBuilder, word: Self) {
        Text::push(builder, word.word());
    }

    fn view(array: &ArrayRef) -> Words<'_, T> {
        let texts = Text::view(array);
        let by_key = texts.dictionary.iter().map(|word| Word::named(word.unwrap_or_default()));
        Words { texts, by_key: by_key.collect() }
    }
}

/// A column of an enum. Making one looks its dictionary up, so do that outside a loop over rows.
pub struct Words<'a, T> {
    pub texts: Texts<'a>,
    by_key: Vec<Word<T>>,
}

impl<T: Copy> Words<'_, T> {
    pub fn is_all_null(&self) -> bool {
        self.texts.keys.null_count() == self.texts.keys.len()
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<Word<T>> {
        self.texts.keys.is_valid(row).then(|| self.value(row))
    }

    /// For a column that has no nulls.
    #[inline]
    pub fn value(&self, row: usize) -> Word<T> {
        self.by_key[self.texts.keys.value(row) as usize]
    }
}

pub trait Nullable {
    fn get(&self, row: usize) -> Option<i64>;
}

impl Nullable for Int64Array {
    #[inline(always)]
    fn get(&self, row: usize) -> Option<i64> {
        self.is_valid(row).then(|| self.value(row))
    }
}
