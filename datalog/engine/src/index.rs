//! An index for ascent's relations. Its default one allocates a vector for every key, and most of
//! our keys have one row. This one chains all rows through a single vector.

use crate::steps;
use ascent::internal::{RelIndexMerge, RelIndexRead, RelIndexReadAll, RelIndexWrite, ToRelIndex};
use rustc_hash::FxHashMap;
use std::collections::hash_map::{self, Entry};
use std::hash::Hash;

// What `#![ds(...)]` looks for.
pub use crate::chained_index as rel_ind;
pub use ascent::rel::{rel, rel_codegen, rel_full_ind, rel_ind_common};

#[doc(hidden)]
#[macro_export]
macro_rules! chained_index {
    ($name:ident, $fields:ty, $indices:expr, ser, (), $index:expr, $key:ty, $value:ty) => {
        $crate::index::Index<$key, $value>
    };
}

const END: u32 = u32::MAX;
/// To add a row takes about as long as to read this many.
const STEPS_OF_A_ROW: u64 = 4;

#[derive(Clone, Copy)]
pub struct Chain {
    first: u32,
    last: u32,
}

pub struct Index<K, V> {
    chains: FxHashMap<K, Chain>,
    /// Each row, and the position of the next one with its key.
    rows: Vec<(V, u32)>,
}

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self { chains: FxHashMap::default(), rows: Vec::new() }
    }
}

impl<K: Eq + Hash, V> Index<K, V> {
    fn link(&mut self, key: K, chain: Chain) {
        match self.chains.entry(key) {
            Entry::Vacant(entry) => drop(entry.insert(chain)),
            Entry::Occupied(mut entry) => {
                self.rows[chain.last as usize].1 = entry.get().first;
                entry.get_mut().first = chain.first;
            }
        }
    }
}

impl<K: Eq + Hash, V> RelIndexWrite for Index<K, V> {
    type Key = K;
    type Value = V;

    fn index_insert(&mut self, key: K, value: V) {
        let at = u32::try_from(self.rows.len()).expect("a relation has fewer than 2^32 rows");
        steps::take(STEPS_OF_A_ROW);
        self.rows.push((value, END));
        self.link(key, Chain { first: at, last: at });
    }
}

impl<K: Eq + Hash, V> RelIndexMerge for Index<K, V> {
    fn move_index_contents(from: &mut Self, to: &mut Self) {
        if from.rows.len() > to.rows.len() {
            std::mem::swap(from, to);
        }
        let Self { chains, rows } = std::mem::take(from);
        let offset = to.rows.len() as u32;
        to.rows.extend(rows.into_iter().map(|(value, next)| (value, next.saturating_add(offset))));
        for (key, Chain { first, last }) in chains {
            to.link(key, Chain { first: first + offset, last: last + offset });
        }
    }
}

pub struct Rows<'a, V> {
    rows: &'a [(V, u32)],
    next: u32,
}

impl<V> Clone for Rows<'_, V> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<'a, V> Iterator for Rows<'a, V> {
    type Item = &'a V;

    fn next(&mut self) -> Option<&'a V> {
        let (value, next) = self.rows.get(self.next as usize)?;
        steps::take(1);
        self.next = *next;
        Some(value)
    }
}

impl<'a, K: Eq + Hash + 'a, V: 'a> RelIndexRead<'a> for Index<K, V> {
    type Key = K;
    type Value = &'a V;
    type IteratorType = Rows<'a, V>;

    fn index_get(&'a self, key: &K) -> Option<Rows<'a, V>> {
        self.chains.get(key).map(|chain| Rows { rows: &self.rows, next: chain.first })
    }

    fn len_estimate(&self) -> usize {
        self.chains.len()
    }

    fn is_empty(&self) -> bool {
        self.chains.is_empty()
    }
}

pub struct Keys<'a, K, V> {
    chains: hash_map::Iter<'a, K, Chain>,
    rows: &'a [(V, u32)],
}

impl<'a, K, V> Iterator for Keys<'a, K, V> {
    type Item = (&'a K, Rows<'a, V>);

    fn next(&mut self) -> Option<Self::Item> {
        self.chains.next().map(|(key, chain)| (key, Rows { rows: self.rows, next: chain.first }))
    }
}

impl<'a, K: 'a, V: 'a> RelIndexReadAll<'a> for Index<K, V> {
    type Key = &'a K;
    type Value = &'a V;
    type ValueIteratorType = Rows<'a, V>;
    type AllIteratorType = Keys<'a, K, V>;

    fn iter_all(&'a self) -> Keys<'a, K, V> {
        Keys { chains: self.chains.iter(), rows: &self.rows }
    }
}

impl<K, V, Relation> ToRelIndex<Relation> for Index<K, V> {
    type RelIndex<'a>
        = &'a Self
    where
        Self: 'a,
        Relation: 'a;
    type RelIndexWrite<'a>
        = &'a mut Self
    where
        Self: 'a,
        Relation: 'a;

    fn to_rel_index<'a>(&'a self, _: &'a Relation) -> &'a Self {
        self
    }

    fn to_rel_index_write<'a>(&'a mut self, _: &'a mut Relation) -> &'a mut Self {
        self
    }
}
