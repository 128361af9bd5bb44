//! Measures JSON in one pass and without recursion, before anything that recurses reads it.

use super::split::end_of_string;

/// For requests, arguments and tool definitions. Results are never opened, so they have no limit.
pub const DEEPEST_JSON: usize = 100;

#[derive(Debug, Default, PartialEq)]
pub struct Shape {
    pub depth: usize,
    /// Of all its objects together. A name that is given twice counts twice.
    pub members: usize,
}

impl Shape {
    pub fn of(json: &str) -> Self {
        let (mut shape, mut depth, bytes, mut at) = (Self::default(), 0_usize, json.as_bytes(), 0);
        while let Some(byte) = bytes.get(at) {
            at += 1;
            match byte {
                b'"' => at = end_of_string(bytes, at - 1).unwrap_or(bytes.len()),
                b':' => shape.members += 1,
                b'[' | b'{' => {
                    depth += 1;
                    shape.depth = shape.depth.max(depth);
                }
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        shape
    }

    pub fn is_too_deep(&self) -> bool {
        self.depth > DEEPEST_JSON
    }
}

#[cfg(test)]
mod tests {
    use super::Shape;

    #[test]
    fn what_is_in_a_string_does_not_count() {
        let json = r#"{"a\"[[:": ["\\", {"b": "]]]}"}], "c": [[[]]]}"#;

        assert_eq!(Shape::of(json), Shape { depth: 4, members: 3 });
        assert_eq!(Shape::of(r#"]]["never [ closed"#), Shape { depth: 1, members: 0 });
    }
}
