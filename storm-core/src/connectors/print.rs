//! A sink to standard output.

use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use crate::{Out, TupleView, bolt};

/// Prints each tuple, of any schema, on a line. It stops the run quietly when the reader of
/// standard output has gone.
pub struct Print {
    json: bool,
    lines: Vec<u8>,
}

impl Print {
    /// Prints the values, with tabs between.
    pub fn values() -> Self {
        Self { json: false, lines: Vec::new() }
    }

    /// Prints a JSON object.
    pub fn json() -> Self {
        Self { json: true, lines: Vec::new() }
    }
}

#[bolt(stateless)]
impl Print {
    fn execute(&mut self, tuple: TupleView<'_>, out: &mut Out<Self>) {
        let start = self.lines.len();
        let written = if self.json {
            serde_json::to_writer(&mut self.lines, &tuple).map_err(io::Error::from)
        } else {
            write!(self.lines, "{tuple}")
        };
        if let Err(error) = written {
            self.lines.truncate(start);
            let (component, cause) =
                (tuple.component().to_owned(), format!("{tuple:?} cannot be printed: {error}"));
            return out.reject(crate::Failed { component, cause, attempts: 1, ..crate::Failed::default() });
        }
        self.lines.push(b'\n');
        out.wake_after(Duration::ZERO);
    }

    fn wake(&mut self, out: &mut Out<Self>) -> io::Result<()> {
        let written = io::stdout().write_all(&self.lines);
        self.lines.clear();
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => out.request_stop(),
            written => written?,
        }
        Ok(())
    }
}
