//! `translate FOLDER STOCK.dl... [-- USER.dl...]` turns Soufflé files into ascent programs, and
//! tables of their ground facts. docs/rules.md lists the subset that it accepts.
//!
//! It writes `tables`, and the folder `stock`: a `main.rs`, and the stages that it runs, from
//! `stage0.rs` on. If the user's files have rules, it also writes the folder `extension`: a program
//! that runs first, and adds what those rules derive to the tables.

mod clause;
mod dependencies;
mod emit;
mod parse;
mod stages;
mod syntax;
mod types;

use std::path::{Path, PathBuf};
use std::{env, fs, process::ExitCode};
use syntax::{Program, Result};
use types::Types;

fn failed(path: &Path, why: std::io::Error) -> String {
    format!("{}: error: {why}", path.display())
}

fn add_files(program: &mut Program, paths: &[PathBuf]) -> Result<()> {
    paths.iter().try_for_each(|path| {
        let text = fs::read_to_string(path).map_err(|why| failed(path, why))?;
        parse::add_file(program, &path.to_string_lossy(), &text)
    })
}

fn write(path: &Path, text: String) -> Result<()> {
    fs::write(path, text).map_err(|why| failed(path, why))
}

fn write_program(folder: &Path, program: &Program, types: &Types, gives: &[String]) -> Result<()> {
    fs::create_dir(folder).map_err(|why| failed(folder, why))?;
    let stages = stages::stages(program);
    for (number, rules) in stages.iter().enumerate() {
        write(&folder.join(format!("stage{number}.rs")), emit::stage(rules, types)?)?;
    }
    write(&folder.join("main.rs"), emit::main(program, &stages, types, gives)?)
}

fn translate(arguments: &[PathBuf]) -> Result<()> {
    let [folder, sources @ ..] = arguments else {
        return Err("usage: translate FOLDER STOCK.dl... [-- USER.dl...]".into());
    };
    let mut groups = sources.splitn(2, |path| path.as_os_str() == "--");
    let mut program = Program::default();
    add_files(&mut program, groups.next().unwrap_or_default())?;
    write_program(&folder.join("stock"), &program, &Types::of(&program)?, &[])?;

    let (stock_rules, stock_outputs) = (program.rules.len(), program.outputs.len());
    add_files(&mut program, groups.next().unwrap_or_default())?;
    let types = Types::of(&program)?;
    write(&folder.join("tables"), emit::tables(&program, &types)?)?;
    dependencies::check_strata(&program)?;

    program.outputs.drain(..stock_outputs);
    let mut derived: Vec<String> =
        program.rules[stock_rules..].iter().map(|rule| rule.head.relation.clone()).collect();
    derived.sort();
    derived.dedup();
    if derived.is_empty() && program.outputs.is_empty() {
        return Ok(());
    }
    dependencies::keep_only_what_feeds(&mut program, &derived);
    write_program(&folder.join("extension"), &program, &types, &derived)
}

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    match translate(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}
