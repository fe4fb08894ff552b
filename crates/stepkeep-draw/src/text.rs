//! Mermaid and DOT.

use crate::Picture;
use crate::picture::Node;

impl Picture {
    pub fn mermaid(&self) -> String {
        let escape = |text: &str| -> String {
            text.chars()
                .map(|c| if "\"#&<>`|\\%$".contains(c) { format!("#{};", u32::from(c)) } else { c.into() })
                .collect()
        };
        let mut lines = vec!["flowchart TD".to_owned()];
        for (at, node) in self.nodes.iter().enumerate() {
            let (open, close) = if node.is_terminal { ("([", "])") } else { ("[", "]") };
            lines.push(format!("    n{at}{open}\"{}\"{close}", label(node, escape, "<br>")));
            lines.extend(node.mark.map(|mark| format!("    style n{at} fill:{},color:#1f2328", mark.fill())));
        }
        for edge in &self.edges {
            let text = if edge.label.is_empty() { String::new() } else { format!("|\"{}\"|", escape(&edge.label)) };
            lines.push(format!(
                "    n{} {}{text} n{}",
                edge.from,
                if edge.is_dashed { "-.->" } else { "-->" },
                edge.to
            ));
        }
        lines.join("\n")
    }

    pub fn dot(&self) -> String {
        let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        let mut lines = vec![
            "digraph flow {".to_owned(),
            "    node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=Helvetica];".into(),
            "    edge [fontname=Helvetica, fontsize=10];".into(),
        ];
        for (at, node) in self.nodes.iter().enumerate() {
            let shape = if node.is_terminal { ", shape=oval" } else { "" };
            let fill = node.mark.map(|mark| format!(", fillcolor=\"{}\"", mark.fill())).unwrap_or_default();
            lines.push(format!("    n{at} [label=\"{}\"{shape}{fill}];", label(node, escape, "\\n")));
        }
        for edge in &self.edges {
            let style = if edge.is_dashed { ", style=dashed" } else { "" };
            lines.push(format!("    n{} -> n{} [label=\"{}\"{style}];", edge.from, edge.to, escape(&edge.label)));
        }
        lines.join("\n") + "\n}"
    }
}

fn label(node: &Node, escape: impl Fn(&str) -> String, line_break: &str) -> String {
    let lines = [&node.title, &node.detail].into_iter().filter(|line| !line.is_empty());
    lines.map(|line| escape(line)).collect::<Vec<_>>().join(line_break)
}

#[cfg(test)]
mod tests {
    use stepkeep_core::Step;

    use crate::Picture;

    #[test]
    fn a_step_with_no_name_can_be_drawn() {
        let nameless = Step { start: true, on_error: Some("next".into()), ..Step::default() };
        let picture = Picture::new(&vec![nameless, Step { name: "next".into(), ..Step::default() }].into());
        assert!(picture.svg().contains(">next</text>"));
    }

    #[test]
    fn a_name_stays_text_in_every_format() {
        let step = Step { name: "a\"]<script>\\".into(), start: true, ..Step::default() };
        let picture = Picture::new(&vec![step].into());
        assert!(picture.mermaid().contains("n0[\"a#34;]#60;script#62;#92;\"]"));
        assert!(picture.dot().contains(r#"n0 [label="a\"]<script>\\"]"#));
        assert!(picture.svg().contains(">a\"]&lt;script&gt;\\</text>"));
    }
}
