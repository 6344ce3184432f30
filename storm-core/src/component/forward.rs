//! Emitting a tuple whose schema is known only at run time, without converting its values.

use super::{Component, Out};
use crate::tuple::{FieldError, TupleView};

impl<C: Component> Out<C> {
    /// Emits those fields of `tuple` that an ordinary stream has, matched by name and type.
    ///
    /// # Errors
    /// There is no such stream, or the tuple lacks one of its fields. Nothing is emitted.
    pub fn emit_view(&mut self, stream: &str, tuple: TupleView<'_>) -> Result<(), FieldError> {
        let mut streams = self.raw.streams.iter().map(|out| &out.description).enumerate();
        let found = streams.find(|(_, description)| description.name == stream && !description.direct);
        let (index, description) =
            found.ok_or_else(|| FieldError(format!("it has no ordinary stream `{stream}`")))?;
        let (own, wanted) = (tuple.schema(), &description.schema);
        let cells = wanted.fields.iter().map(|field| Some((own.find(field)?, field.kind)));
        let cells: Vec<_> = cells.collect::<Option<_>>().ok_or_else(|| {
            FieldError(format!("`{own}` does not fit stream `{stream}`, which carries `{wanted}`"))
        })?;
        self.raw.push(index, |row| {
            for (to, (from, kind)) in cells.into_iter().enumerate() {
                row.copy_cell(to, tuple.batch.column(from), tuple.row, kind);
            }
        });
        Ok(())
    }
}
