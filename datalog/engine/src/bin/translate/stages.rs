//! Cuts a program into stages, which are compiled apart: the compiler's time grows faster than a
//! program does, and an edit should cost only its own stage.

use crate::dependencies::{atoms, strata};
use crate::syntax::{Program, Rule};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// No two cuts are closer than this many atoms.
const LEAST_WEIGHT: usize = 100;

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
