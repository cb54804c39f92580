//! Several files in one recording: ranks, and passes of counters.

use super::{KERNELS, SPANS, import, place_with, shell, small_input, write};
use crate::support::Place;

#[test]
fn ranks_with_one_pid_stay_apart_and_share_a_clock() {
    let place = Place::new();
    for rank in [10, 2] {
        let trace =
            small_input("kineto.json").replace(r#""rank": 0"#, &format!(r#""rank": {rank}"#));
        write(
            &place,
            &format!("job/rank{rank}.json"),
            trace.replace("1700000000000000000", &format!("17000000000000000{rank:02}")),
        );
    }
    write(&place, "job/train.log", "loss 0.5\n");
    import(&place, &["job"]).succeeds().says(&["skipped files", "train.log", "kernels 4"]);
    let sql =
        "SELECT rank, device, k.start_ns, r.name FROM kernels k JOIN processes USING (process)
        JOIN api_calls USING (process, correlation_id) JOIN ranges r USING (process, range_id)";
    assert_eq!(place.rows(sql), ["2,0,9007199254740993,step", "10,1,9007199254741001,step"]);
}

#[test]
fn files_on_unrelated_clocks_merge_with_a_warning() {
    let place = place_with("kineto.json");
    write(&place, "other", small_input("roctracer.txt"));
    import(&place, &["input", "other"]).succeeds().says(&["different clocks"]);
    assert_eq!(place.rows(SPANS), [KERNELS, KERNELS].concat());
}

#[test]
fn a_run_that_is_given_twice_is_read_once() {
    let place = place_with("rocprofv3");
    import(&place, &["input", "input/100_kernel_trace.csv"]).succeeds().says(&["given twice"]);
    assert_eq!(place.rows(SPANS), KERNELS);
    write(&place, "input/100_results.json", small_input("rocprofv3.json"));
    shell(&place, "gzip --keep input/100_results.json");
    import(&place, &["input"]).succeeds().says(&["100_results.json.gz", "repeats"]);
    assert_eq!(place.rows(SPANS), KERNELS);
}

/// Each kernel is a letter, whose code is its value of `counter`.
fn write_pass(place: &Place, folder: &str, pid: usize, agent: usize, counter: &str, kernels: &str) {
    let header = "Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n";
    let rows = (1..).zip(kernels.chars()).map(|(id, name)| {
        format!(
            "{id},Agent {agent},{pid},{pid},{name},{counter},{},{pid}{id}0,{pid}{id}5\n",
            1000 * agent + name as usize
        )
    });
    write(
        place,
        &format!("out/{folder}/host/{pid}_counter_collection.csv"),
        header.to_owned() + &rows.collect::<String>(),
    );
}

#[test]
fn passes_are_joined_by_identity_and_what_differs_is_listed() {
    let place = Place::new();
    write_pass(&place, "pmc_1", 30, 0, "FIRST", "abcd");
    write_pass(&place, "pmc_2", 20, 0, "SECOND", "acd");
    write_pass(&place, "pmc_10", 10, 0, "THIRD", "xabcd");
    import(&place, &["out"]).succeeds().says(&["`unmatched`"]);
    assert_eq!(
        place.rows("SELECT name, start_ns FROM kernels"),
        ["a,3010", "b,3020", "c,3030", "d,3040"]
    );
    let values = "SELECT pass, c.name, group_concat(char(coalesce(value, unicode('-'))), '' ORDER BY dispatch_id) FROM counters c GROUP BY 1, 2";
    assert_eq!(place.rows(values), ["0,FIRST,abcd", "1,SECOND,a-cd", "2,THIRD,abcd"]);
    assert_eq!(place.rows("SELECT pass, kernel, dispatch_id FROM unmatched"), ["1,b,2", "2,x,"]);
}

#[test]
fn ranks_that_run_the_same_kernels_keep_their_own_counters() {
    let place = Place::new();
    for (folder, pid, agent) in [("pmc_1", 1, 1), ("pmc_1", 2, 2), ("pmc_2", 3, 2), ("pmc_2", 4, 1)]
    {
        write_pass(&place, folder, pid, agent, folder, "ab");
    }
    import(&place, &["out"]).succeeds();
    let sql = "SELECT pid, count(*), min(value) = max(value) - 1, CAST(min(value) AS INTEGER) FROM counters JOIN processes USING (process) GROUP BY 1";
    assert_eq!(place.rows(sql), ["1,4,1,1097", "2,4,1,2097"]);
}
