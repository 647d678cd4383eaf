//! Distinguishes a page's title from a row.
//!
//! SAP begins each page of a list with the date, a title and the page's number. That number can
//! fall into the column of the requisitions, where it would be mistaken for a requisition's number.

pub enum LineKind {
    Row,
    Title,
    /// The line could be either. A wrong guess would request a page number or drop a row, so the
    /// line is reported for a person to correct.
    Unclear,
}

/// What has been learned about a table's titles so far. It must be given the lines in order.
#[derive(Default)]
pub struct PageTitles {
    /// The lines above the first header, without their digits.
    titles: Vec<String>,
    /// Whether any row so far had a key that [`is_an_id`] accepts. Only then is a shorter number
    /// suspected of being a page's number.
    has_seen_an_id: bool,
}

impl PageTitles {
    /// Remembers a line above the first header, so that it is recognized on later pages.
    pub fn remember_title(&mut self, cells: &[String]) {
        let title = without_digits(cells);
        if title.contains(char::is_alphabetic) {
            self.titles.push(title);
        }
    }

    /// Classifies a line below the first header. `key` is its cell in the column of the
    /// requisitions, and `is_above_header` says whether the header is repeated on the next line.
    pub fn classify(&mut self, cells: &[String], key: &str, is_above_header: bool) -> LineKind {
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
        let has_date = first.is_some_and(|cell| begins_with_a_date(cell));
        match (has_date, is_above_header) {
            (true, true) => LineKind::Title,
            (false, false) => LineKind::Row,
            _ => LineKind::Unclear,
        }
    }
}

/// Returns whether the text is a number that is too long to be a year or a page's number.
pub fn is_an_id(text: &str) -> bool {
    text.len() > 4 && text.parse::<u64>().is_ok()
}

/// Joins the cells without their digits and spaces. The titles of two pages then compare equal,
/// because they differ only in the page's number and perhaps the time.
fn without_digits(cells: &[String]) -> String {
    cells.join("\t").replace(|character: char| character.is_ascii_digit() || character == ' ', "")
}

/// Recognizes any of SAP's date formats, such as `05.01.2027`, `01/05/2027` and `2027-01-05`.
fn begins_with_a_date(cell: &str) -> bool {
    let word = cell.split_whitespace().next().unwrap_or_default();
    let parts: Vec<_> = word.split(['.', '/', '-']).collect();
    parts.len() == 3 && parts.iter().all(|part| part.parse::<u16>().is_ok())
}
