#![no_main]

toolmux_fuzz::target!(replies);
