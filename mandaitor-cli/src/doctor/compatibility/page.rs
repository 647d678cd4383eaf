//! Generates the last section of docs/compatibility.md from the table of assumptions.

use super::assumptions::{BEHAVIOURS, Field, SHAPES, Shape};
use crate::generated::assert_current;

const HEADING: &str = "\n## Assumed\n";

fn row(shape: &Shape) -> String {
    let field = |field: &Field| {
        let mark = if field.is_required { "" } else { "?" };
        format!("`{}`{mark} ({})", field.path, field.kind.describe())
    };
    let routes: Vec<_> = shape.routes.iter().map(|route| format!("`{}`", route.path())).collect();
    let fields: Vec<_> = shape.fields.iter().map(field).collect();
    format!("| {} | {} | {} |\n", shape.object, routes.join(", "), fields.join(", "))
}

#[test]
fn the_page_lists_each_assumption() {
    let on_disk = include_str!("../../../../docs/compatibility.md").replace("\r\n", "\n");
    let mut page = on_disk.split(HEADING).next().unwrap().to_owned() + HEADING;
    page += "\nThis section is generated from the table that `doctor --compatibility` uses. `T` stands for \
             `/tenants/{id}`.\n\n\
             ### Fields\n\nThese are the fields that the toolkit reads and the Executions guide does \
             not show. One marked ? may be absent.\n\n| Object | Read from | Fields |\n|---|---|---|\n";
    page.extend(SHAPES.iter().map(row));
    page += "\n### Behaviour\n\n| Subject | Assumed |\n|---|---|\n";
    page.extend(BEHAVIOURS.iter().map(|(subject, assumed)| format!("| {subject} | {assumed} |\n")));
    assert_current("compatibility.md", &page);
}
