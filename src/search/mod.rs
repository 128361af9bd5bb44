//! Ranks tools by words and by meaning.
