//! Recordings for the browser's tests, of what would otherwise need a GPU.

use wavetap_store::Run;
use wavetap_store::schema::{
    Rows, Word, allocations, api_calls, code_locations, copies, graph_launches, host_samples,
    kernels, memory_dispatches, memory_pages, memory_sites, memory_sources, pauses, pc_samples,
    python_frames, samples, unfinished, windows,
};

use crate::diff::written::write;
use crate::support::Place;

/// A pause, a hang and a gap in a counter, each at a known place in 1,000 ns.
pub fn write_interrupted(place: &Place) {
    let (mut window, mut pause) = (windows::Builder::default(), pauses::Builder::default());
    let (mut hang, mut power) = (unfinished::Builder::default(), samples::Builder::default());
    pause.push(pauses::Row {
        end_ns: Some(400),
        reason: Word::named("paused"),
        ..Default::default()
    });
    window.push(windows::Row {
        window_id: 1,
        start_ns: 400,
        opened_by: Word::named("ctl"),
        ..Default::default()
    });
    hang.push(unfinished::Row {
        name: Some("spin"),
        state: Word::named("running"),
        start_ns: Some(700),
        ..Default::default()
    });
    for (time_ns, value, reason) in
        [(500, Some(250.0), None), (1000, None, Some("the driver was busy"))]
    {
        let (start_ns, kind) = (Some(time_ns - 500), Some("level"));
        power.push(samples::Row {
            name: "power",
            start_ns,
            time_ns,
            value,
            kind: kind.map(Word::named),
            reason,
            device: 0,
        });
    }
    write(place, "interrupted", &mut [&mut window, &mut pause, &mut hang, &mut power]);
}

/// Twenty samples of 1,000 ns that follow one another: `power` is 100 W and then 1 W more in each,
/// and 2 kB are read in each.
pub fn write_sampled(place: &Place) {
    let mut rows = samples::Builder::default();
    for at in 0..20 {
        let (start_ns, time_ns) = (Some(1000 * at), 1000 * (at + 1));
        for (name, kind, value) in
            [("power", "level", 100.0 + at as f64), ("dram_read_bytes", "delta", 2000.0)]
        {
            let (kind, value) = (Some(Word::named(kind)), Some(value));
            rows.push(samples::Row { name, start_ns, time_ns, value, kind, ..Default::default() });
        }
    }
    write(place, "sampled", &mut [&mut rows]);
}

/// Five launches and a copy that have no times, 1,000 ns apart, each with its call. The first is of a graph
/// that was timed whole, from 200 to 900 ns.
pub fn write_untimed(place: &Place) {
    let (mut launches, mut moves) = (kernels::Builder::default(), copies::Builder::default());
    let (mut calls, timing) = (api_calls::Builder::default(), Some(Word::named("untimed")));
    for at in 0..6 {
        let (start_ns, correlation_id) = (1000 * at, Some(at));
        let (name, end_ns) = ("launch", start_ns + 100);
        calls.push(api_calls::Row { name, correlation_id, start_ns, end_ns, ..Default::default() });
        let end_ns = start_ns;
        if at == 5 {
            let kind = Word::named("host_to_device");
            moves.push(copies::Row {
                kind,
                correlation_id,
                start_ns,
                end_ns,
                timing,
                ..Default::default()
            });
        } else {
            let name = "quiet";
            launches.push(kernels::Row {
                name,
                correlation_id,
                start_ns,
                end_ns,
                timing,
                ..Default::default()
            });
        }
    }
    let mut graphs = graph_launches::Builder::default();
    graphs.push(graph_launches::Row { graph: 3, start_ns: 200, end_ns: 900, ..Default::default() });
    write(place, "untimed", &mut [&mut launches, &mut moves, &mut calls, &mut graphs]);
}

/// Kernels with long names and no source. The first has 30 wasteful loads, of which that on line N
/// uses `waste + N` sectors. 24 others have one each, and no line tables.
pub fn write_sourceless(place: &Place, name: &str, waste: i64) {
    let (mut sites, mut pages) =
        (memory_sites::Builder::default(), memory_pages::Builder::default());
    let mut dispatches = memory_dispatches::Builder::default();
    for dispatch_id in 0..25 {
        let kernel = &format!("cutlass_{}{dispatch_id}", "tensorop_bf16_s1688gemm_".repeat(8));
        let (model, coverage) = ("nvidia", Word::named("full"));
        dispatches.push(memory_dispatches::Row {
            dispatch_id,
            kernel,
            model,
            coverage,
            ..Default::default()
        });
        for load in 1..=if dispatch_id == 0 { 30 } else { 1 } {
            sites.push(memory_sites::Row {
                dispatch_id,
                kernel,
                instruction_offset: Some(0x10 * load),
                file: (dispatch_id == 0).then_some(kernel),
                line: (dispatch_id == 0).then_some(load),
                space: Word::named("global"),
                kind: Word::named("load"),
                requests: 1,
                needed: 4,
                used: if dispatch_id == 0 { waste + load } else { 5 },
                ..Default::default()
            });
        }
    }
    for page in 0..4 {
        pages.push(memory_pages::Row {
            allocation: Some(1),
            allocation_bytes: Some(4000),
            start: 1000 * page,
            bytes: 1000,
            loads: 10_i64.pow(page as u32),
            stores: 1,
            ..Default::default()
        });
    }
    write(place, name, &mut [&mut sites, &mut pages, &mut dispatches]);
}

/// A thread that is sampled every 10 ms: three times at line 7, and then at line 9. There it takes
/// 4 kB from the driver at 30 ms and 2 kB more at 60 ms, and frees the first at 80 ms.
pub fn write_hosted(place: &Place) {
    const MS: i64 = 1_000_000;
    let mut rows = Rows::default();
    for line in [7, 9] {
        let (python_stack_id, function, file, line) = (line, "main", "/job/train.py", Some(line));
        rows.python_frames.push(python_frames::Row {
            python_stack_id,
            function,
            file,
            line,
            ..Default::default()
        });
    }
    for at in 0..10 {
        let (time_ns, python_stack_id) = (10 * MS * at, Some(if at < 3 { 7 } else { 9 }));
        rows.host_samples.push(host_samples::Row {
            time_ns,
            python_stack_id,
            ..Default::default()
        });
    }
    for (operation, address, bytes, ms) in
        [("allocate", 1, 4000, 30), ("allocate", 2, 2000, 60), ("free", 1, 4000, 80)]
    {
        rows.allocations.push(allocations::Row {
            operation: Word::named(operation),
            device: Some(0),
            address: Some(address),
            bytes: Some(bytes),
            start_ns: ms * MS,
            end_ns: ms * MS,
            python_stack_id: Some(9),
            ..Default::default()
        });
    }
    crate::written::write(place, "hosted", rows, Run::default());
}

/// Two recordings of the kernel `gather`. In `stalled`, 900 of its 1,000 samples wait for memory on line 2. In
/// `inspected`, the load on line 1 is wasteful. They hold those lines' text, but not that of line 3, which is in `file`.
pub fn write_stalled_and_inspected(place: &Place, file: &str) {
    let (mut stalled, mut inspected) = (Rows::default(), Rows::default());
    let (module, function_name, kernel) = ("m", "gather", "gather");
    let launch = kernels::Row {
        name: kernel,
        mangled_name: kernel,
        end_ns: 1_000_000,
        ..Default::default()
    };
    stalled.kernels.push(launch);
    for (line, reason, samples) in [(2, "long_scoreboard", 900), (3, "wait", 100)] {
        let instruction_offset = 16 * line;
        let reason = format!("smsp__pcsamp_warps_issue_stalled_{reason}");
        let reason = Some(&*reason);
        stalled.pc_samples.push(pc_samples::Row {
            module,
            function_name,
            instruction_offset,
            reason,
            samples,
            ..Default::default()
        });
        stalled.code_locations.push(code_locations::Row {
            module,
            function_name,
            instruction_offset,
            file,
            line,
            ..Default::default()
        });
    }
    stalled.memory_sources.push(memory_sources::Row {
        process: 0,
        file,
        line: 2,
        text: "sum += value;",
    });
    inspected.memory_sources.push(memory_sources::Row {
        process: 0,
        file,
        line: 1,
        text: "value = in[8 * i];",
    });
    let (model, coverage) = ("nvidia", Word::named("full"));
    inspected.memory_dispatches.push(memory_dispatches::Row {
        kernel,
        model,
        coverage,
        ..Default::default()
    });
    let site = memory_sites::Row { kernel, file: Some(file), line: Some(1), ..Default::default() };
    inspected.memory_sites.push(memory_sites::Row { requests: 1, needed: 4, used: 32, ..site });
    crate::written::write(place, "stalled", stalled, Run::default());
    crate::written::write(place, "inspected", inspected, Run::default());
}
