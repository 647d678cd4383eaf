//! The files that `request --from` reads.

use serde_json::{Value, json};

use crate::support::*;

pub fn world() -> World {
    let world = World::new();
    world.configure(|it| it.rate_limit_per_minute = None).unwrap();
    world
}

/// Each row's line, record and purpose, as the folder records them. Neither record exists.
pub fn rows_of(world: &World, file: impl AsRef<[u8]>, flags: &str) -> Vec<(u64, String, Value)> {
    std::fs::remove_dir_all(world.agent.path("out")).ok();
    world.agent.write("list", file);
    let lines = world.agent.run(&format!("{LIST} --json {flags}")).exits(6).lines();
    let stored = block_on(world.admin().executions(None).all()).unwrap();
    let mut rows = Vec::from_iter(lines.iter().map(|row| {
        let stored = stored.iter().find(|it| it.execution.execution_id == row["execution_id"]);
        let number = text(&row["asked"]["arguments"]["purchase_requisition"]);
        (row["line"].as_u64().unwrap(), number, json!(stored.unwrap().details.purpose))
    }));
    rows.sort_by_key(|row| (row.0, row.1.clone()));
    rows
}

#[test]
fn each_way_of_saving_a_table_gives_the_same_requests() {
    let world = world();
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let sap = "04.01.2027   Dynamic List Display   1\n---------------\n| Plnt|Purchase Requisition|Purpose|\n|-----------|\n| 1000|71 |Öl, 5\"|\n-------\n04.01.2027   Dynamic List Display   2\n| Plnt|Purchase Requisition|Purpose|\n| 1000|72 | |\n|* 1000|  2| |\n|**   |   | |\n";
    let files: [(Vec<u8>, [u64; 2]); 9] = [
        ("purchase_requisition,purpose\n71,\"Öl, 5\"\"\"\n72,".into(), [2, 3]),
        ("\u{feff}sep=;\r\nNote;PURPOSE;Purchase Requisition\r\n\"a\r\nb\";Öl, 5\";71\r\n;;\r\n;;72\r\n".into(), [3, 6]),
        (utf16("\u{feff}Releases\r\n\r\n\tpurchaseRequisition\tPurpose\r\n\r\n\t71\tÖl, 5\"\r\n\t72\r\n"), [5, 6]),
        ("Purchase-Requisition;Purpose\r=\"71\";Öl, 5\"\r\u{a0}72 ;\r".into(), [2, 3]),
        ([b"Name;purchase requisition;purpose\nM\xfcller;71;", "Öl, 5\"\n;72;".as_bytes()].concat(), [2, 3]),
        (sap.into(), [5, 9]),
        ("{\"Purchase Requisition\":71,\"purpose\":\"Öl, 5\\\"\",\"x\":[]}\n\n{\"purchase_requisition\":\"72\",\"purpose\":null}".into(), [1, 3]),
        ("[\n {\"purchase_requisition\": \"71\",\n  \"purpose\": \"Öl, 5\\\"\"},\n 72\n]".into(), [2, 4]),
        ("purchase_requisition|purpose\n71|Öl, 5\"\n72|".into(), [2, 3]),
    ];
    for (file, [first, second]) in files {
        let expected =
            [(first, "71".to_owned(), json!("Öl, 5\"")), (second, "72".to_owned(), json!(null))];
        assert_eq!(rows_of(&world, &file, ""), expected, "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn a_pages_title_is_never_a_row() {
    let world = world();
    let header = "\tPlant\tPurpose\tPurchase Requisition\n";
    let (first, second) = ("\t1000\tOil\t10000071\n", "\t1000\tGas\t10000072\n");
    let dated = |page| format!("05.01.2027\tDynamic List Display\t\t{page}\n\n");
    let named = |page| format!("Open requisitions\t\tPage\t{page}\n");
    for file in [
        format!("{}{header}{first}{}{header}{second}", dated(1), dated(2)),
        format!("{}{header}{first}{}{second}", dated(1), dated(2)),
        format!("{header}{first}\u{c}{}{header}{second}", dated(2)),
        format!("{}{header}{first}{}{header}{second}", named(9), named(10)),
        format!("{}{header}{first}{}{header}{second}", dated(1), dated(2)).replace('\t', ";"),
    ] {
        let records = Vec::from_iter(rows_of(&world, &file, "").into_iter().map(|row| row.1));
        assert_eq!(records, ["10000071", "10000072"], "{file}");
    }
    for unclear in [format!("{}{second}", dated(2)), format!("{}{header}{second}", named(2))] {
        world.agent.write("list", format!("{header}{first}{unclear}"));
        world.agent.run(LIST).exits(2).says("line 3: it may be a page's title");
    }
    let short_numbers = "Date\tPurchase Requisition\n05.01.2027\t71\n05.01.2027\t72\n";
    assert_eq!(rows_of(&world, short_numbers, "").len(), 2);
}

#[test]
fn saps_boxes_above_a_list_are_passed_over_and_counted() {
    let world = world();
    let file = "05.01.2027   Dynamic List Display   1\n\
                ---------------------------------------\n\
                |Sort criteria       |Ascdg|Descendng|\n\
                |-------------------------------------|\n\
                |Purchase Requisition|  X  |         |\n\
                ---------------------------------------\n\
                |Data statistics|Number of|\n\
                |Records passed |        1|\n\
                ---------------------------\n\
                |Plnt|Purchase Requisition|\n\
                |1000|10000071            |\n\
                |*   |                    |\n";
    assert_eq!(rows_of(&world, file, ""), [(11, "10000071".to_owned(), json!(null))]);
    world.agent.run(LIST).says("6 lines (1, 3, 5, 7, 8, 12)");
}

#[test]
fn quotes_decimals_and_a_named_encoding_are_read_as_they_were_meant() {
    let world = world();
    let files: [(&[u8], &str, &str); 7] = [
        (
            b"purchase_requisition,purpose\n10000071,\"Gate 4\n80331, Munich\"",
            "",
            "Gate 4\n80331, Munich",
        ),
        (
            b"purpose\tpurchase_requisition\n\"Alpha\" pump seals\t10000071",
            "",
            "\"Alpha\" pump seals",
        ),
        (b"purpose;purchase_requisition\n\"a; \"\"b\"\" \" ;\"10000071\"", "", "a; \"b\""),
        (b"purchase_requisition,purpose\n10000071.0,1.0", "", "1.0"),
        (b"purchase_requisition;purpose\n10000071,00;Oil", "", "Oil"),
        (b"{\"purchase_requisition\":10000071.0,\"purpose\":\"Oil\"}", "", "Oil"),
        (
            b"Banf-Nr\xb0;purpose\r\n10000071;\xd6l f\xfcr 5 \x80",
            "--encoding cp1252 --column purchase_requisition=Banf-Nr",
            "Öl für 5 €",
        ),
    ];
    for (file, flags, purpose) in files {
        let rows = rows_of(&world, file, flags);
        assert_eq!(rows.len(), 1);
        assert_eq!(rows[0].1, "10000071");
        assert_eq!(rows[0].2, json!(purpose));
    }
}

#[test]
fn a_row_may_have_256_kib() {
    let world = world();
    let row = |cell: &str, count| format!("purchase_requisition,note\n71,{}", cell.repeat(count));
    assert_eq!(rows_of(&world, row("x", (256 << 10) - 3), "").len(), 1);
    let json = format!("\n{{\"purchase_requisition\":71,\"x\":[{}0]}}", "0,".repeat(128 << 10));
    for file in [row("x", (256 << 10) - 2), row("\"a\nb\",", 80_000), json] {
        world.agent.write("list", file);
        world.agent.run(LIST).exits(2).says("line 2: ").says("longer than 256 KiB");
    }
}

#[test]
fn flags_name_other_headers_and_fill_in_the_purpose() {
    let world = world();
    let row = |line, number: &str, purpose: &str| (line, number.to_owned(), json!(purpose));
    let mapped =
        "--column purchase_requisition=Purch.Req. --column 'purpose=Short Text' --purpose Stock";
    assert_eq!(
        rows_of(&world, "Purch.Req.;Purpose;Short text\n71;no;Oil\n72;no;\n", mapped),
        [row(2, "71", "Oil"), row(3, "72", "Stock")]
    );
    assert_eq!(
        rows_of(&world, "# Monday\n 71,\n\n\"72\"\n", "--purpose Stock"),
        [row(2, "71", "Stock"), row(4, "72", "Stock")]
    );
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_cause_and_nothing_is_sent() {
    let world = world();
    let long = format!("purchase_requisition,purpose\n71,{}\n", "x".repeat(2001));
    let many = "7\n".repeat(100_001);
    let files: [(&[u8], &str, &str); 29] = [
        (
            b"purchase_requisition\tText\n71\t\"Pump\n72\tb\n73\tPipe 4\"\n",
            "",
            "line 2: a quote that opens here takes in",
        ),
        (
            b"|purchase_requisition|Val|\n|71|5|\n20000002 by hand\n",
            "",
            "line 3: it does not stand between bars",
        ),
        (
            b"|purchase_requisition|Val|\n|71|5|\n|2000",
            "",
            "line 3: it does not stand between bars",
        ),
        (
            b"Text\tpurchase_requisition\n\"Pump\t71\nPipe 4\"\t72\n",
            "",
            "line 2: a quote that opens here takes in",
        ),
        (b"Bestellanforderung f\xfcr;Werk\n71;1000\n", "", "--encoding windows-1252"),
        (b"71\n", "--encoding ansi", "name an encoding such as"),
        (b"71\n", "--sheet Open", "leave out --sheet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "", "not one in the .xlsx format"),
        (b"71\n#N/A\n", "", "line 2: purchase_requisition"),
        (
            b"10000123\n1,00E+07\n",
            "",
            "line 2: purchase_requisition is 1,00E+07, a number that a spreadsheet has rounded",
        ),
        (
            b"purchase_requisition\n10000123\n\n10.000\n",
            "",
            "line 4: purchase_requisition: \"10.000\" does not match",
        ),
        (
            b"purchase_requisition,plant\n1,00E+07,1000\n",
            "",
            "line 2: it has 3 cells and the header has 2",
        ),
        (
            b"purchase_requisition,purpose\n71,\"5 inch\n72,b\n",
            "",
            "line 2: a quote that opens here",
        ),
        (
            b"purchase_requisition,note\n71,\"5 inch\n72,b\n73,\"3 inch\n",
            "",
            "line 2: a quote that opens here",
        ),
        (b"purchase_requisition,purpose\n71,a\n,b\n", "", "line 3: it has no purchase_requisition"),
        (b"10000123\npurchase_requisition\n71\n", "", "line 1: it stands above the header"),
        (b"purchase_requisition;purpose\n71;\xd6l\n", "", "line 2: its purpose is not in UTF-8"),
        (long.as_bytes(), "", "line 2: purpose: must be at most 2,000"),
        (
            b"Purchase Requisition,purchase_requisition\n1,2\n",
            "",
            "two columns for purchase_requisition",
        ),
        (b"Banf;Werk\n71;1000\n", "", "--column purchase_requisition=HEADER"),
        (b"purchase_requisition\n71\n", "--column purpose=Text", "no line has the headers"),
        (b"Banf\n71\n", "--column Banf=purchase_requisition", "names no argument"),
        (
            b"{\"purchase_requisition\":\"71\"}\n{\"purchase_requisition\":\n",
            "",
            "line 2: it is not JSON",
        ),
        (b"{\"purchase_requisition\":\"71\",\"purchase_requisition\":\"72\"}", "", "repeated key"),
        (b"PK\x03\x04\x14\x00", "", "is a workbook"),
        (b"MIME-Version: 1.0\n", "", "is a workbook"),
        (b"7\x001\x00", "", "is not text"),
        (b"purchase_requisition\n\n", "", "has no rows"),
        (many.as_bytes(), "", "more than 100,000 rows"),
    ];
    for (file, flags, cause) in files {
        world.agent.write("list", file);
        world.agent.run(&format!("{LIST} {flags}")).exits(2).says(cause);
    }
    assert!(world.log().iter().all(|call| call.path != "/v1/executions"));
    assert!(!world.agent.path("out").exists());
}

#[test]
fn the_values_of_another_tool_get_the_types_of_its_schema() {
    let world = world();
    let properties =
        json!({ "count": { "type": "integer", "minimum": 1 }, "urgent": { "type": "boolean" } });
    let schema = json!({ "properties": properties, "required": ["count", "urgent"] });
    world.agent.write("tools", json!({ "id": "order", "arguments_schema": schema }).to_string());
    let run = |list: &str| {
        world.agent.pipe("--json request order --from - --out-dir out --tools-file tools", list)
    };
    run("count,urgent\n0,true\n007,true\n")
        .exits(2)
        .says("line 2: count: 0 is less")
        .says("line 3: count");
    let refused = run("Count,Urgent\n12,TRUE\n").lines();
    assert_eq!(refused[0]["asked"]["arguments"], json!({ "count": 12, "urgent": true }));
}

#[test]
fn the_header_stands_in_the_first_40_rows_of_at_most_64_mib() {
    let world = world();
    let titled = |titles| "Open items;\n".repeat(titles) + "purchase_requisition;note\n71;a\n";
    assert_eq!(rows_of(&world, titled(39), "")[0].0, 41);
    world.agent.write("list", titled(40));
    world.agent.run(LIST).exits(2).says("--column");
    world.agent.write("list", vec![b'7'; (64 << 20) + 1]);
    world.agent.run(LIST).exits(2).says("larger than 64 MiB");
}

#[test]
fn a_file_above_the_limit_for_workbooks_is_refused_with_that_limit() {
    let world = world();
    std::fs::File::create(world.agent.path("list")).unwrap().set_len((128 << 20) + 1).unwrap();
    world.agent.run(LIST).exits(2).says("larger than 128 MiB");
}

#[test]
fn a_column_that_no_item_of_a_json_list_has_is_refused() {
    let world = world();
    let list = "{\"purchase_requisition\":71}\n{\"purchase_requisition\":72,\"Text\":\"Oil\"}";
    assert_eq!(rows_of(&world, list, "--column purpose=Text")[1].2, "Oil");
    world.agent.run(&format!("{LIST} --column purpose=Txet")).exits(2).says("Txet");
}
