#!/usr/bin/env python3
"""A stand-in for rocprofv3, which cannot be installed here. It takes that tool's flags and writes its JSON.

The "GPU" is the program's output: each line `launch NAME N [GPU]` is a dispatch whose every counter is N,
and `copy BYTES` is a copy. A counter of L2 has four channels, which have 1/2, 1/4, 1/4 and none of that.
Each call is logged as JSON in `calls`. VERSION is what --version says, and GPU the architecture.

With ROCPROFILER_METRICS_PATH, it knows only the counters that are defined there or by -E. Without, it
also knows any whose name begins with a block's.
"""

import argparse
import collections
import json
import os
import re
import subprocess
import sys
from pathlib import Path

sys.path += map(str, Path(__file__).resolve().parents[2].glob("target/test-tools/lib/python3*/site-packages"))
import yaml

VERSION = os.environ.get("VERSION", "1.0.0")
GPU = os.environ.get("GPU", "gfx942")
SLOTS = {"SQ": 8, "TA": 2, "TD": 2, "TCP": 4, "TCC": 4, "GL2C": 4, "CPC": 2, "CPF": 2, "SPI": 6, "GRBM": 2}
CHANNELS = (0.5, 0.25, 0.25, 0)
# The real tool takes any number, and memory in proportion for each kernel that is loaded.
MOST_LAUNCHES = 100_000
DYNAMIC_LDS = 4096
AGENT = {"type": 2, "name": GPU, "product_name": "Stand-in", "cu_count": 304 if GPU == "gfx942" else 96}
AGENT |= {"wave_front_size": 64, "max_engine_clk_fcompute": 2100, "num_shader_banks": 32}


def parse():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"version: {VERSION}")
    for flag in ("--pmc", "--kernel-iteration-range"):
        parser.add_argument(flag, nargs="+", default=[])
    for flag in ("--kernel-include-regex", "--kernel-exclude-regex", "-d", "-E"):
        parser.add_argument(flag, default="")
    parser.add_argument("--output-format", choices=["json"], required=True)
    for trace in ("kernel", "hip-runtime", "memory-copy", "marker", "hsa"):
        parser.add_argument(f"--{trace}-trace", action="store_true")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    return parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]


def load(text):
    return yaml.load(text, yaml.CSafeLoader)


def definitions(extra):
    """Each counter's, for this GPU. Before 1.0 the extra text is appended to the tool's own."""
    folder = os.environ.get("ROCPROFILER_METRICS_PATH")
    own = Path(folder, "counter_defs.yaml").read_text() if folder else ""
    if VERSION.startswith("0."):
        file = load((own or "schema-version: 1\n") + extra)
        del file["schema-version"]
        each = [(name, gpus.split("/"), how) for name in file for gpus, how in file[name]["architectures"].items()]
    else:
        counters = [one for text in (own, extra) if text for one in load(text)["rocprofiler-sdk"]["counters"]]
        assert all("description" in one for one in counters)
        each = [(one["name"], how["architectures"], how) for one in counters for how in one["definitions"]]
    here = [(name, how) for name, gpus, how in each if GPU in gpus]
    assert len(dict(here)) == len(here), "a counter is defined twice"
    return dict(here)


def registers(name, defined, accumulated=False):
    """The block and the event of each that a counter needs. None are known for an unknown counter."""
    if "expression" in defined.get(name, {}):
        operands = re.findall(r"(accumulate\()?\b(?!\w+_RES\b)([A-Z]\w*)", defined[name]["expression"])
        assert all(part in defined or is_guessed(part) for _, part in operands), f"{name} has an undefined part"
        return {one for call, part in operands for one in registers(part, defined, bool(call))}
    if name not in defined and not is_guessed(name):
        return set()
    events = [name.removesuffix("_sum")] + [f"{name} accumulated"] * accumulated
    return {(defined[name]["block"] if name in defined else block(name), event) for event in events}


def block(name):
    return re.sub("^SQC", "SQ", name).split("_")[0]


def is_guessed(name):
    is_odd = name.endswith("_ACCUM") or "NO_SUCH" in name or "[" in name
    return "ROCPROFILER_METRICS_PATH" not in os.environ and block(name) in SLOTS and not is_odd


def counters_on(gpu, asked, defined):
    """One that the GPU lacks is only a warning, but too many are fatal."""
    names = [name for name, _, device in (one.partition(":device=") for one in asked) if int(device or gpu) == gpu]
    found = [name for name in dict.fromkeys(names) if name in defined or is_guessed(name)]
    if set(found) != set(names):
        print(f"Unable to find all counters in {names}. Found: {found}", file=sys.stderr)
    used = collections.Counter(block for block, _ in {one for name in found for one in registers(name, defined)})
    assert all(count <= SLOTS[block] for block, count in used.items()), "the counters do not fit one pass"
    return found


def chooser(options):
    include, exclude = options.kernel_include_regex, options.kernel_exclude_regex
    assert not re.search(r"\(\?[^:=!]", include + exclude), "std::regex_error"
    spans = [[int(end) for end in span.strip("[]").split("-")] for span in options.kernel_iteration_range]
    assert sum(last - first for first, last in spans) < MOST_LAUNCHES, "std::bad_alloc"
    launches = {number for first, last in spans for number in range(first, last + 1)}
    return lambda name, launch: (
        re.search(include, name) and not (exclude and re.search(exclude, name)) and (not spans or launch in launches)
    )


def instances(name, value, defined):
    is_raw = "expression" not in defined.get(name, {}) and not name.endswith("_sum")
    return [value * share for share in (CHANNELS if is_raw and block(name) == "TCC" else [1])]


def main():
    options, command = parse()
    defined = definitions(Path(options.E).read_text() if options.E else "")
    with open("calls", "a") as log:
        print(json.dumps({**vars(options), "E": options.E and load(Path(options.E).read_text())}), file=log)
    counted, is_chosen = [counters_on(gpu, options.pmc, defined) for gpu in (0, 1)], chooser(options)
    names = sorted({*counted[0], *counted[1]})

    pid, launches, kernels, counters, copies = os.getpid(), collections.Counter(), [], [], []
    program = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    for number, line in enumerate(program.stdout, 1):
        print(line, end="", flush=True)
        start = pid * 10**9 + number * 10**5
        record = {"thread_id": pid, "correlation_id": {"internal": number + pid}}
        record |= {"start_timestamp": start, "end_timestamp": start + 9000}
        match line.split():
            case ["copy", size] if options.memory_copy_trace:
                ends = {"src_agent_id": {"handle": 0}, "dst_agent_id": {"handle": 1}}
                copies.append({**record, **ends, "kind": 0, "operation": 0, "bytes": int(size)})
            case ["launch", name, value, *rest]:
                launches[name] += 1
                gpu = int(rest[0]) if rest else 0
                info = {"agent_id": {"handle": gpu + 1}, "queue_id": {"handle": pid % 7}, "dispatch_id": number}
                info |= {"kernel_id": list(launches).index(name), "group_segment_size": DYNAMIC_LDS}
                info |= {"workgroup_size": {"x": 256, "y": 1, "z": 1}, "grid_size": {"x": 1024, "y": 1, "z": 1}}
                kernels.append({**record, "dispatch_info": info})
                values = [
                    {"counter_id": {"handle": names.index(counter)}, "value": part}
                    for counter in counted[gpu]
                    for part in instances(counter, float(value), defined)
                ]
                if values and is_chosen(name, launches[name]):
                    counters.append({"thread_id": pid, "dispatch_data": kernels[-1], "records": values})

    symbols = [
        {"kernel_id": at, "formatted_kernel_name": name, "arch_vgpr_count": 16} for at, name in enumerate(launches)
    ]
    agents = [{"type": 1, "name": "CPU"}, AGENT, AGENT]
    results = {
        "metadata": {"pid": pid},
        "agents": [{**agent, "id": {"handle": node}, "logical_node_id": node} for node, agent in enumerate(agents)],
        "counters": [{"id": {"handle": at}, "name": name} for at, name in enumerate(names)],
        "strings": {"buffer_records": [{"kind": "MEMORY_COPY", "operations": ["MEMORY_COPY_HOST_TO_DEVICE"]}]},
        "kernel_symbols": symbols,
        "callback_records": {"counter_collection": counters},
        "buffer_records": {"kernel_dispatch": kernels if options.kernel_trace else [], "memory_copy": copies},
    }
    if kernels:
        path = Path(options.d, "pmc_1", "host", f"{pid}_results.json")
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"rocprofiler-sdk-tool": [results]}))
    sys.exit(program.wait())


if __name__ == "__main__":
    main()
