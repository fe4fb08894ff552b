//! SVG, with no other program needed.

use crate::Picture;
use crate::layout::Layout;
use crate::picture::{Edge, Mark, Node};

const ROW: f64 = 48.0;
const MARGIN: f64 = 36.0;
const LINE: &str = "#59636e";

/// How far a step's edge to itself stands out.
const LOOP: f64 = 28.0;

impl Picture {
    pub fn svg(&self) -> String {
        let loop_label = |at: usize| {
            let labels: Vec<_> = self
                .edges
                .iter()
                .filter(|edge| edge.from == at && edge.to == at)
                .map(|edge| edge.label.as_str())
                .collect();
            (!labels.is_empty()).then(|| labels.join(", "))
        };
        let room =
            |at: usize| width(&self.nodes[at]) + loop_label(at).map_or(0.0, |label| 2.0 * (LOOP + label_width(&label)));
        let layout = Layout::new(self, room, label_width);
        let sides = || layout.slots.iter().flat_map(|slot| [slot.x - slot.width / 2.0, slot.x + slot.width / 2.0]);
        let (left, right) = (sides().fold(f64::MAX, f64::min) - MARGIN, sides().fold(f64::MIN, f64::max) + MARGIN);
        let center = |at: usize| (layout.slots[at].x - left, MARGIN + layout.slots[at].row as f64 * ROW);
        let (wide, high) = (right - left, (0..layout.slots.len()).map(|at| center(at).1).fold(0.0, f64::max) + MARGIN);

        let (mut lines, mut labels, mut boxes) = (String::new(), String::new(), String::new());
        for (edge, path) in self.edges.iter().zip(&layout.paths).filter(|(edge, _)| edge.from != edge.to) {
            let points: Vec<_> = path.iter().map(|&at| center(at)).collect();
            labels += &label(&edge.label, points[1]);
            lines += &line(edge, &self.curve(edge, path, points));
        }
        for (at, node) in self.nodes.iter().enumerate() {
            let (x, y) = center(at);
            // A page can light a step up by its position in the graph.
            let marker =
                if node.is_terminal { "class=\"end\"".into() } else { format!("class=\"step\" data-step=\"{at}\"") };
            boxes += &format!("<g {marker}>{}</g>\n", shape(node, (x, y)));
            if let Some((edge, text)) =
                self.edges.iter().find(|edge| edge.from == at && edge.to == at).zip(loop_label(at))
            {
                let side = x + width(node) / 2.0;
                lines += &line(edge, &format!("M{side:.0},{:.0} c{LOOP},10 {LOOP},-28 0,-18", y + 9.0));
                labels += &label(&text, (side + LOOP + label_width(&text) / 2.0, y));
            }
        }
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{wide:.0}\" height=\"{high:.0}\" viewBox=\"0 0 {wide:.0} {high:.0}\" \
             font-family=\"Helvetica, Arial, sans-serif\" text-anchor=\"middle\">\n\
             <marker id=\"tip\" viewBox=\"0 0 8 8\" refX=\"8\" refY=\"4\" markerWidth=\"6\" markerHeight=\"6\" orient=\"auto\">\
             <path d=\"M0,0 8,4 0,8z\" fill=\"{LINE}\"/></marker>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
             <g class=\"edges\">{lines}</g><g class=\"labels\">{labels}</g>{boxes}</svg>"
        )
    }

    /// The SVG path of an edge. `points` are the centres of the slots in `path`, from the upper end to the lower.
    fn curve(&self, edge: &Edge, path: &[usize], mut points: Vec<(f64, f64)>) -> String {
        // Each end moves from its node's centre to its border, and a little towards where the edge goes.
        let last = points.len() - 1;
        for (end, neighbour, down) in [(0, 1, 1.0), (last, last - 1, -1.0)] {
            let node = &self.nodes[path[end]];
            let reach = (width(node) / 2.0 - 14.0).max(0.0);
            points[end].0 += ((points[neighbour].0 - points[end].0) / 4.0).clamp(-reach, reach);
            points[end].1 += down * height(node) / 2.0;
        }
        if path[0] != edge.from {
            points.reverse();
        }
        let curves = points.windows(2).map(|pair| {
            let ((x0, y0), (x1, y1)) = (pair[0], pair[1]);
            format!(" C{x0:.0},{middle:.0} {x1:.0},{middle:.0} {x1:.0},{y1:.0}", middle = f64::midpoint(y0, y1))
        });
        format!("M{:.0},{:.0}{}", points[0].0, points[0].1, curves.collect::<String>())
    }
}

/// No font is at hand, so widths are guessed, on the wide side.
fn text_width(text: &str, size: f64) -> f64 {
    text.chars().map(|c| if c > '\u{2e80}' { 1.0 } else { 0.6 }).sum::<f64>() * size
}

fn label_width(label: &str) -> f64 {
    text_width(label, 11.0)
}

fn width(node: &Node) -> f64 {
    text_width(&node.title, 15.0).max(label_width(&node.detail)) + 26.0
}

fn height(node: &Node) -> f64 {
    if node.is_terminal { 26.0 } else { 44.0 }
}

fn line(edge: &Edge, path: &str) -> String {
    let dashes = if edge.is_dashed { " stroke-dasharray=\"5 4\"" } else { "" };
    format!(
        "<path d=\"{path}\" fill=\"none\" stroke=\"{LINE}\" stroke-width=\"1.3\"{dashes} marker-end=\"url(#tip)\"/>\n"
    )
}

fn label(label: &str, (x, y): (f64, f64)) -> String {
    if label.is_empty() {
        return String::new();
    }
    let wide = label_width(label);
    let background = format!(
        "<rect x=\"{:.0}\" y=\"{:.0}\" width=\"{wide:.0}\" height=\"14\" fill=\"white\"/>",
        x - wide / 2.0,
        y - 7.0
    );
    background + &text(label, (x, y + 4.0), "font-size=\"11\" fill=\"#1f2328\"")
}

fn shape(node: &Node, (x, y): (f64, f64)) -> String {
    let (wide, high, corner) = (width(node), height(node), if node.is_terminal { 13 } else { 6 });
    let (left, top, fill) = (x - wide / 2.0, y - high / 2.0, node.mark.map_or("#f6f8fa", Mark::fill));
    let frame = format!(
        "<rect x=\"{left:.0}\" y=\"{top:.0}\" width=\"{wide:.0}\" height=\"{high}\" rx=\"{corner}\" fill=\"{fill}\" stroke=\"{LINE}\"/>"
    );
    let weight = if node.is_terminal { "font-size=\"12\"" } else { "font-size=\"14\" font-weight=\"bold\"" };
    let title = text(&node.title, (x, y + if node.detail.is_empty() { 4.5 } else { -3.0 }), weight);
    frame + &title + &text(&node.detail, (x, y + 13.0), "font-size=\"11\" fill=\"#59636e\"")
}

fn text(text: &str, (x, y): (f64, f64), style: &str) -> String {
    match text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;") {
        text if text.is_empty() => text,
        text => format!("<text x=\"{x:.0}\" y=\"{y:.0}\" {style}>{text}</text>\n"),
    }
}
