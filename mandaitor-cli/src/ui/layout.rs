//! Wraps text and aligns labels, escaping the control characters in both.

use std::io::IsTerminal;

use console::Term;
use mandaitor_sdk::text::visible;

/// Breaks `text` into lines that the terminal will not break again, so that no part of it can
/// start a line of its own. Off a terminal it stays one line.
pub fn wrap(text: &str, first: &str, rest: &str) -> Vec<String> {
    let width =
        Term::stderr().size_checked().map_or(80, |(_, columns)| usize::from(columns).min(120));
    let width = if std::io::stderr().is_terminal() { width } else { usize::MAX };
    let options = textwrap::Options::new(width)
        .initial_indent(first)
        .subsequent_indent(rest)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&visible(text), options).into_iter().map(Into::into).collect()
}

/// Labels and values in two columns.
pub fn rows<L: AsRef<str>, V: AsRef<str>>(rows: &[(L, V)]) -> Vec<String> {
    const WIDEST_LABEL: usize = 32;
    let widths = rows.iter().map(|(label, _)| visible(label.as_ref()).len());
    let width = widths.filter(|&width| width <= WIDEST_LABEL).max().unwrap_or(0);
    let hanging = " ".repeat(width + 4);
    let row = |(label, value): &(L, V)| match visible(label.as_ref()) {
        label if label.len() <= width => {
            wrap(value.as_ref(), &format!("  {label:width$}  "), &hanging)
        }
        label => wrap(&format!("{label}: {}", value.as_ref()), "  ", &hanging),
    };
    rows.iter().flat_map(row).collect()
}
