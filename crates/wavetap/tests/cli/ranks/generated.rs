//! Recordings of training jobs whose every figure is known. No GPU here runs NCCL.

use wavetap_store::schema::{BatchBuilder, kernels, processes};
use wavetap_store::{Job, Manifest, RecordingWriter, Run};

use crate::support::Place;

pub const STEPS: i64 = 20;
const STEP_NS: i64 = 2000;
const ALL_REDUCE: &str =
    "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)";

/// In each step a rank idles, computes, and waits in a collective until the step ends. The collective
/// starts 100 ns before the compute ends, and a short kernel runs beside that.
#[derive(Clone)]
pub struct Rank {
    pub idle_ns: i64,
    pub compute_ns: i64,
    pub steps: i64,
    pub run: Run,
}

pub fn usual_ranks(count: u32) -> Vec<Rank> {
    let run = |rank| Run {
        host: format!("node{}", rank / 4),
        rank: Some(rank),
        world_size: Some(count),
        end_ns: STEPS * STEP_NS,
        finished: true,
        exit_code: Some(0),
        ..Run::default()
    };
    (0..count)
        .map(|rank| Rank { idle_ns: 0, compute_ns: 1000, steps: STEPS, run: run(rank) })
        .collect()
}

/// Of 12 ranks, 1 computes for half as long again, 6 idles, 3 is killed early, and 8, 9 and 11 never start.
pub fn troubled_job() -> Place {
    let mut ranks = usual_ranks(12);
    (ranks[1].compute_ns, ranks[6].idle_ns, ranks[3].steps) = (1500, 800, 5);
    (ranks[3].run.exit_code, ranks[3].run.signal) = (None, Some(9));
    ranks.retain(|rank| !matches!(rank.run.rank, Some(8 | 9 | 11)));
    recording_of(&ranks)
}

pub fn recording_of(ranks: &[Rank]) -> Place {
    let place = Place::new();
    ranks.iter().for_each(|rank| rank.write(&place));
    place
}

impl Rank {
    fn write(&self, place: &Place) {
        let (job, mut run) = (Job { id: "job".into(), chosen: false }, self.run.clone());
        let manifest = Manifest::new(Some(&job), "boot".into(), 0);
        let writer =
            RecordingWriter::create(&place.path("rec"), manifest, Some(&job), &run).unwrap();
        writer.prepare().unwrap();
        let (process, rank) = (writer.first_process_id(), run.rank.map(i64::from));

        let mut table = writer.table_writer(&kernels::TABLE);
        for step in 0..self.steps {
            let (mut rows, start) = (kernels::Builder::default(), step * STEP_NS + self.idle_ns);
            let computed = start + self.compute_ns;
            for (name, start_ns, end_ns) in [
                (ALL_REDUCE, computed - 100, (step + 1) * STEP_NS),
                ("gemm", start, computed),
                ("asyncClear", computed - 80, computed - 30),
            ] {
                let device = process;
                rows.push(kernels::Row {
                    process,
                    device,
                    name,
                    start_ns,
                    end_ns,
                    ..Default::default()
                });
            }
            table.append(&rows.finish()).unwrap();
            if step % 5 == 4 {
                table.commit().unwrap();
            }
        }
        let (mut rows, host) = (processes::Builder::default(), Some(&*run.host));
        rows.push(processes::Row { process, rank, host, ending: "exit", ..Default::default() });
        writer.replace_table(&processes::TABLE, &rows.finish()).unwrap();
        run.rows.insert("kernels".into(), table.committed_rows());
        writer.replace_run(&run).unwrap();
    }
}
