//! The numbers of the fields that we write, by their names in `opentelemetry.proto`.

pub mod export_request {
    pub const RESOURCE_SPANS: u64 = 1;
}

pub mod resource_spans {
    pub const RESOURCE: u64 = 1;
    pub const SCOPE_SPANS: u64 = 2;
}

pub mod resource {
    pub const ATTRIBUTES: u64 = 1;
}

pub mod scope_spans {
    pub const SCOPE: u64 = 1;
    pub const SPANS: u64 = 2;
}

pub mod scope {
    pub const NAME: u64 = 1;
    pub const VERSION: u64 = 2;
}

pub mod span {
    pub const TRACE_ID: u64 = 1;
    pub const SPAN_ID: u64 = 2;
    pub const PARENT_SPAN_ID: u64 = 4;
    pub const NAME: u64 = 5;
    pub const KIND: u64 = 6;
    pub const START_TIME: u64 = 7;
    pub const END_TIME: u64 = 8;
    pub const ATTRIBUTES: u64 = 9;
    pub const STATUS: u64 = 15;
}

pub mod status {
    pub const CODE: u64 = 3;
}

pub mod key_value {
    pub const KEY: u64 = 1;
    pub const VALUE: u64 = 2;
}

pub mod any_value {
    pub const STRING: u64 = 1;
    pub const INT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const ARRAY: u64 = 5;
}

pub mod array_value {
    pub const VALUES: u64 = 1;
}
