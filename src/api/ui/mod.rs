//! `/ui` and `/docs`: static files, which need no key.

pub fn routes() -> super::Routes {
    super::Routes::new()
}
