//! Writes a recording row by row, for what would otherwise need a GPU.

use wavetap_store::schema::{Role, Rows, devices};
use wavetap_store::{Manifest, RecordingWriter, Run};

use crate::support::Place;

/// It has one H100, which is device 0.
pub fn write(place: &Place, name: &str, mut rows: Rows, run: Run) {
    let mut run = Run { finished: true, end_ns: 10_000_000_000, ..run };
    let writer = RecordingWriter::create(
        &place.path(name),
        Manifest::new(None, "boot".into(), 0),
        None,
        &run,
    )
    .unwrap();
    writer.prepare().unwrap();
    let (name, api) = (Some("NVIDIA H100 80GB HBM3"), Some("cuda"));
    rows.devices.push(devices::Row { name, api, ..Default::default() });
    for (table, batch) in rows.take(|_| true).into_iter().filter(|(_, batch)| batch.num_rows() > 0)
    {
        if table.role == Role::Devices {
            writer.replace_device(0, &batch).unwrap();
        } else {
            run.rows.insert(table.name.into(), batch.num_rows() as u64);
            writer.replace_table(table, &batch).unwrap();
        }
    }
    writer.replace_run(&run).unwrap();
}
