//! Subscriptions, and the groupings that share a stream among a bolt's tasks.

use std::sync::Arc;

use crate::tuple::row::RowReader;
use crate::tuple::{FieldError, Tuple};

/// Appends the indices of the tasks, of so many, that a row goes to.
pub(crate) type Choose =
    Arc<dyn Fn(RowReader<'_>, usize, &mut Vec<usize>) -> Result<(), FieldError> + Send + Sync>;

/// Which of a bolt's tasks get each tuple. Fields have the names that the bolt sees.
#[derive(Clone)]
pub enum Grouping {
    /// Equal shares.
    Shuffle,
    /// Equal values of these fields go to one task.
    Fields(Vec<&'static str>),
    /// Every task.
    All,
    /// The lowest task.
    Global,
    /// Any task, on the sender's thread if possible.
    None,
    /// The task that the sender names.
    Direct,
    /// Equal shares among the tasks in the sender's worker, if it has any.
    LocalOrShuffle,
    /// The less used of two tasks that these fields pick.
    PartialKey(Vec<&'static str>),
    /// The tasks that a function picks, each once.
    Custom(Custom),
}

/// A user's grouping function, without its types.
#[derive(Clone)]
pub struct Custom(pub(crate) Choose);

impl Grouping {
    /// A custom grouping of a stream of `T`. `choose` appends indices below the task count.
    pub fn custom<T: Tuple>(
        choose: impl Fn(&T::At<'_>, usize, &mut Vec<usize>) + Send + Sync + 'static,
    ) -> Self {
        Self::Custom(Custom(Arc::new(move |row, tasks, chosen| {
            choose(&T::read(row)?, tasks, chosen);
            Ok(())
        })))
    }
}

impl std::fmt::Display for Grouping {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Shuffle => f.write_str("shuffle"),
            Self::Fields(fields) => write!(f, "fields({})", fields.join(", ")),
            Self::All => f.write_str("all"),
            Self::Global => f.write_str("global"),
            Self::None => f.write_str("none"),
            Self::Direct => f.write_str("direct"),
            Self::LocalOrShuffle => f.write_str("local_or_shuffle"),
            Self::PartialKey(fields) => write!(f, "partial_key({})", fields.join(", ")),
            Self::Custom(_) => f.write_str("custom"),
        }
    }
}

/// `from.stream { renames } -> to.input: grouping;`
#[derive(Clone)]
pub struct Edge {
    /// The sender's index among the nodes.
    pub from: usize,
    /// `default` unless it is named.
    pub stream: &'static str,
    /// The receiver's index among the nodes.
    pub to: usize,
    /// `default` unless it is named. That also finds a bolt's only input.
    pub input: &'static str,
    /// Pairs of the name that the bolt sees and the stream's own.
    pub renames: Vec<(&'static str, &'static str)>,
    /// How the tuples are shared.
    pub grouping: Grouping,
}
