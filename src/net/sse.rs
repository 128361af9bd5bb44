//! Finds the events in a server-sent stream, however its bytes are cut.

use std::time::Duration;

use bytes::{Buf, Bytes};

#[derive(Default)]
pub struct EventReader {
    unread: Bytes,
    /// The start of a line whose end has not arrived.
    partial: Vec<u8>,
    after_carriage_return: bool,
    data: Vec<Bytes>,
    data_bytes: usize,
    /// The name of the event that was returned last, if it had one.
    pub name: Bytes,
    next_name: Bytes,
    /// With which a broken stream is resumed, and after how long.
    pub last_id: Option<Bytes>,
    pub retry: Option<Duration>,
}

impl EventReader {
    /// Call once [`Self::next_event`] has returned `None`.
    pub fn feed(&mut self, bytes: Bytes) {
        self.unread = bytes;
    }

    /// Ends the last event, which not every upstream does.
    pub fn feed_end(&mut self) {
        self.after_carriage_return = false;
        self.feed(Bytes::from_static(b"\n\n"));
    }

    /// The size of the event that is still arriving.
    pub fn pending_bytes(&self) -> usize {
        self.partial.len() + self.data_bytes
    }

    pub fn next_event(&mut self) -> Option<Bytes> {
        loop {
            let line = self.next_line()?;
            let field = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if let Some(data) = field.strip_prefix(b"data:").map(<[u8]>::trim_ascii) {
                self.data_bytes += line.len();
                self.data.extend((!data.is_empty()).then(|| line.slice_ref(data)));
            } else if let Some(name) = field.strip_prefix(b"event:") {
                self.next_name = line.slice_ref(name.trim_ascii());
            } else if let Some(id) = field.strip_prefix(b"id:") {
                self.last_id = Some(Bytes::copy_from_slice(id.trim_ascii()));
            } else if let Some(wait) = field.strip_prefix(b"retry:") {
                self.retry = str::from_utf8(wait)
                    .ok()
                    .and_then(|wait| wait.trim().parse().ok())
                    .map(Duration::from_millis);
            } else if let Some(error) = field.strip_prefix(b"error:").map(<[u8]>::trim_ascii) {
                // Not in the standard, but how llama.cpp has told of a failure in mid-stream.
                self.data_bytes += line.len();
                self.data.extend((!error.is_empty()).then(|| line.slice_ref(error)));
                self.next_name = Bytes::from_static(b"error");
            } else if field.is_empty() {
                (self.data_bytes, self.name) = (0, std::mem::take(&mut self.next_name));
                match self.data.len() {
                    0 => {}
                    1 => return self.data.pop(),
                    _ => return Some(std::mem::take(&mut self.data).join(&b'\n').into()),
                }
            }
        }
    }

    fn next_line(&mut self) -> Option<Bytes> {
        let first = *self.unread.first()?;
        if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
            self.unread.advance(1);
        }
        let Some(end) = memchr::memchr2(b'\n', b'\r', &self.unread) else {
            self.partial.extend_from_slice(&std::mem::take(&mut self.unread));
            return None;
        };
        let line = self.unread.split_to(end);
        self.after_carriage_return = self.unread.get_u8() == b'\r';
        if self.partial.is_empty() {
            return Some(line);
        }
        self.partial.extend_from_slice(&line);
        Some(std::mem::take(&mut self.partial).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_cut_at_any_two_bytes_gives_the_same_events() {
        let stream = "\u{feff}data: é1\r\n\r\n: working\n\ndata:{\"a\":\r\ndata: 2}\r\revent: x\ndata:\n\ndata: end";
        for first in 0..=stream.len() {
            for second in first..=stream.len() {
                let (mut reader, mut events) = (EventReader::default(), Vec::new());
                for piece in [0..first, first..second, second..stream.len()] {
                    reader.feed(Bytes::copy_from_slice(&stream.as_bytes()[piece]));
                    events.extend(std::iter::from_fn(|| reader.next_event()));
                }
                reader.feed_end();
                events.extend(reader.next_event());

                assert_eq!(events, ["é1", "{\"a\":\n2}", "end"], "cut at {first} and {second}");
            }
        }
    }
}
