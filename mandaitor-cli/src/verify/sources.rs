//! Reads the files, folders or stdin that `verify` is given, in batches of bounded size.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::ProgressBar;
use mandaitor_sdk::internal::WORK_FOLDER;
use mandaitor_sdk::internal::files::is_os_metadata_file;
use mandaitor_sdk::receipt::{Evidence, Input, InputReader};
use walkdir::{DirEntry, WalkDir};

use crate::ui;

const BATCH_ITEMS: usize = 256;
const BATCH_BYTES: usize = 512 << 10;
/// The names that Git and `request --from` put into folders. Apart from these, the operating
/// system's own files and `own_files`, every file in a folder must verify, even a hidden one.
const IGNORED_NAMES: [&str; 4] = [WORK_FOLDER, ".git", ".gitkeep", ".gitignore"];

pub struct Item {
    pub file: Arc<str>,
    pub input: Result<Input, FileProblem>,
}

/// Why a whole file could not be checked.
pub struct FileProblem {
    pub code: &'static str,
    pub message: String,
}

pub struct Sources {
    paths: Vec<PathBuf>,
    /// The pinned DID documents and the JUnit report, which are skipped inside a given folder.
    own_files: Vec<PathBuf>,
    pub progress: ProgressBar,
}

/// A file's name, and its reader or the reason why it could not be opened.
type OpenedFile = (Arc<str>, Result<InputReader<'static>, FileProblem>);

impl Sources {
    pub fn new<'a>(
        paths: Vec<PathBuf>,
        own_files: impl Iterator<Item = &'a PathBuf>,
        quiet: bool,
    ) -> Self {
        let paths = if paths.is_empty() { vec!["-".into()] } else { paths };
        let progress = if quiet { ProgressBar::hidden() } else { ui::progress_bar() };
        let sources = Self {
            paths,
            own_files: own_files.filter_map(|path| path.canonicalize().ok()).collect(),
            progress,
        };
        if !sources.progress.is_hidden() {
            let sizes = sources
                .paths
                .iter()
                .flat_map(|path| sources.files_in(path))
                .filter_map(|file| file.ok()?.metadata().ok());
            let total: u64 = sizes.map(|metadata| metadata.len()).sum();
            ui::show_bytes(&sources.progress, total);
        }
        sources
    }

    pub fn batches(&self) -> impl Iterator<Item = Vec<Item>> + Send {
        let sources = self.paths.iter().flat_map(|path| self.open_files_at(path));
        let mut items = sources.flat_map(|source| self.items_of(source));
        std::iter::from_fn(move || {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while batch.len() < BATCH_ITEMS
                && bytes < BATCH_BYTES
                && let Some(item) = items.next()
            {
                bytes += item.bytes();
                batch.push(item);
            }
            (!batch.is_empty()).then_some(batch)
        })
    }

    fn open_files_at(&self, path: &Path) -> Box<dyn Iterator<Item = OpenedFile> + Send + '_> {
        if path == Path::new("-") {
            return Box::new(std::iter::once(("stdin".into(), Ok(self.reader(io::stdin())))));
        }
        let named = path.to_owned();
        Box::new(self.files_in(path).map(move |file| match file {
            Ok(file) => {
                let opened = open(&file).map_err(|error| unreadable(&error));
                (file.path().to_string_lossy().into(), opened.map(|file| self.reader(file)))
            }
            Err(error) => {
                (error.path().unwrap_or(&named).to_string_lossy().into(), Err(unreadable(&error)))
            }
        }))
    }

    fn reader(&self, file: impl Read + Send + 'static) -> InputReader<'static> {
        InputReader::new(self.progress.wrap_read(file))
    }

    fn files_in(
        &self,
        path: &Path,
    ) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> + use<'_> {
        let is_own = |found: &Path| {
            self.own_files.iter().any(|own| {
                own.file_name() == found.file_name()
                    && found.canonicalize().is_ok_and(|found| found == *own)
            })
        };
        // Each folder is walked once. Symbolic links could otherwise lead to it by exponentially
        // many paths.
        let mut walked = HashSet::new();
        let mut is_new = move |entry: &DirEntry| {
            !entry.file_type().is_dir()
                || entry.path().canonicalize().map_or(true, |folder| walked.insert(folder))
        };
        WalkDir::new(path)
            .follow_links(true)
            .sort_by(|one, other| one.file_name().cmp(other.file_name()))
            .into_iter()
            .filter_entry(move |entry| {
                let is_ignored = IGNORED_NAMES.iter().any(|name| entry.file_name() == *name)
                    || is_os_metadata_file(entry.file_name());
                (entry.depth() == 0 || !is_ignored && !is_own(entry.path())) && is_new(entry)
            })
            .filter(|entry| entry.as_ref().map_or(true, |entry| !entry.file_type().is_dir()))
    }

    /// Returns the inputs in one file. If reading fails, that problem is the last item.
    fn items_of(&self, (file, opened): OpenedFile) -> impl Iterator<Item = Item> {
        let mut rest = Some(opened);
        std::iter::from_fn(move || {
            let input = match rest.take()? {
                Ok(mut reader) => match reader.next() {
                    Some(Ok(input)) => {
                        rest = Some(Ok(reader));
                        Ok(input)
                    }
                    Some(Err(error)) => Err(unreadable(&error)),
                    None => Err(self.problem_at_the_end(&file, &reader)?),
                },
                Err(problem) => Err(problem),
            };
            Some(Item { file: file.clone(), input })
        })
    }

    /// Checks a file that has been read to its end. It warns if the file is an incomplete list.
    fn problem_at_the_end(&self, file: &str, reader: &InputReader<'_>) -> Option<FileProblem> {
        if reader.list_goes_on() {
            let warning =
                format!("{file} ends with a page that has a next_cursor, so its list goes on");
            self.progress.suspend(|| ui::warn(&warning));
        }
        // A failed download leaves an empty file, which must not pass because other files verify.
        reader.is_blank().then(|| FileProblem { code: "EMPTY", message: "it is empty".to_owned() })
    }
}

impl Item {
    fn bytes(&self) -> usize {
        match self.input.as_ref().map(|input| &input.evidence) {
            Ok(Evidence::Execution(json)) => json.len(),
            Ok(Evidence::Receipt(token, _)) => token.len(),
            _ => 0,
        }
    }
}

/// Opens a regular file. A device or a pipe may never end, so it is refused, except for a pipe that
/// was named on the command line, such as a shell's `<(…)`.
fn open(entry: &DirEntry) -> io::Result<File> {
    #[cfg(unix)]
    let is_named_pipe =
        entry.depth() == 0 && walkdir::os::unix::FileTypeExt::is_fifo(&entry.file_type());
    #[cfg(not(unix))]
    let is_named_pipe = false;
    if entry.file_type().is_file() || is_named_pipe {
        return File::open(entry.path());
    }
    Err(io::Error::other("it is a device, a socket or a pipe, and not a file"))
}

fn unreadable(error: &dyn std::error::Error) -> FileProblem {
    FileProblem {
        code: "UNREADABLE",
        message: format!("it cannot be read: {}", error.source().unwrap_or(error)),
    }
}
