//! Files as people really save them.

use super::{KERNELS, SPANS, import_text, small_input};
use crate::support::Place;

const TABLES: [&str; 6] = [
    "rocprofv3/100_kernel_trace.csv",
    "rocprofv3/100_counter_collection.csv",
    "rocprofv3/100_hip_api_trace.csv",
    "rocprof.csv",
    "ncu_raw.csv",
    "ncu_details.csv",
];

type Cells = Vec<Vec<String>>;

fn cells(text: &str) -> Cells {
    let mut reader = csv::ReaderBuilder::new();
    let reader =
        reader.has_headers(false).flexible(true).comment(Some(b'=')).from_reader(text.as_bytes());
    let mut rows: Cells =
        reader.into_records().map(|row| row.unwrap().iter().map(String::from).collect()).collect();
    let width = rows[0].len();
    rows.iter_mut().for_each(|row| row.resize(width, String::new()));
    rows
}

fn save(rows: &Cells, delimiter: u8, change: impl Fn(usize, &mut Vec<String>)) -> String {
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    for (at, mut row) in rows.iter().cloned().enumerate() {
        change(at, &mut row);
        writer.write_record(row).unwrap();
    }
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

/// Writes each number with these marks.
fn localise(row: &mut [String], thousands: &str, decimal: &str) {
    for cell in row {
        let plain = cell.replace(',', "");
        if plain.parse::<f64>().is_ok() {
            let (whole, fraction) = plain.split_at(plain.find('.').unwrap_or(plain.len()));
            let groups =
                whole.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap());
            *cell = groups.collect::<Vec<_>>().join(thousands) + &fraction.replace('.', decimal);
        }
    }
}

/// What any text file may go through.
fn resaved(text: &str) -> Vec<Vec<u8>> {
    vec![
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("[INFO] started, \"quoted\n{{\"level\": 1}}\n\n{}\n", text.replace('\n', "\n\n"))
            .into(),
        text.trim_end().into(),
    ]
}

#[test]
fn a_table_gives_the_same_rows_however_it_was_saved() {
    let place = Place::new();
    let everything = "SELECT dispatch_id, name, start_ns, end_ns, global_x FROM kernels
        UNION ALL SELECT dispatch_id, name, value, pass, 0 FROM counters
        UNION ALL SELECT correlation_id, name, start_ns, end_ns, tid FROM api_calls
        UNION ALL SELECT 0, reason, 0, 0, 0 FROM losses ORDER BY 1, 2";
    for name in TABLES {
        let (text, rows) = (small_input(name), cells(&small_input(name)));
        import_text(&place, &text).succeeds();
        let expected = place.rows(everything);
        let forms = [
            save(&rows, b';', |_, row| localise(row, ".", ",")),
            save(&rows, b',', |_, row| localise(row, ",", ".")),
            save(&rows, b'\t', |_, row| localise(row, "\u{202f}", ",")),
            save(&rows, b',', |_, row| row.reverse()),
            text.replacen("scale(float*, int)", " scale(float*, int) ", 1),
            format!("{text}Total{}\n", ",7".repeat(rows[0].len() - 1)),
            save(&rows, b',', |at, row| {
                row.insert(0, if at == 0 { "Remark" } else { "slow, but why?" }.into())
            }),
            save(&rows, b',', |at, row| {
                row.iter_mut().filter(|_| at == 0).for_each(|title| title.make_ascii_uppercase())
            }),
        ];
        for form in forms.map(String::into_bytes).into_iter().chain(resaved(&text)) {
            import_text(&place, &form).succeeds();
            assert_eq!(place.rows(everything), expected, "{}", String::from_utf8_lossy(&form));
        }
    }
}

#[test]
fn json_and_text_give_the_same_kernels_however_they_were_saved() {
    let place = Place::new();
    for form in ["kineto.json", "rocprofv3.json", "roctracer.txt"]
        .iter()
        .flat_map(|name| resaved(&small_input(name)))
    {
        import_text(&place, &form).succeeds();
        assert_eq!(place.rows(SPANS), KERNELS, "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn what_cannot_be_read_rightly_is_refused_with_its_cause() {
    let place = Place::new();
    let (kernels, raw) = (small_input(TABLES[0]), small_input("ncu_raw.csv"));
    let unitless: Vec<_> = raw.lines().filter(|line| !line.contains("Kbyte")).collect();
    for (text, cause) in [
        (
            kernels.replace("9007199254740993", "9.0072E+15"),
            "line 2: Start_Timestamp `9.0072E+15` has lost digits",
        ),
        (kernels.replace("End_Timestamp", "Finish"), "no column End_Timestamp"),
        (kernels.replace("Kernel_Name", "What"), "no column Kernel_Name"),
        (raw.replace("Kernel Name", "What"), "no column Kernel Name"),
        (small_input(TABLES[1]).replace("Counter_Name", "What"), "no column Counter_Name"),
        (unitless.join("\n"), "lacks the row of units"),
        (
            "Index;KernelName;gpu-id;SQ_WAVES\n0;k;0;1.234\n".into(),
            "decimal mark or a thousands separator",
        ),
    ] {
        import_text(&place, text).fails(&["input", cause]);
    }
}
