//! A cache of what was used last, bounded by the size of its values.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

/// In bytes of JSON. A larger value is kept alone.
const CAPACITY: usize = 64 << 20;

pub struct Recent<K, V>(Mutex<Entries<K, V>>);

struct Entries<K, V> {
    /// Each with its size.
    values: LruCache<K, (Arc<V>, usize)>,
    size: usize,
}

impl<K: Hash + Eq, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Entries { values: LruCache::unbounded(), size: 0 }))
    }
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<Arc<V>>
    where
        K: Borrow<Q>,
    {
        self.0.lock().values.get(key).map(|(value, _)| value.clone())
    }

    pub fn insert(&self, key: K, value: V, size: usize) {
        // Declared before the lock is taken, so that these are freed after it is released: freeing can take long.
        let mut removed = Vec::new();
        let entries = &mut *self.0.lock();
        entries.size += size;
        let mut old = entries.values.put(key, (Arc::new(value), size));
        loop {
            entries.size -= old.as_ref().map_or(0, |(_, size)| *size);
            removed.push(old);
            if entries.size <= CAPACITY || entries.values.len() == 1 {
                return;
            }
            old = entries.values.pop_lru().map(|(_, oldest)| oldest);
        }
    }

    pub fn remove<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<Arc<V>>
    where
        K: Borrow<Q>,
    {
        let entries = &mut *self.0.lock();
        let (value, size) = entries.values.pop(key)?;
        entries.size -= size;
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_makes_room() {
        let (recent, third) = (Recent::default(), CAPACITY / 3);
        let kept = || ["a", "b", "c", "d"].map(|key| recent.get(&key).is_some());
        for key in ["a", "b", "c", "c"] {
            recent.insert(key, (), third);
        }
        recent.get(&"a");
        recent.insert("d", (), third);
        assert_eq!(kept(), [true, false, true, true]);

        recent.remove(&"d");
        recent.insert("b", (), third);
        assert_eq!(kept(), [true, true, true, false]);
        recent.insert("d", (), 2 * CAPACITY);
        assert_eq!(kept(), [false, false, false, true]);
    }
}
