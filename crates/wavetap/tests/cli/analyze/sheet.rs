//! A CSV file in memory, to read answers from and to make other layouts of.

use std::path::Path;

#[derive(Clone, Default)]
pub struct Sheet {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Sheet {
    pub fn read(path: &Path) -> Self {
        let is_tsv = path.extension().is_some_and(|extension| extension == "tsv");
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(if is_tsv { b'\t' } else { b',' }).has_headers(false);
        let mut rows = builder.from_path(path).unwrap().into_deserialize().map(Result::unwrap);
        Self { header: rows.next().unwrap(), rows: rows.collect() }
    }

    pub fn write(&self, path: &Path) {
        let mut writer = csv::Writer::from_path(path).unwrap();
        [&self.header]
            .into_iter()
            .chain(&self.rows)
            .for_each(|row| writer.write_record(row).unwrap());
        writer.flush().unwrap();
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.header.iter().position(|known| known == name)
    }

    /// A row for each dispatch and counter.
    pub fn long(&self) -> Self {
        const KEPT: [&str; 9] = [
            "Dispatch_ID",
            "GPU_ID",
            "Grid_Size",
            "Workgroup_Size",
            "LDS_Per_Workgroup",
            "Arch_VGPR",
            "Kernel_Name",
            "Start_Timestamp",
            "End_Timestamp",
        ];
        let is_counter = |name: &str| {
            ["SQ", "GRBM_", "TCC_", "TCP_", "TA_"].iter().any(|block| name.starts_with(block))
        };
        let kept = KEPT.map(|name| self.column(name).unwrap());
        let mut rows = Vec::new();
        for row in &self.rows {
            for (name, value) in self.header.iter().zip(row).filter(|(name, _)| is_counter(name)) {
                rows.push(kept.iter().map(|at| &row[*at]).chain([name, value]).cloned().collect());
            }
        }
        let header = KEPT.into_iter().chain(["Counter_Name", "Counter_Value"]).map(String::from);
        Self { header: header.collect(), rows }
    }
}
