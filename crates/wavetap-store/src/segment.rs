//! One Parquet file of a table.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{Page, PageReader};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use crate::checksum::Checksum;
use crate::column::{Column, Storage};
use crate::schema::Table;
use crate::{Error, Result, Span};

const BATCH_ROWS: usize = 8 << 10;

fn arrow_writer<W: Write + Send>(table: &Table, sink: W) -> ParquetResult<ArrowWriter<W>> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
        .set_data_page_row_count_limit(128 << 10)
        .set_dictionary_page_size_limit(8 << 20);
    for column in table.columns {
        let path = || ColumnPath::from(column.name);
        if column.storage == Storage::Series {
            properties = properties
                .set_column_dictionary_enabled(path(), false)
                .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED);
        }
        // So that other tools can skip to a window of time.
        if column.name == "start_ns" {
            properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::Chunk);
        }
    }
    // Without Arrow's own schema, other tools see names as plain strings.
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    ArrowWriter::try_new_with_options(sink, table.arrow_schema(), options)
}

pub struct Encoder(ArrowWriter<Vec<u8>>);

impl Encoder {
    pub fn new(table: &Table) -> ParquetResult<Self> {
        arrow_writer(table, Vec::new()).map(Self)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> ParquetResult<()> {
        self.0.write(batch)
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes_written() + self.0.in_progress_size()
    }

    pub fn finish(self) -> ParquetResult<Vec<u8>> {
        let bytes = Bytes::from(close(self.0.into_serialized_writer()?.0)?);
        let checksum = Checksum::of(&bytes)?;
        let mut bytes = Vec::from(bytes);
        if let Some(Checksum { place, right, .. }) = checksum {
            bytes[place as usize..][..right.len()].copy_from_slice(right.as_bytes());
        }
        Ok(bytes)
    }
}

/// Leaves room for the checksum.
fn close<W: Write + Send>(mut writer: SerializedFileWriter<W>) -> ParquetResult<W> {
    writer.append_key_value_metadata(Checksum::blank());
    writer.into_inner()
}

pub fn encode(table: &Table, batch: &RecordBatch) -> ParquetResult<Vec<u8>> {
    let mut encoder = Encoder::new(table)?;
    encoder.write(batch)?;
    encoder.finish()
}

/// Joins segments by copying their row groups as they are, from file to file, which takes next to no memory.
pub fn concatenate(table: &Table, paths: &[PathBuf], merged: &File) -> ParquetResult<()> {
    let mut writer = arrow_writer(table, merged)?.into_serialized_writer()?.0;
    for path in paths {
        let file = File::open(path)?;
        // A new checksum must not vouch for damage.
        if Checksum::is_wrong(&file)? {
            return Err(ParquetError::General(format!("{} is damaged", path.display())));
        }
        for group in ParquetMetaDataReader::new().parse_and_finish(&file)?.row_groups() {
            let mut copy = writer.next_row_group()?;
            for column in group.columns() {
                let closed = ColumnCloseResult {
                    bytes_written: column.compressed_size() as u64,
                    rows_written: group.num_rows() as u64,
                    metadata: column.clone(),
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                copy.append_column(&file, closed)?;
            }
            copy.close()?;
        }
    }
    if let Some(Checksum { place, right, .. }) = Checksum::of(close(writer)?)? {
        merged.write_all_at(right.as_bytes(), place)?;
    }
    Ok(())
}

pub struct Segment {
    pub path: PathBuf,
    bytes: Bytes,
    metadata: ArrowReaderMetadata,
}

impl Segment {
    pub fn parse(table: &Table, path: &Path, bytes: Vec<u8>) -> Result<Self> {
        let (bytes, damaged) = (Bytes::from(bytes), |problem| Error::damaged(path, problem));
        if Checksum::is_wrong(&bytes).map_err(damaged)? {
            return Err(Error::damaged(path, "its checksum is wrong"));
        }
        let plain = ArrowReaderMetadata::load(
            &bytes,
            ArrowReaderOptions::new().with_skip_arrow_metadata(true),
        )
        .map_err(damaged)?;

        // Asking for the schema's types gives names as dictionaries, and refuses any other type.
        let expected = plain.schema().fields().iter().map(|field| {
            let known = table.columns.iter().find(|column| column.name == field.name());
            known.map_or_else(|| field.as_ref().clone(), Column::field)
        });
        let options = ArrowReaderOptions::new()
            .with_schema(Arc::new(Schema::new(expected.collect::<Vec<_>>())));
        let metadata =
            ArrowReaderMetadata::try_new(plain.metadata().clone(), options).map_err(damaged)?;
        Ok(Self { path: path.into(), bytes, metadata })
    }

    pub fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows() as u64
    }

    /// The least and the greatest start in each row group, as far as the file says.
    fn group_starts(&self) -> impl Iterator<Item = Span> {
        self.metadata.metadata().row_groups().iter().map(|group| {
            let column =
                group.columns().iter().find(|column| column.column_descr().name() == "start_ns");
            match column.and_then(|column| column.statistics()) {
                Some(Statistics::Int64(starts)) => {
                    (*starts.min_opt().unwrap_or(&i64::MIN), *starts.max_opt().unwrap_or(&i64::MAX))
                }
                _ => (i64::MIN, i64::MAX),
            }
        })
    }

    pub fn starts(&self) -> Span {
        self.group_starts()
            .fold((i64::MAX, i64::MIN), |all, own| (all.0.min(own.0), all.1.max(own.1)))
    }

    /// Whether a column has an empty dictionary in each of these row groups. Such text is slow to decode.
    fn is_all_null(&self, column: usize, groups: &[usize]) -> bool {
        groups.iter().all(|&group| {
            let group = self.metadata.metadata().row_group(group);
            let (chunk, rows) = (group.column(column), group.num_rows() as usize);
            let pages = SerializedPageReader::new(Arc::new(self.bytes.clone()), chunk, rows, None);
            let first = pages.and_then(|mut pages| pages.get_next_page());
            matches!(first, Ok(Some(Page::DictionaryPage { num_values: 0, .. })))
        })
    }

    /// Whichever of `columns` have values, past the first `skip` rows, and the number of rows that it will
    /// give. It may pass over rows that start outside `span`.
    pub fn batches_near(
        &self,
        columns: &[&Column],
        skip: u64,
        span: Span,
    ) -> Result<(ParquetRecordBatchReader, u64)> {
        let groups = self.metadata.metadata().row_groups();
        let near = self
            .group_starts()
            .zip(0..)
            .filter(|(starts, _)| starts.1 >= span.0 && starts.0 < span.1);
        let near = Vec::from_iter(near.map(|(_, group)| group));
        let read = if skip > 0 { Vec::from_iter(0..groups.len()) } else { near.clone() };
        let present = columns.iter().filter_map(|column| {
            let place = self.metadata.schema().index_of(column.name).ok()?;
            let may_be_empty = column.nullable && column.storage == Storage::Text;
            (!(may_be_empty && self.is_all_null(place, &read))).then_some(place)
        });
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.bytes.clone(),
            self.metadata.clone(),
        )
        .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), present))
        .with_batch_size(BATCH_ROWS);
        let (builder, rows) = if skip > 0 {
            (builder.with_offset(skip as usize), self.rows() - skip)
        } else if near.len() == groups.len() {
            (builder, self.rows())
        } else {
            let rows = near
                .iter()
                .map(|&group: &usize| groups[group].num_rows() as u64)
                .fold(0, u64::wrapping_add);
            (builder.with_row_groups(near), rows)
        };
        Ok((builder.build().map_err(|problem| Error::damaged(&self.path, problem))?, rows))
    }
}
