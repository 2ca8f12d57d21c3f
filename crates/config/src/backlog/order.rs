//! Puts each task after those that it waits for, and reports where that cannot be done.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::WrittenTask;
use crate::report::{Location, Reporter, quote};

/// Each suggestion compares a name with every other, so only the first few unknown names get one.
const MAX_SUGGESTIONS: usize = 20;
/// How many names are shown from each end of a long circle.
const CIRCLE_ENDS: usize = 6;

/// For each task, the tasks that it waits for, with where that is written.
type Edges = Vec<Vec<(usize, Location)>>;

/// The indices of `tasks`. Of those that could come next, the first in the file does.
pub(super) fn of(tasks: &[WrittenTask], report: &mut Reporter) -> Vec<usize> {
    let edges = edges(tasks, report);
    let mut waiters = vec![Vec::new(); tasks.len()];
    for (task, awaited) in edges.iter().enumerate() {
        awaited.iter().for_each(|(other, _)| waiters[*other].push(task));
    }
    let mut unmet = Vec::from_iter(edges.iter().map(Vec::len));
    let mut ready: BinaryHeap<_> =
        (0..tasks.len()).filter(|it| unmet[*it] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(task)) = ready.pop() {
        order.push(task);
        for &waiter in &waiters[task] {
            unmet[waiter] -= 1;
            ready.extend((unmet[waiter] == 0).then_some(Reverse(waiter)));
        }
    }
    if order.len() < tasks.len() {
        report_circles(tasks, &edges, report);
    }
    order
}

fn edges(tasks: &[WrittenTask], report: &mut Reporter) -> Edges {
    let names = || tasks.iter().map(|task| task.name.as_str());
    let indices: HashMap<&str, usize> = names().zip(0..).collect();
    let (mut edges, mut unknown) = (vec![Vec::new(); tasks.len()], 0);
    for (index, task) in tasks.iter().enumerate() {
        for (name, location) in &task.after {
            match indices.get(name.as_str()) {
                Some(&other) if other == index => {
                    report.error(*location, format!("{} cannot come after itself", quote(name)));
                }
                Some(&other) => edges[index].push((other, *location)),
                None => {
                    let advice = report.error(*location, format!("unknown task {}", quote(name)));
                    unknown += 1;
                    if unknown <= MAX_SUGGESTIONS && tasks.len() > 1 {
                        advice.suggest(name, names().filter(|it| *it != task.name));
                    }
                }
            }
        }
    }
    edges
}

#[derive(Clone, Copy)]
enum Visit {
    Pending,
    /// It is on the path, at this depth.
    Open(usize),
    Done,
}

/// A depth-first search with a stack of its own, since a path can hold every task.
fn report_circles(tasks: &[WrittenTask], edges: &Edges, report: &mut Reporter) {
    let mut visits = vec![Visit::Pending; tasks.len()];
    let mut unfollowed = Vec::from_iter(edges.iter().map(|it| it.iter()));
    for start in 0..tasks.len() {
        let mut path = vec![start];
        while let Some(&task) = path.last().filter(|_| !report.is_full()) {
            visits[task] = Visit::Open(path.len() - 1);
            match unfollowed[task].next().map(|&(other, at)| (visits[other], other, at)) {
                Some((Visit::Pending, other, _)) => path.push(other),
                Some((Visit::Open(depth), _, at)) => {
                    let circle = circle(tasks, &path[depth..]);
                    report
                        .error(at, format!("these tasks wait for each other in a circle: {circle}"))
                        .help("remove one of these names from an `after`");
                }
                Some((Visit::Done, ..)) => {}
                None => {
                    visits[task] = Visit::Done;
                    path.pop();
                }
            }
        }
    }
}

fn circle(tasks: &[WrittenTask], path: &[usize]) -> String {
    let names =
        |part: &[usize]| Vec::from_iter(part.iter().map(|it| quote(&tasks[*it].name))).join(" -> ");
    let steps = match path.len().saturating_sub(2 * CIRCLE_ENDS) {
        0 | 1 => names(path),
        more => {
            let (first, last) = (&path[..CIRCLE_ENDS], &path[CIRCLE_ENDS + more..]);
            format!("{} -> {more} more -> {}", names(first), names(last))
        }
    };
    format!("{steps} -> {}", names(&path[..1]))
}
