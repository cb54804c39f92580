//! The page's files, which are built into the executable as they are written.

use std::fmt::Write;

use serde_json::{Map, json};

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files!(
    "index.html" "base.css" "widgets.css" "tabs.css" "timeline.css"
    "address.js" "allocations.js" "arrows.js" "ask.js" "bands.js" "colours.js" "counters.js"
    "details.js" "diff.js" "dom.js" "drag.js" "estimate.js" "format.js" "heatmap.js" "help.js"
    "histogram.js" "kernel.js" "kernels.js" "keys.js" "labels.js" "leads.js" "lists.js"
    "main.js" "memory-chart.js" "memory-rows.js" "memory.js" "overview.js" "paint.js" "panel.js"
    "pointer.js" "rank-steps.js" "ranks.js" "report.js" "roofline.js" "rows.js" "ruler.js"
    "scene.js" "scroll.js" "search.js" "selection.js" "source.js" "sql.js" "statistics.js"
    "steady.js" "step-rows.js" "steps.js" "strip.js" "table.js" "theme.js" "timeline.js"
    "tree.js" "viewport.js" "widgets.js"
);

/// A report may run its own scripts, and may fetch nothing.
const REPORT_POLICY: &str = "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

/// A file's media type and text.
pub fn find(name: &str) -> Option<(&'static str, &'static str)> {
    let (_, text) = FILES.iter().find(|(known, _)| *known == name)?;
    let media_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        _ => "text/javascript; charset=utf-8",
    };
    Some((media_type, text))
}

/// A module as an address. One like that has no folder, so its imports go by the import map.
fn data_url(module: &str) -> String {
    let mut url = String::from("data:text/javascript;charset=utf-8,");
    for byte in module.replace(" from \"./", " from \"wavetap/").bytes() {
        match byte {
            b' '..=b'~' if !b"%#?<\"\\".contains(&byte) => url.push(byte.into()),
            _ => _ = write!(url, "%{byte:02x}"),
        }
    }
    url
}

/// The page with all its files in it. `text` shows until the scripts run. The others are JSON with no `<`.
pub fn standalone(text: &str, answers: &str, timeline: &str) -> String {
    let ending_in = |end| FILES.iter().filter(move |(name, _)| name.ends_with(end));
    let [page, style] =
        [".html", ".css"].map(|end| String::from_iter(ending_in(end).map(|(_, text)| *text)));
    let modules = ending_in(".js");
    let imports: Map<_, _> =
        modules.map(|(name, text)| (format!("wavetap/{name}"), data_url(text).into())).collect();
    let imports = json!({ "imports": imports });
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    let (head, _) = page.split_once("<link rel=\"stylesheet\"").expect("the page links its style");
    format!(
        r#"{head}<meta http-equiv="Content-Security-Policy" content="{REPORT_POLICY}">
<style>{style}</style>
<script type="importmap">{imports}</script>
<script type="module">import "wavetap/main.js";</script>
</head>
<body><pre class="plain">{text}
Open this file in a browser, with scripts allowed, to see its tables, plots and timeline.</pre>
<script type="application/json" id="answers">{answers}</script>
<script type="application/json" id="slices">{timeline}</script>
</body>
</html>
"#
    )
}
