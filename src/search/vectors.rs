//! Embeddings, and the file that remembers them.
//!
//! Invariant: the file holds only hashes and numbers. Losing it only costs asking again.

use std::{fs, io, path::Path, sync::Arc};

use indexmap::IndexMap;

use crate::files;

pub const MOST_DIMENSIONS: usize = 16_384;
const CACHE_BYTES: usize = 32 << 20;

/// A direction, in one byte for each dimension: that ranks as well as four do.
#[derive(Clone, Debug, PartialEq)]
pub struct Vector {
    parts: Arc<[i8]>,
    length: f32,
}

impl Vector {
    pub fn new(numbers: &[f32]) -> Self {
        let largest = numbers.iter().fold(f32::MIN_POSITIVE, |most, next| most.max(next.abs()));
        Self::of_parts(numbers.iter().map(|part| (part / largest * 127.0).round() as i8).collect())
    }

    fn of_parts(parts: Arc<[i8]>) -> Self {
        Self { length: dot(&parts, &parts).sqrt().max(1.0), parts }
    }

    pub fn dimensions(&self) -> usize {
        self.parts.len()
    }

    pub fn cosine(&self, other: &Self) -> f32 {
        dot(&self.parts, &other.parts) / (self.length * other.length)
    }
}

fn dot(a: &[i8], b: &[i8]) -> f32 {
    a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum::<i32>() as f32
}

/// By a hash of the model and the text. The most recently used comes first.
#[derive(Default)]
pub struct Cache(pub IndexMap<u128, Vector>);

impl Cache {
    /// Takes what is whole of a damaged file.
    pub fn load(path: &Path) -> Self {
        let file = fs::read(path).unwrap_or_default();
        let mut rest = &file[..];
        let records = std::iter::from_fn(|| {
            let (key, tail) = rest.split_first_chunk()?;
            let (dimensions, tail) = tail.split_first_chunk()?;
            let (parts, tail) = tail.split_at_checked(u16::from_le_bytes(*dimensions).into())?;
            rest = tail;
            let parts = parts.iter().map(|part| part.cast_signed()).collect();
            Some((u128::from_le_bytes(*key), Vector::of_parts(parts)))
        });
        Self(records.collect())
    }

    pub fn store(&self, path: &Path) -> io::Result<()> {
        let mut bytes = Vec::new();
        for (key, vector) in &self.0 {
            bytes.extend(key.to_le_bytes());
            bytes.extend((vector.dimensions() as u16).to_le_bytes());
            bytes.extend(vector.parts.iter().map(|part| part.cast_unsigned()));
            if bytes.len() >= CACHE_BYTES {
                break;
            }
        }
        files::replace(path, &bytes)
    }
}
