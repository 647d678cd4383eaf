//! Telling the title of a page from a row.
//!
//! SAP begins each page of a list with the date, a title and the page's number. That number can
//! fall into the column of the requisitions, where it would be taken for one.

pub enum LineKind {
    Row,
    Title,
    /// It would be wrong both to request it and to drop it, so a person must say which it is.
    Unclear,
}

/// Give it a table's lines in order.
#[derive(Default)]
pub struct PageTitles {
    /// The lines above the first header, without their digits.
    titles: Vec<String>,
    /// Whether a row has had a number of full length, beside which a short one stands out.
    has_seen_an_id: bool,
}

impl PageTitles {
    /// Takes a line that stands above the first header.
    pub fn note_title(&mut self, cells: &[String]) {
        let title = without_digits(cells);
        if title.contains(char::is_alphabetic) {
            self.titles.push(title);
        }
    }

    /// Judges a line below the first header. `key` is its cell in the column of the records, and
    /// `is_above_header` says whether the header is repeated on the next line.
    pub fn judge(&mut self, cells: &[String], key: &str, is_above_header: bool) -> LineKind {
        if is_an_id(key) {
            self.has_seen_an_id = true;
            return LineKind::Row;
        }
        if self.titles.contains(&without_digits(cells)) {
            return LineKind::Title;
        }
        if !self.has_seen_an_id || key.parse::<u64>().is_err() {
            return LineKind::Row;
        }
        let first = cells.iter().find(|cell| !cell.is_empty());
        match (first.is_some_and(|cell| begins_with_a_date(cell)), is_above_header) {
            (true, true) => LineKind::Title,
            (false, false) => LineKind::Row,
            _ => LineKind::Unclear,
        }
    }
}

/// Whether it is a number that is longer than a year or a page's number.
pub fn is_an_id(text: &str) -> bool {
    text.len() > 4 && text.parse::<u64>().is_ok()
}

/// The titles of two pages differ only in the page's number, and perhaps in the time.
fn without_digits(cells: &[String]) -> String {
    cells.join("\t").replace(|letter: char| letter.is_ascii_digit() || letter == ' ', "")
}

/// In any of SAP's formats, such as `05.01.2027`, `01/05/2027` and `2027-01-05`.
fn begins_with_a_date(cell: &str) -> bool {
    let word = cell.split_whitespace().next().unwrap_or_default();
    let parts = Vec::from_iter(word.split(['.', '/', '-']));
    parts.len() == 3 && parts.iter().all(|part| part.parse::<u16>().is_ok())
}
