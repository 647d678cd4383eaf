//! Wraps text and aligns labels, escaping the control characters in both.

use std::io::IsTerminal;

use console::Term;
use mandaitor_sdk::text::visible;

/// Escapes `text`, and breaks it into lines that the terminal will not break again. Every line
/// therefore begins with its indent, and other people's text cannot pose as a line of ours. If
/// stderr is not a terminal, the text stays on one line.
pub fn wrap(text: &str, first_indent: &str, next_indent: &str) -> Vec<String> {
    let width =
        Term::stderr().size_checked().map_or(80, |(_, columns)| usize::from(columns).min(120));
    let width = if std::io::stderr().is_terminal() { width } else { usize::MAX };
    let options = textwrap::Options::new(width)
        .initial_indent(first_indent)
        .subsequent_indent(next_indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&visible(text), options).into_iter().map(Into::into).collect()
}

/// Lays out labels and values in two columns. A label that is too long for the first column is
/// followed directly by its value.
pub fn rows<L: AsRef<str>, V: AsRef<str>>(rows: &[(L, V)]) -> Vec<String> {
    const MAX_LABEL_WIDTH: usize = 32;
    let widths = rows.iter().map(|(label, _)| visible(label.as_ref()).len());
    let width = widths.filter(|&width| width <= MAX_LABEL_WIDTH).max().unwrap_or(0);
    let hanging = " ".repeat(width + 4);
    let row = |(label, value): &(L, V)| match visible(label.as_ref()) {
        label if label.len() <= width => {
            wrap(value.as_ref(), &format!("  {label:width$}  "), &hanging)
        }
        label => wrap(&format!("{label}: {}", value.as_ref()), "  ", &hanging),
    };
    rows.iter().flat_map(row).collect()
}
