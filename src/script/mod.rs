//! Runs a model's JavaScript, which can do nothing but call tools.
