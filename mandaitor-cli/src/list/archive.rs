//! Reads what calamine does not report about an .xlsx file: its unpacked size, and its hidden rows.
//!
//! The file is a ZIP archive of XML parts, as ECMA-376 describes.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::io::{self, BufReader, Cursor, Read};

use quick_xml::events::Event;
use quick_xml::{Reader, XmlVersion};
use zip::ZipArchive;

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// An element's attributes, by their names without a prefix.
type Attributes = HashMap<String, String>;

pub struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

pub fn is_zip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self(ZipArchive::new(Cursor::new(bytes))?))
    }

    /// Returns whether the parts add up to more than `limit` bytes. It unpacks them to find out,
    /// because the sizes that an archive states can be false.
    pub fn unpacks_to_more_than(&mut self, limit: u64) -> Result<bool> {
        let mut unpacked = 0;
        for index in 0..self.0.len() {
            let mut part = self.0.by_index(index)?.take(limit + 1 - unpacked);
            unpacked += io::copy(&mut part, &mut io::sink())?;
            if unpacked > limit {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the numbers of the rows that a filter or a person has hidden in this sheet. The
    /// first row is number 1.
    pub fn hidden_rows(&mut self, sheet: &str) -> Result<HashSet<u64>> {
        let part = self.sheet_part(sheet)?;
        let mut hidden = HashSet::new();
        let mut number = 0u64;
        self.for_each_element(&part, "row", |row| {
            // A row need not state its number, and then follows the previous row.
            number = row
                .get("r")
                .and_then(|value| value.parse().ok())
                .unwrap_or(number.saturating_add(1));
            let is_flagged = row.get("hidden").is_some_and(|value| value == "1" || value == "true");
            let has_no_height = row.get("ht").is_some_and(|value| value.parse() == Ok(0.0));
            if is_flagged || has_no_height {
                hidden.insert(number);
            }
        })?;
        Ok(hidden)
    }

    /// Returns the path of a sheet's XML in the archive. The root's relationships lead to the
    /// workbook, which has the sheet's id, and the workbook's relationships map that id to the
    /// path.
    fn sheet_part(&mut self, sheet: &str) -> Result<String> {
        let is_workbook = |kind: &str| kind.ends_with("/officeDocument");
        let workbook =
            self.find_attribute("_rels/.rels", "Relationship", "Type", is_workbook, "Target")?;
        let workbook = workbook.trim_start_matches('/');
        let (folder, file) = workbook.split_at(workbook.rfind('/').map_or(0, |slash| slash + 1));
        let id = self.find_attribute(workbook, "sheet", "name", |name| name == sheet, "id")?;
        let relationships = format!("{folder}_rels/{file}.rels");
        let target = self.find_attribute(
            &relationships,
            "Relationship",
            "Id",
            |other| other == id,
            "Target",
        )?;
        Ok(match target.strip_prefix('/') {
            Some(from_the_root) => from_the_root.to_owned(),
            None => format!("{folder}{target}"),
        })
    }

    /// Returns the attribute `wanted` of the first `element` in `part` whose attribute `key`
    /// matches.
    fn find_attribute(
        &mut self,
        part: &str,
        element: &str,
        key: &str,
        matches: impl Fn(&str) -> bool,
        wanted: &str,
    ) -> Result<String> {
        let mut found = None;
        self.for_each_element(part, element, |mut attributes| {
            if found.is_none() && attributes.get(key).is_some_and(|value| matches(value)) {
                found = attributes.remove(wanted);
            }
        })?;
        Ok(found.ok_or(format!("its part {part} lacks a {element}"))?)
    }

    /// Calls `visit` with the attributes of each element called `name` in the XML file `part`.
    fn for_each_element(
        &mut self,
        part: &str,
        name: &str,
        mut visit: impl FnMut(Attributes),
    ) -> Result<()> {
        let mut reader = Reader::from_reader(BufReader::new(self.0.by_name(part)?));
        let mut buffer = Vec::new();
        loop {
            buffer.clear();
            let element = match reader.read_event_into(&mut buffer)? {
                Event::Start(element) | Event::Empty(element) => element,
                Event::Eof => return Ok(()),
                _ => continue,
            };
            if element.local_name().as_ref() != name {
                continue;
            }
            let mut attributes = Attributes::new();
            for attribute in element.attributes() {
                let attribute = attribute?;
                let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
                attributes
                    .insert(attribute.key.local_name().as_ref().to_owned(), value.into_owned());
            }
            visit(attributes);
        }
    }
}
