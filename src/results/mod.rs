//! Keeps large results whole, to be read a piece at a time.
