//! Places a picture in rows, top to bottom.
//!
//! Nodes take the even rows. Each edge has a slot in every row that it passes, and its first slot is
//! wide enough for its label, so edges and labels cover no node.

use crate::Picture;

const GAP: f64 = 22.0;
const SWEEPS: usize = 12;

pub(crate) struct Slot {
    pub(crate) row: usize,
    pub(crate) x: f64,
    pub(crate) width: f64,
    above: Vec<usize>,
    below: Vec<usize>,
}

/// The first slots are the nodes, in their order.
pub(crate) struct Layout {
    pub(crate) slots: Vec<Slot>,
    /// For each edge, its slots from the upper end to the lower. A loop has just its node.
    pub(crate) paths: Vec<Vec<usize>>,
}

impl Layout {
    pub(crate) fn new(picture: &Picture, node_width: impl Fn(usize) -> f64, label_width: impl Fn(&str) -> f64) -> Self {
        let slot = |row, width| Slot { row, x: 0.0, width, above: Vec::new(), below: Vec::new() };
        let mut slots: Vec<_> =
            ranks(picture).into_iter().enumerate().map(|(at, rank)| slot(2 * rank, node_width(at))).collect();
        let mut paths = Vec::new();
        for edge in &picture.edges {
            let (top, bottom) =
                if slots[edge.from].row <= slots[edge.to].row { (edge.from, edge.to) } else { (edge.to, edge.from) };
            let mut path = vec![top];
            for row in slots[top].row + 1..slots[bottom].row {
                slots.push(slot(row, if path.len() == 1 { label_width(&edge.label) } else { 0.0 }));
                path.push(slots.len() - 1);
            }
            if top != bottom {
                path.push(bottom);
            }
            for pair in path.windows(2) {
                slots[pair[0]].below.push(pair[1]);
                slots[pair[1]].above.push(pair[0]);
            }
            paths.push(path);
        }
        let mut layout = Self { slots, paths };
        layout.arrange();
        layout
    }

    /// Sweeps down and up, moving each slot towards its neighbours in the row just passed.
    fn arrange(&mut self) {
        let mut rows = vec![Vec::new(); self.slots.iter().map(|slot| slot.row + 1).max().unwrap_or(0)];
        for (at, slot) in self.slots.iter().enumerate() {
            rows[slot.row].push(at);
        }
        for sweep in 0..=SWEEPS {
            for row in &mut rows {
                let wanted = |at: usize| {
                    let slot = &self.slots[at];
                    let neighbours = if sweep % 2 == 0 { &slot.above } else { &slot.below };
                    let sum: f64 = neighbours.iter().map(|&other| self.slots[other].x).sum();
                    if neighbours.is_empty() { slot.x } else { sum / neighbours.len() as f64 }
                };
                let mut targets: Vec<_> = row.iter().map(|&at| (at, wanted(at))).collect();
                targets.sort_by(|a, b| a.1.total_cmp(&b.1));
                *row = targets.iter().map(|(at, _)| *at).collect();
                self.place(&targets);
            }
            rows.reverse();
        }
    }

    /// Puts the slots of a row as near their target `x` as their order allows: those that collide move as one block.
    fn place(&mut self, targets: &[(usize, f64)]) {
        // Where each slot would be if the row were packed from 0, and where that packing has come to.
        let mut offsets = Vec::new();
        let mut edge = 0.0;
        // For each block, the sum of the shifts that its slots want, and their number. It is shifted by the mean.
        let mut blocks = Vec::<(f64, usize)>::new();
        for &(at, target) in targets {
            let offset = edge + self.slots[at].width / 2.0;
            offsets.push(offset);
            edge += self.slots[at].width + GAP;
            let (mut sum, mut count) = (target - offset, 1);
            while let Some((left, size)) = blocks.pop_if(|(left, size)| *left / *size as f64 > sum / count as f64) {
                (sum, count) = (sum + left, count + size);
            }
            blocks.push((sum, count));
        }
        let shifts = blocks.into_iter().flat_map(|(sum, count)| std::iter::repeat_n(sum / count as f64, count));
        for ((&(at, _), offset), shift) in targets.iter().zip(offsets).zip(shifts) {
            self.slots[at].x = offset + shift;
        }
    }
}

/// Each node's distance from the top, by the longest way that closes no loop.
fn ranks(picture: &Picture) -> Vec<usize> {
    let count = picture.nodes.len();
    let mut next = vec![Vec::new(); count];
    for edge in &picture.edges {
        next[edge.from].push(edge.to);
    }
    let (mut seen, mut order) = (vec![false; count], Vec::new());
    let start = picture.nodes.iter().position(|node| node.is_terminal);
    let mut stack: Vec<_> = (0..count).rev().chain(start).map(|node| (node, false)).collect();
    while let Some((node, is_leaving)) = stack.pop() {
        if is_leaving {
            order.push(node);
        } else if !std::mem::replace(&mut seen[node], true) {
            stack.push((node, true));
            stack.extend(next[node].iter().rev().map(|&to| (to, false)));
        }
    }
    let (mut ranks, mut is_ranked) = (vec![0; count], vec![false; count]);
    for node in order.into_iter().rev() {
        is_ranked[node] = true;
        for &to in next[node].iter().filter(|&&to| !is_ranked[to]) {
            ranks[to] = ranks[to].max(ranks[node] + 1);
        }
    }
    ranks
}
