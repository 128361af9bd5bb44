//! Splits a child's output into lines, in bounded memory.

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::net::detached;

/// How much of each end of an overlong line is kept.
const END_BYTES: usize = 4096;
const READ_BYTES: usize = 8 * 1024;
/// A buffer that one line has grown past this is not kept for the next.
const KEPT_BYTES: usize = 4 << 20;

pub enum Line {
    Whole(Bytes),
    TooLong { start: Bytes, end: Bytes },
}

pub struct Lines<R> {
    reader: R,
    limit: usize,
    buffer: BytesMut,
    scanned: usize,
    overlong_start: Option<Bytes>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        Self { reader, limit, buffer: BytesMut::new(), scanned: 0, overlong_start: None }
    }

    /// The next line, or `None` once the pipe has closed.
    pub async fn next(&mut self) -> Option<Line> {
        loop {
            if let Some(at) = memchr::memchr(b'\n', &self.buffer[self.scanned..]) {
                return Some(self.take(self.scanned + at + 1));
            }
            if self.buffer.len() > self.limit {
                let start = &self.buffer[..END_BYTES];
                self.overlong_start.get_or_insert_with(|| Bytes::copy_from_slice(start));
                self.buffer.advance(self.buffer.len() - END_BYTES);
            }
            self.scanned = self.buffer.len();
            self.buffer.reserve(READ_BYTES);
            if self.reader.read_buf(&mut self.buffer).await.unwrap_or(0) == 0 {
                return (!self.buffer.is_empty()).then(|| self.take(self.buffer.len()));
            }
        }
    }

    fn take(&mut self, length: usize) -> Line {
        let line = detached(self.buffer.split_to(length).freeze());
        let line = line.slice(..line.trim_ascii_end().len());
        self.scanned = 0;
        if length > KEPT_BYTES || self.overlong_start.is_some() {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        match self.overlong_start.take() {
            Some(start) => {
                Line::TooLong { start, end: line.slice(line.len().saturating_sub(END_BYTES)..) }
            }
            None => Line::Whole(line),
        }
    }
}
