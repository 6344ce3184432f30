//! CSV with a header row, whose columns are matched to a struct's fields by name.

use csv_core::{ReadRecordResult, ReaderBuilder};
use serde::Deserialize;

use super::cells::{self, Problem};
use super::format::{Format, Took};
use super::{FileSpout, Files};
use crate::Tuple;

/// Emits each row of some CSV [`Files`] as a `T`, a tuple struct that derives `Deserialize`.
///
/// The header row names the columns, in any order, letter case and punctuation. One task reads a whole
/// file, because a quoted cell may hold line ends. Empty rows are passed over.
pub type Csv<T> = FileSpout<Rows, T>;

impl<T> Csv<T> {
    /// Reads a path, a pattern, or any [`Files`].
    pub fn new(files: impl Into<Files>) -> Self {
        let rows = Rows { separator: None, skip_lines: 0, fields: Vec::new(), file: Sheet::default() };
        Self::with_format(files.into(), rows)
    }

    /// What stands between cells. By default it is whichever of `,` `;` tab and `|` fits the header.
    #[must_use]
    pub fn separator(mut self, separator: u8) -> Self {
        self.format.separator = Some(separator);
        self
    }

    /// Passes over this many lines, such as a title, at the top of each file.
    #[must_use]
    pub fn skip_lines(mut self, lines: usize) -> Self {
        self.format.skip_lines = lines;
        self
    }
}

/// The format of [`Csv`].
pub struct Rows {
    separator: Option<u8>,
    skip_lines: usize,
    fields: Vec<&'static str>,
    file: Sheet,
}

/// What is known of the file being read.
#[derive(Default)]
struct Sheet {
    /// Its lines up to the end of the header, from which all the rest of this can be made again.
    top: String,
    skipped: usize,
    row: Option<Row>,
    /// The header's cells, and the name that each column is offered to the struct under.
    header: Vec<String>,
    names: Vec<String>,
    /// The header has spaces around its cells, so those in other rows are padding too.
    padded: bool,
}

/// The row being parsed.
struct Row {
    parser: Box<csv_core::Reader>,
    text: Vec<u8>,
    ends: Vec<usize>,
    /// How much of each is in use.
    used: (usize, usize),
    whole: bool,
}

impl Row {
    fn new(separator: u8) -> Self {
        let parser = Box::new(ReaderBuilder::new().delimiter(separator).build());
        Self { parser, text: vec![0; 256], ends: vec![0; 16], used: (0, 0), whole: true }
    }

    /// Adds a line, and says whether that ends the row.
    fn add(&mut self, line: &str) -> bool {
        if self.whole {
            self.used = (0, 0);
            if line.is_empty() {
                return true;
            }
        }
        for mut input in [line.as_bytes(), b"\n"] {
            while !input.is_empty() {
                let (result, read, text, ends) = self.parser.read_record(
                    input,
                    &mut self.text[self.used.0..],
                    &mut self.ends[self.used.1..],
                );
                (input, self.used) = (&input[read..], (self.used.0 + text, self.used.1 + ends));
                self.whole = result == ReadRecordResult::Record;
                match result {
                    ReadRecordResult::OutputFull => self.text.resize(2 * self.text.len(), 0),
                    ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                    _ => {}
                }
            }
        }
        self.whole
    }

    fn cells(&self) -> impl Iterator<Item = &str> + Clone {
        // Only ASCII has been taken out of valid text.
        let text = simdutf8::basic::from_utf8(&self.text[..self.used.0]).unwrap_or_default();
        self.ends[..self.used.1]
            .iter()
            .scan(0, move |start, &end| text.get(std::mem::replace(start, end)..end))
    }

    fn is_blank(&self) -> bool {
        self.text[..self.used.0].trim_ascii().is_empty()
    }
}

/// The field that a header cell names: `Order ID` and `orderId` both name `order_id`.
fn field_of(fields: &[&'static str], cell: &str) -> Option<&'static str> {
    let plain = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let exact = fields.iter().find(|&&field| field == cell);
    exact.or_else(|| fields.iter().find(|field| plain(field) == plain(cell))).copied()
}

impl Rows {
    /// The separator under which `line` names the most fields.
    fn guess_separator(&self, line: &str) -> u8 {
        let fit = |&separator: &u8| {
            let mut row = Row::new(separator);
            row.add(line);
            (row.cells().filter_map(|cell| field_of(&self.fields, cell)).count(), row.cells().count())
        };
        b"|\t;,".iter().copied().max_by_key(fit).unwrap_or(b',')
    }

    /// Takes a line from the top of the file, down to the header's last.
    fn top_line(&mut self, line: &str) -> Took {
        let is_blank = line.trim_matches([',', ';', '\t', '|', ' ', '"']).is_empty();
        let skips = self.file.skipped < self.skip_lines;
        if is_blank && !skips && self.file.row.as_ref().is_none_or(|row| row.whole) {
            return Took::Record;
        }
        self.file.top.extend([line, "\n"]);
        if skips {
            self.file.skipped += 1;
        } else if let (&[b's', b'e', b'p', b'=', separator], None) = (line.as_bytes(), &self.file.row) {
            // A spreadsheet's way to name the separator.
            self.file.row = Some(Row::new(self.separator.unwrap_or(separator)));
        } else {
            let separator = || self.separator.unwrap_or_else(|| self.guess_separator(line));
            let new = self.file.row.is_none().then(separator);
            let row = self.file.row.get_or_insert_with(|| Row::new(new.unwrap_or(b',')));
            if !row.add(line) {
                return Took::Part;
            }
            self.file.padded = row.cells().any(|cell| cell != cell.trim());
            self.file.header = row.cells().map(|cell| cell.trim().to_owned()).collect();
            match self.name_columns() {
                Ok(names) => self.file.names = names,
                Err(cause) => return Took::Fatal(cause),
            }
        }
        Took::Header(self.file.top.clone())
    }

    fn name_columns(&self) -> Result<Vec<String>, String> {
        let header = &self.file.header;
        let named = header.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let (mut names, mut found) = (Vec::new(), Vec::new());
        for cell in &header[..named] {
            let field = field_of(&self.fields, cell);
            // A column with just the field's name has the first claim to it.
            let field = field.filter(|field| field == cell || !header.iter().any(|other| other == field));
            if let Some(field) = field.filter(|field| found.contains(field)) {
                return Err(format!("the header has two columns for field `{field}`"));
            }
            found.extend(field);
            names.push(field.unwrap_or(cell).to_owned());
        }
        if found.is_empty() {
            return Err(format!(
                "this row should be the header, and it names none of the fields {}: \
                 `skip_lines` passes over a title, and `separator` sets what stands between cells",
                self.fields.join(", ")
            ));
        }
        Ok(names)
    }
}

impl<T: Tuple> Format<T> for Rows
where
    for<'a> T::At<'a>: Deserialize<'a>,
{
    const SPLITS: bool = false;

    fn begin(&mut self, header: Option<&str>) -> Result<(), String> {
        if self.separator.is_some_and(|separator| !separator.is_ascii() || b"\"\r\n".contains(&separator)) {
            return Err("the separator must be an ASCII character, and no quote or line end".to_owned());
        }
        let schema = || T::schema().fields().iter().map(|field| field.name()).collect();
        self.fields = cells::field_names::<T::At<'_>>().map_or_else(schema, <[_]>::to_vec);
        self.file = Sheet::default();
        header.unwrap_or_default().lines().try_for_each(|line| match self.top_line(line) {
            Took::Fatal(cause) => Err(cause),
            _ => Ok(()),
        })
    }

    fn line(&mut self, line: &str, emit: impl FnOnce(T::At<'_>)) -> Took {
        let Sheet { row, header, names, padded, .. } = &mut self.file;
        let Some(row) = row.as_mut().filter(|_| !names.is_empty()) else { return self.top_line(line) };
        if !row.add(line) {
            return Took::Part;
        }
        let cells = row.cells().map(|cell| if *padded { cell.trim() } else { cell });
        // Files that were joined repeat their header.
        let repeats = || cells.clone().map(|cell| cell.trim_start_matches('\u{feff}')).eq(header.iter());
        if row.is_blank() || (names.len() > 1 && repeats()) {
            return Took::Record;
        }
        let count = row.used.1;
        if count < names.len()
            || (count > names.len() && cells.clone().skip(names.len()).any(|cell| !cell.is_empty()))
        {
            return Took::Bad(format!("the row has {count} cells, and the header has {}", names.len()));
        }
        match cells::decode(names, cells).map(emit) {
            Ok(()) => Took::Record,
            Err(Problem::Value(cause)) => Took::Bad(cause),
            Err(Problem::NoColumn(field)) => {
                Took::Fatal(format!("no column is named `{field}`: the header has {}", header.join(", ")))
            }
        }
    }
}
