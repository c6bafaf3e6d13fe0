//! Cuts a program into stages, which are compiled apart: the compiler's time grows faster than a
//! program does, and an edit should cost only its own stage.

use crate::dependencies::atoms;
use crate::syntax::{Program, Rule};
use indexmap::IndexMap;
use petgraph::{algo::tarjan_scc, graphmap::DiGraphMap};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// No two cuts are closer than this many atoms.
const LEAST_WEIGHT: usize = 100;

/// Rules whose heads depend on each other, each after all that it reads.
fn strata(program: &Program) -> Vec<Vec<&Rule>> {
    let mut by_head = IndexMap::<&str, Vec<&Rule>>::new();
    for rule in &program.rules {
        by_head.entry(&rule.head.relation).or_default().push(rule);
    }
    let mut reads = DiGraphMap::<&str, ()>::new();
    for (head, rules) in &by_head {
        reads.add_node(head);
        for (atom, _) in rules.iter().flat_map(|rule| atoms(rule)) {
            if by_head.contains_key(atom.relation.as_str()) {
                reads.add_edge(head, &atom.relation, ());
            }
        }
    }
    let rules_of = |mut heads: Vec<&str>| {
        heads.sort_unstable();
        heads.iter().flat_map(|head| by_head[head].iter().copied()).collect()
    };
    tarjan_scc(&reads).into_iter().map(rules_of).collect()
}

/// A stage starts at each stratum whose name has the least hash in its neighbourhood. So a cut
/// depends only on the rules near it, and the other stages stay as they were compiled.
pub fn stages(program: &Program) -> Vec<Vec<&Rule>> {
    let strata = strata(program);
    let mut total = 0;
    let marks: Vec<(usize, u64)> = (strata.iter())
        .map(|rules| {
            let start = total;
            total += rules.iter().map(|rule| 1 + atoms(rule).count()).sum::<usize>();
            (start, FxBuildHasher.hash_one(&rules[0].head.relation))
        })
        .collect();
    let mut stages: Vec<Vec<&Rule>> = Vec::new();
    for (rules, (start, hash)) in strata.into_iter().zip(&marks) {
        let near = marks.iter().filter(|(other, _)| other.abs_diff(*start) < LEAST_WEIGHT);
        match stages.last_mut() {
            Some(stage) if near.clone().any(|(_, other)| other < hash) => stage.extend(rules),
            _ => stages.push(rules),
        }
    }
    stages
}
