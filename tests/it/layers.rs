//! Imports run one way: down the layers, and never in a circle of files. Needs no database.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex_lite::Regex;

/// A module's path from the crate's root, such as `["db", "write"]`. Each module is one file.
type Module = Vec<String>;

#[test]
fn a_layer_imports_only_from_those_below_it() {
    let server = Crate::read("src");
    // lib.rs declares the layers from the top down.
    let declaration = Regex::new(r"\bmod (\w+);").unwrap();
    let declared = declaration.captures_iter(&server.code[&Module::new()]);
    let layers: Vec<_> = declared.map(|found| found[1].to_owned()).collect();
    let depth = |module: &Module| layers.iter().position(|layer| module.first() == Some(layer));

    let mut upward = String::new();
    for (file, imports) in server.imports() {
        for import in imports.iter().filter(|import| depth(import) < depth(&file)) {
            upward += &format!("\n{} imports {}", file.join("::"), import.join("::"));
        }
    }
    assert!(upward.is_empty(), "move what is shared to the lower layer:{upward}");
}

#[test]
fn no_files_import_each_other() {
    let mut cycles = BTreeSet::new();
    for folder in ["src", "wire/src"] {
        let imports = Crate::read(folder).imports();
        assert!(imports.values().any(|imports| !imports.is_empty()), "no imports in {folder}");
        for cycle in imports.keys().filter_map(|file| shortest_cycle(&imports, file)) {
            let files: Vec<_> = cycle.iter().map(|file| file.join("::")).collect();
            cycles.insert(format!("\n{folder}: {} -> {}", files.join(" -> "), files[0]));
        }
    }
    let cycles = String::from_iter(cycles);
    assert!(cycles.is_empty(), "move what both sides need to a file of its own:{cycles}");
}

/// The shortest way from `start` back to itself. It begins with its first file by name, so that a
/// cycle reads the same from wherever it was found.
fn shortest_cycle<'a>(
    imports: &'a BTreeMap<Module, BTreeSet<Module>>,
    start: &'a Module,
) -> Option<Vec<&'a Module>> {
    let mut seen = BTreeSet::new();
    let mut ways = std::collections::VecDeque::from([vec![start]]);
    while let Some(mut way) = ways.pop_front() {
        let next = &imports[way[way.len() - 1]];
        if next.contains(start) {
            let first = (0..way.len()).min_by_key(|&index| way[index])?;
            way.rotate_left(first);
            return Some(way);
        }
        let unseen = next.iter().filter(|file| seen.insert(*file));
        ways.extend(unseen.map(|file| [&way[..], &[file]].concat()));
    }
    None
}

struct Crate {
    /// Each file's text, without comments and unit tests.
    code: BTreeMap<Module, String>,
    /// The paths in each file's `use` statements, one for each name.
    uses: BTreeMap<Module, Vec<Vec<String>>>,
}

impl Crate {
    fn read(folder: &str) -> Self {
        let mut code = BTreeMap::new();
        read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &[], &mut code);
        let statement = Regex::new(r"(?m)^\s*(?:pub\S* )?use ([^;]+);").unwrap();
        let paths = |text| statement.captures_iter(text).flat_map(|it| expand(&it[1])).collect();
        let uses = code.iter().map(|(file, text)| (file.clone(), paths(text))).collect();
        Self { code, uses }
    }

    /// For each file, the other files that define what it names.
    fn imports(&self) -> BTreeMap<Module, BTreeSet<Module>> {
        // A path outside a `use`, as in `crate::db::connect()`.
        let inline = Regex::new(r"\w+(::\w+)+(::\{)?").unwrap();
        let of_file = |(file, text): (&Module, &String)| {
            let lines = text.lines().filter(|line| line.contains("::"));
            let written = lines.flat_map(|line| inline.find_iter(line)).map(|path| path.as_str());
            let written = written.filter(|path| !path.ends_with('{')).flat_map(expand);
            let paths = written.chain(self.uses[file].iter().cloned());
            let origins = paths.filter_map(|path| self.origin(file, &path));
            (file.clone(), origins.filter(|origin| origin != file).collect())
        };
        self.code.iter().map(of_file).collect()
    }

    /// The file that defines `path` as seen from the module `from`, through any re-exports.
    /// `None` if the path leads out of the crate or names only a module.
    fn origin(&self, from: &[String], path: &[String]) -> Option<Module> {
        let (name, rest) = path.split_first()?;
        let child = [from, &path[..1]].concat();
        match name.as_str() {
            "crate" => self.origin(&[], rest),
            "self" => self.origin(from, rest),
            "super" => self.origin(from.split_last()?.1, rest),
            _ if self.code.contains_key(&child) => self.origin(&child, rest),
            _ => match self.uses[from].iter().find(|used| used.last() == Some(name)) {
                // `use tokio;` or `use time::time;` would lead back to itself.
                Some(used) if used[0] == *name => None,
                Some(used) => self.origin(from, &[used, rest].concat()),
                None => self.defines(from, name).then(|| from.to_vec()),
            },
        }
    }

    fn defines(&self, file: &[String], name: &str) -> bool {
        let keywords = ["const", "enum", "fn", "mod", "static", "struct", "trait", "type"];
        name == "*" || keywords.iter().any(|it| self.code[file].contains(&format!("{it} {name}")))
    }
}

fn read_folder(folder: &Path, parent: &[String], code: &mut BTreeMap<Module, String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = match name {
            "main" | "tests" => continue,
            "lib" | "mod" => parent.to_vec(),
            _ => [parent, &[name.to_owned()]].concat(),
        };
        if path.is_dir() {
            read_folder(&path, &module, code);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            // A module inside a file is always one for unit tests, and stands at the end.
            let opens_module = |line: &str| line.contains("mod ") && line.ends_with('{');
            let lines = text.lines().take_while(|line| !opens_module(line));
            let lines: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            code.insert(module, lines.join("\n"));
        }
    }
}

/// Turns `a::{self, b as c, d::{e, f}}` into the paths `a`, `a::b`, `a::d::e` and `a::d::f`.
fn expand(tree: &str) -> Vec<Vec<String>> {
    let (mut paths, mut prefixes) = (Vec::new(), vec![Vec::new()]);
    for piece in tree.split_inclusive(['{', ',', '}']) {
        let written = piece.trim_end_matches(['{', ',', '}']).split_whitespace().next();
        let names = written.unwrap_or_default().split("::");
        let names = names.filter(|name| !name.is_empty() && *name != "self").map(String::from);
        let path = prefixes[prefixes.len() - 1].iter().cloned().chain(names).collect();
        if piece.ends_with('{') {
            prefixes.push(path);
        } else if written.is_some() {
            paths.push(path);
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}
