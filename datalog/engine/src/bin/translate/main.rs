//! `translate PROGRAM.rs TABLES FILE.dl...` turns Soufflé files into an ascent program and its
//! tables of ground facts. docs/rules.md lists the subset that it accepts.

mod clause;
mod emit;
mod parse;
mod syntax;
mod types;

use std::{env, fs, path::PathBuf, process::ExitCode};
use syntax::{Program, Result};

fn translate(arguments: &[PathBuf]) -> Result<()> {
    let [rust, tables, sources @ ..] = arguments else {
        return Err("usage: translate PROGRAM.rs TABLES FILE.dl...".into());
    };
    let failed = |path: &PathBuf, why| format!("{}: error: {why}", path.display());
    let mut program = Program::default();
    for path in sources {
        let text = fs::read_to_string(path).map_err(|why| failed(path, why))?;
        parse::add_file(&mut program, &path.to_string_lossy(), &text)?;
    }
    let types = types::Types::of(&program)?;
    fs::write(rust, emit::rust(&program, &types)?).map_err(|why| failed(rust, why))?;
    fs::write(tables, emit::tables(&program, &types)?).map_err(|why| failed(tables, why))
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
