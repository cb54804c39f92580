use proptest::prelude::*;

use super::*;
use crate::input::tests::input;

type Rows = Vec<(String, i64, Option<f64>)>;

fn read(text: impl Into<Vec<u8>>) -> Result<(Rows, Skipped)> {
    let file = CsvFile::open(input(text), |header| header.has_all(&["Kernel_Name"]))?.unwrap();
    let (name, start) = (file.require(&["Kernel_Name"])?, file.require(&["Start"])?);
    let (value, mut rows) = (file.header.find(&["Value"]), Vec::new());
    let skipped = file.read_rows(|row| {
        rows.push((row.text(name).into(), row.required_integer(start)?, row.real(value)?));
        Ok(())
    })?;
    Ok((rows, skipped))
}

#[test]
fn a_table_reads_alike_however_it_was_saved() {
    for text in [
        "Kernel_Name,Start,Value\n\"f(a, b)\",9007199254740993,1234.5\ng,1000,\n",
        "log \"line\r\n\r\nSTART;kernel name;x;VALUE\r\n9.007.199.254.740.993;f(a, b);;1.234,5\r\n;;;\r\n1.000;g;;n/a",
        "KernelName\tStart\tValue\t\rf(a, b)\t9007199254740993\t1,234.5\r==PROF== done\rKernelName\tStart\tValue\t\rg\t1e3\t\r",
        "Kernel_Name ; Start ; Value\nf(a, b) ; 9007199254740993 ; 1234,5\ng ; 1000.0 ; \n",
    ] {
        let (rows, skipped) = read(text).unwrap();
        assert_eq!(
            rows,
            [("f(a, b)".into(), 9007199254740993, Some(1234.5)), ("g".into(), 1000, None)]
        );
        assert_eq!(skipped.count, 0);
    }
}

#[test]
fn damaged_rows_are_counted_and_the_first_is_named() {
    let (rows, skipped) = read("log\nKernel_Name,Start\nf,1\ng,soon\nh\ni,2,3\n").unwrap();
    assert_eq!((rows.len(), skipped.count), (1, 3));
    assert_eq!(skipped.first, "line 4: Start `soon` is not a number");
}

#[test]
fn a_number_that_is_cut_off_within_its_quotes_is_not_read() {
    let (rows, skipped) = read("Kernel_Name,Start\nf,\"1,234\"\ng,\"1,234").unwrap();
    assert_eq!((rows.len(), &*skipped.first), (1, "line 3: the file ends within its quotes"));
}

#[test]
fn what_would_be_misread_is_refused_with_its_cause() {
    let endless = format!("Kernel_Name,Start\n\"{}", "x".repeat(MOST_RECORD_BYTES + (1 << 20)));
    for (text, cause) in [
        ("Kernel_Name;Start;Value\nf;1;1.234\n", "line 2: Value `1.234` may have a decimal mark"),
        ("Kernel_Name,Start\nf,3.59998E+15\n", "has lost digits"),
        ("Kernel_Name,Start\nf,x\n", "no row can be read"),
        ("Kernel_Name,End\n", "no column Start"),
        (&endless, "limit of 16 MiB"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

proptest! {
    #[test]
    fn written_rows_are_read_back(
        rows in prop::collection::vec(("[a-z][ -~\n]{0,12}", any::<i64>(), prop::option::of(-1e9..1e9)), 1..8),
        delimiter in prop::sample::select(&b",;\t"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(["Kernel_Name", "Start", "Value"]).unwrap();
        for (name, start, value) in &rows {
            let value = value.map_or(String::new(), |value: f64| format!("{value:e}"));
            writer.write_record([name, &start.to_string(), &value]).unwrap();
        }
        prop_assert_eq!(read(writer.into_inner().unwrap()).unwrap().0, rows);
    }
}
