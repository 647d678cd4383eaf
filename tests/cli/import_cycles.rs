//! No source file imports itself, directly or through other files. So each can be understood from
//! the files below it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};
use walkdir::WalkDir;

/// The segments of a path, such as `["journal", "rules"]`.
type Segments = Vec<String>;

/// The paths that one file mentions, as they are written.
#[derive(Default)]
struct FilePaths {
    used: Vec<Segments>,
    /// A `pub use` only gives an item another path, so it counts as no import.
    reexported: Vec<Segments>,
}

impl Visit<'_> for FilePaths {
    fn visit_item_use(&mut self, item: &ItemUse) {
        match item.vis {
            Visibility::Inherited => flatten(&item.tree, Vec::new(), &mut self.used),
            _ => flatten(&item.tree, Vec::new(), &mut self.reexported),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.used.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    // Inline modules hold unit tests, which may use anything.
    fn visit_item_mod(&mut self, _: &ItemMod) {}
}

fn flatten(tree: &UseTree, mut prefix: Segments, paths: &mut Vec<Segments>) {
    match tree {
        UseTree::Path(path) => {
            prefix.push(path.ident.to_string());
            flatten(&path.tree, prefix, paths);
        }
        UseTree::Group(group) => {
            for item in &group.items {
                flatten(item, prefix.clone(), paths);
            }
        }
        UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
            prefix.push(ident.to_string());
            paths.push(prefix);
        }
        UseTree::Glob(_) => paths.push(prefix),
    }
}

/// The files of one crate, by their module's path.
struct Modules(BTreeMap<Segments, FilePaths>);

impl Modules {
    fn read(source: &Path) -> Self {
        let mut modules = BTreeMap::new();
        for entry in WalkDir::new(source) {
            let file = entry.unwrap().into_path();
            if file.extension().is_none_or(|extension| extension != "rs") {
                continue;
            }
            let relative = file.strip_prefix(source).unwrap().with_extension("");
            let mut module: Segments =
                relative.iter().map(|part| part.to_string_lossy().into_owned()).collect();
            if relative.ends_with("mod") || module == ["lib"] || module == ["main"] {
                module.pop();
            }
            let mut paths = FilePaths::default();
            paths.visit_file(&syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap());
            modules.insert(module, paths);
        }
        Self(modules)
    }

    /// Returns the module that defines what `path` names in `module`, following re-exports.
    /// Returns `None` for a path into another crate.
    fn definer(&self, module: &Segments, path: &[String]) -> Option<Segments> {
        let mut current = module.clone();
        for (position, segment) in path.iter().enumerate() {
            let child = [current.as_slice(), std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => current.clear(),
                "super" => current.truncate(current.len() - 1),
                "self" => {}
                _ if self.0.contains_key(&child) => current = child,
                _ if position == 0 => return None,
                _ => {
                    let mut reexports = self.0[&current].reexported.iter();
                    return match reexports.find(|path| path.last() == Some(segment)) {
                        Some(original) => self.definer(&current, original),
                        None => Some(current),
                    };
                }
            }
        }
        Some(current)
    }

    /// Returns the other modules that each module imports.
    fn imports(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut imports = BTreeMap::new();
        for (module, paths) in &self.0 {
            let imported = paths.used.iter().filter_map(|path| self.definer(module, path));
            let others = imported.filter(|other| other != module);
            imports.insert(module.join("::"), others.map(|other| other.join("::")).collect());
        }
        imports
    }
}

/// Returns the modules that are in a cycle, or lie between two cycles.
fn cycles(mut imports: BTreeMap<String, BTreeSet<String>>) -> BTreeMap<String, BTreeSet<String>> {
    loop {
        let remaining: BTreeSet<_> = imports.keys().cloned().collect();
        let imported: BTreeSet<_> = imports.values().flatten().cloned().collect();
        imports.retain(|module, others| {
            others.retain(|other| remaining.contains(other));
            !others.is_empty() && imported.contains(module)
        });
        if imports.len() == remaining.len() {
            return imports;
        }
    }
}

#[test]
fn no_file_imports_itself_through_others() {
    for name in ["mandaitor-sdk", "mock-server", "mandaitor-cli"] {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
        let cycles = cycles(Modules::read(&source).imports());
        assert!(cycles.is_empty(), "{name} has import cycles: {cycles:#?}");
    }
}

#[test]
fn a_cycle_through_a_reexport_is_found() {
    let source = tempfile::tempdir().unwrap();
    let write = |name, text| fs::write(source.path().join(name), text).unwrap();
    write("lib.rs", "mod a; mod b; mod c; pub use a::A;");
    write("a.rs", "pub struct A(super::b::B);");
    write("b.rs", "use crate::{A, c}; pub struct B(Box<A>);");
    write("c.rs", "");
    let cycles = cycles(Modules::read(source.path()).imports());
    assert_eq!(Vec::from_iter(cycles.keys()), ["a", "b"]);
}
