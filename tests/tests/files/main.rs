//! The file spouts and the file sink, on real files.

mod lines;
mod pipes;
mod resume;
mod support;
