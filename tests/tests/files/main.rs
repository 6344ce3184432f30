//! The file spouts and the file sink, on real files.

mod follow;
mod lines;
mod pipes;
mod records;
mod resume;
mod sink;
mod support;
