//! A tree for other programs: folded stacks, and CSV.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use wavetap_attribution::tree::{Node, Tree};
use wavetap_store::RowSink;

use super::Arguments;
use crate::Result;
use crate::commands::output::{integer, optional_text, start_csv};
use crate::print::rows::text;
use crate::print::visible;

const CSV_COLUMNS: [&str; 12] = [
    "path",
    "depth",
    "kind",
    "name",
    "file",
    "line",
    "total_ns",
    "own_ns",
    "backward_ns",
    "margin_ns",
    "launches",
    "top_kernel",
];

/// The format parts frames by semicolons, and has no way to escape one.
fn frame(name: &str) -> String {
    visible(name).replace(';', ",")
}

pub fn print_folded(arguments: &Arguments, tree: &Tree) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    tree.root.walk(&mut |path: &[&Node]| {
        let stack = Vec::from_iter(path.iter().map(|node| frame(&node.name))).join(";");
        let mut kernels = BTreeMap::<String, u64>::new();
        for kernel in path[path.len() - 1].kernels.iter().filter(|kernel| kernel.total_ns > 0) {
            *kernels.entry(frame(&arguments.kernel_name(&kernel.name))).or_default() +=
                kernel.total_ns;
        }
        kernels.iter().try_for_each(|(kernel, ns)| writeln!(out, "{stack};{kernel} {ns}"))
    })?;
    Ok(out.flush()?)
}

pub fn print_csv(tree: &Tree) -> Result<()> {
    let mut printer = start_csv(&CSV_COLUMNS)?;
    tree.root.walk(&mut |path: &[&Node]| {
        let node = path[path.len() - 1];
        let names = Vec::from_iter(path.iter().map(|node| &*node.name)).join(" > ");
        let times = [
            Some(node.total_ns),
            Some(node.own_ns),
            Some(node.backward_ns),
            node.margin_ns,
            Some(node.launches),
        ];
        let what = [
            text(&names),
            integer(Some(path.len() - 1)),
            optional_text(node.kind.map(|kind| kind.word())),
            text(&node.name),
            optional_text(node.file.as_deref()),
            integer(node.line),
        ];
        let top_kernel = optional_text(node.kernels.first().map(|kernel| &*kernel.name));
        printer.row(&[&what[..], &times.map(integer), &[top_kernel]].concat())
    })?;
    Ok(printer.finish()?)
}
