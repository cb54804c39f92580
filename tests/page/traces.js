// Writes other profilers' files whose every figure is known. Times in PyTorch's traces are microseconds.

import { writeFileSync } from "node:fs";

class Trace {
  events = [];
  correlation = 0;

  range(name, ts, dur, tid = 1) {
    this.events.push({ ph: "X", cat: "user_annotation", name, pid: 100, tid, ts, dur });
  }

  python(name, ts, dur) {
    this.events.push({ ph: "X", cat: "python_function", name, pid: 100, tid: 1, ts, dur });
  }

  call(name, ts, dur) {
    const args = { correlation: ++this.correlation };
    this.events.push({ ph: "X", cat: "cuda_runtime", name, pid: 100, tid: 1, ts, dur, args });
  }

  /** Work that the last call launched. */
  work(name, ts, dur, { cat = "kernel", device = 0, stream = 7, ...more } = {}) {
    const args = { device, stream, correlation: this.correlation, ...more };
    this.events.push({ ph: "X", cat, name, pid: device, tid: stream, ts, dur, args });
  }

  write(file) {
    writeFileSync(file, JSON.stringify({ schemaVersion: 1, traceEvents: this.events }));
    return file;
  }
}

/** Its short name is no part of this. */
export const FILL =
  "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float>, std::array<char*, 1ul> >(int)";

/**
 * A second of start-up, and then 12 steps. Each copies a batch in, runs `kernels` of 100 µs with one `FILL` of 1 µs
 * among them, and then waits 3 ms and a little more for its next batch, in the Python frame `loader` if one is given.
 */
export function training(file, kernels = Array.from({ length: 44 }, (_, at) => `layer_${at}`), loader = null) {
  const trace = new Trace();
  trace.call("cudaMalloc", 1000, 1_000_000);
  let host = 1_002_000;
  for (let step = 0; step < 12; step++) {
    const start = host;
    trace.call("cudaMemcpyAsync", host, 4);
    trace.work("Memcpy HtoD", host + 5, 10, { cat: "gpu_memcpy", bytes: 100_000 });
    let device = host + 20;
    for (const name of kernels.toSpliced(2, 0, FILL)) {
      host += 5;
      trace.call(name === FILL ? "cudaLaunch" : "cudaLaunchKernel", host, 4);
      const length = name === FILL ? 1 : 100;
      trace.work(name, device, length);
      device += length + 1;
    }
    trace.call("cudaStreamSynchronize", host + 5, device - host);
    trace.range("step", start - 1, device + 7 - start);
    if (loader) trace.python(loader, device + 10, 2980);
    host = device + 3000 + 10 * (step % 5);
  }
  return trace.write(file);
}

/**
 * From 1,000 µs: a graph launch with 300 kernels on GPU 0 until 2,600 µs and two on GPU 1 until 2,000 µs, and ranges
 * from 1,000 to 3,000 µs on 60 threads, which is more than fit in a window.
 */
export function crowded(file) {
  const trace = new Trace();
  trace.call("cudaGraphLaunch", 1000, 50);
  for (let node = 0; node < 300; node++) trace.work(`node_${node}`, 1100 + 5 * node, 5);
  for (const start of [1400, 1700]) trace.work("peer", start, 300, { device: 1, stream: 9 });
  for (let thread = 2; thread < 62; thread++) trace.range(`task_${thread}`, 1000, 2000, thread);
  return trace.write(file);
}

/** Nsight Compute's raw page for two kernels of 100 µs on an H100. `stream` moves far more through L2 than DRAM. */
export function nvidiaRoofline(file) {
  const operations = ["h", "f", "d"].flatMap((type) =>
    ["add", "mul", "fma"].map((verb) => `smsp__sass_thread_inst_executed_op_${type}${verb}_pred_on.sum`),
  );
  const matrices = ["fp16", "bf16_dst_fp32", "tf32_dst_fp32", "fp64", "fp8"].map(
    (type) => `sm__ops_path_tensor_src_${type}.sum`,
  );
  const kernel = (ID, name, fused, dramBytes, l2Bytes) => ({
    ID,
    "Kernel Name": name,
    "Block Size": '"(256, 1, 1)"',
    "Grid Size": '"(65536, 1, 1)"',
    CC: "9.0",
    device__attribute_display_name: "NVIDIA H100",
    device__attribute_multiprocessor_count: 132,
    device__attribute_clock_rate: 1_980_000,
    device__attribute_memory_clock_rate: 2_619_000,
    device__attribute_global_memory_bus_width: 5120,
    "gpu__time_duration.sum": 100_000,
    ...Object.fromEntries([...operations, ...matrices].map((counter) => [counter, 0])),
    "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum": fused,
    "dram__bytes_read.sum": dramBytes,
    "dram__bytes_write.sum": 0,
    "lts__t_sectors.sum": l2Bytes / 32,
    "lts__t_sectors.sum.peak_sustained_elapsed.per_second": 250e9,
  });
  const rows = [kernel(0, "dense", 2e9, 1e7, 2e7), kernel(1, "stream", 5e7, 1e8, 6e8)];
  const names = Object.keys(rows[0]);
  const units = names.map((name) => (name === "gpu__time_duration.sum" ? "ns" : ""));
  writeFileSync(file, [names, units, ...rows.map(Object.values)].map((cells) => `${cells}\n`).join(""));
  return file;
}
